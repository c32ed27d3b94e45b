"""Batches, here and on a real Dask cluster on loopback."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
import trimesh

from plenoprop import Refusal
from plenoprop.batch.tasks import plan_tasks
from programs import PLENOPROP, TINY, gone, options, plenoprop, until
from servers import free_port

DASK = str(Path(PLENOPROP).with_name("dask"))


def verdicts(printed):
    return dict(re.findall(r"^(\w+) +(done|skipped|refused|failed) ", printed, re.MULTILINE))


def test_a_batch_goes_on_past_a_bad_capture_and_skips_what_is_finished(tiny_set, tiny_job, tmp_path):
    shutil.copytree(tiny_job, tmp_path / "props" / "good")
    capture = shutil.copytree(tiny_set, tmp_path / "scans" / "a")
    plan = "\ufeff[defaults]\r\nquality = 'draft'\r\nseconds = 2\r\n"
    plan += "[captures.bad]\r\n[captures.good]\r\npath = 'scans\\a'\r\ntriangles = 600\r\n"
    (tmp_path / "plan.toml").write_text(plan, "utf-8")
    arguments = ["batch", tmp_path / "plan.toml", "-o", tmp_path / "props"]
    assert verdicts(plenoprop(*arguments, status=2).stdout) == {"bad": "refused", "good": "done"}
    assert len(trimesh.load_mesh(tmp_path / "props" / "good" / "prop.glb").faces) == 600
    assert verdicts(plenoprop(*arguments, status=2).stdout)["good"] == "skipped"
    (capture / "train" / "r_0.png").touch()
    assert verdicts(plenoprop(*arguments, status=2).stdout)["good"] == "done"


def test_ctrl_c_ends_a_batch_and_its_job(tiny_set, tmp_path):
    batch = psutil.Popen(
        [PLENOPROP, "batch", tiny_set, "-o", tmp_path],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    job = until(batch.children)
    batch.send_signal(signal.SIGINT)
    assert batch.wait(30) == 1
    until(lambda: gone(job), 30)


def test_a_captures_own_settings_beat_the_command_line_and_that_the_defaults(tmp_path):
    (tmp_path / "a.toml").write_text(
        "[defaults]\nquality = 'draft'\nlods = 1\n[captures.a]\ntriangles = 500\nsize-of = 'height'\nsize = 2"
    )
    (task,) = plan_tasks([tmp_path / "a.toml"], tmp_path, {"quality": "standard", "triangles": 900})
    assert task.settings.quality == "standard"
    assert task.settings.lods == 1
    assert task.settings.triangles == 500
    assert task.capture == tmp_path / "a"


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ('[captures.a]\npath = "D:\\scans"', "single quotes"),
        ('[captures.a]\npath = "D:\\temp\\new"', "single quotes"),
        ("quality = 'draft'", r"only a \[defaults\]"),
        ("[captures.a]\nqualty = 'draft'", "qualty"),
        ("[captures.'../a']", "no folder's name"),
        ("", "is empty"),
    ],
)
def test_a_bad_plan_is_refused_before_any_work(tmp_path, plan, cause):
    (tmp_path / "a.toml").write_text(plan)
    with pytest.raises(Refusal, match=cause):
        plan_tasks([tmp_path / "a.toml"], tmp_path, {})


def test_a_scheduler_beyond_loopback_needs_tls(tmp_path):
    refused = plenoprop("batch", tmp_path / "a", "-o", tmp_path, "--scheduler=tcp://scheduler.invalid:1", status=2)
    assert "tls://" in refused.stderr


def test_the_doctor_names_the_device():
    assert re.search("CPU|CUDA", json.loads(plenoprop("doctor", "--json").stdout)["device"])


@pytest.mark.long
def test_a_cluster_finishes_a_batch_over_tls_although_a_worker_is_killed(tiny_set, tmp_path):
    import distributed

    keys = distributed.Security.temporary()
    pem = tmp_path / "cluster.pem"
    pem.write_text(keys.tls_client_cert + keys.tls_client_key)
    port = free_port()
    address = f"tls://127.0.0.1:{port}"
    quiet = {"stderr": subprocess.DEVNULL, "cwd": tmp_path}
    tls = [
        f"--tls-ca-file={pem}",
        f"--tls-cert={pem}",
        f"--tls-key={pem}",
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
    ]
    cluster = [psutil.Popen([DASK, "scheduler", f"--port={port}", "--protocol=tls", *tls], **quiet)]
    cluster += [
        psutil.Popen([DASK, "worker", address, "--resources=GPU=1", "--nthreads=2", "--no-nanny", *tls], **quiet)
        for _ in range(2)
    ]
    captures = [shutil.copytree(tiny_set, tmp_path / name) for name in "abc"]
    arguments = [PLENOPROP, "batch", *captures, "-o", tmp_path / "props", f"--scheduler={address}", *options(TINY)]
    arguments += [f"--tls-{part}={pem}" for part in ("ca", "cert", "key")]
    try:
        batch = psutil.Popen(arguments, stdout=subprocess.PIPE, text=True)
        until(lambda: list(tmp_path.glob("props/*/stages/poses.npz")))
        victim = next(worker for worker in cluster[1:] if worker.children())
        (job,) = victim.children()  # one at a time, though it has two threads
        victim.kill()
        printed, _ = batch.communicate(timeout=600)
        assert verdicts(printed) == dict.fromkeys("abc", "done")
        assert batch.returncode == 0
        assert gone([job])
    finally:
        for process in cluster:
            if process.poll() is None:
                process.kill()
            process.wait()
