"""Kills, full disks and mangled pose files."""

import json
import random
import shutil
import subprocess
import time
import zipfile

import psutil
import pytest
import trimesh

import synthetic
from plenoprop import Refusal
from plenoprop.capture.read import read_capture
from programs import PLENOPROP, TINY, gone, mangled, options, until
from servers import RunningServer


def test_mangled_pose_files_are_read_or_refused(tiny_set, tmp_path):
    rng = random.Random(0)
    cameras = synthetic.ring(9, synthetic.LENS.resized(24, 18))
    outcomes = set()
    file = shutil.copytree(tiny_set, tmp_path / "json") / "transforms_train.json"
    transforms = json.loads(file.read_text()) | {"w": 120, "h": 90, "fl_x": 126, "k1": 0, "camera_model": "OPENCV"}
    synthetic.write_nsvf(tmp_path / "nsvf", cameras)
    synthetic.write_llff(tmp_path / "llff", cameras, 1)
    tables = [
        tmp_path / "nsvf" / "intrinsics.txt",
        tmp_path / "nsvf" / "pose" / "0_01.txt",
        tmp_path / "llff" / "poses_bounds.npy",
    ]
    for _ in range(300):
        table = rng.choice(tables)
        original = table.read_bytes()
        start = rng.randrange(len(original))
        inserted = rng.choice([b"", b"nan", b"-", b"\n", b"e999", rng.randbytes(2)])
        end = start + rng.choice([1, 2, 3, 9999])
        table.write_bytes(original[:start] + inserted + original[end:])
        file.write_text(json.dumps(mangled(transforms, rng)))
        for folder in (file.parent, tmp_path / table.relative_to(tmp_path).parts[0]):
            try:
                outcomes.add(bool(read_capture(folder).photos))
            except Refusal as refusal:
                assert str(folder) in str(refusal)
                outcomes.add(False)
        table.write_bytes(original)
    assert outcomes == {True, False}


def assert_nothing_is_corrupt(folder):
    for file in folder.rglob("[!.]*"):
        staged = "/.staging/" in file.as_posix()
        if file.suffix == ".json" and not staged:
            json.loads(file.read_bytes())
        elif file.suffix == ".npz":
            assert zipfile.ZipFile(file).testzip() is None
        elif file.name == "prop.glb" and not staged:
            prop = trimesh.load_mesh(file)
            assert trimesh.Trimesh(prop.vertices, prop.faces).is_watertight
            assert len(prop.faces) == TINY["triangles"]


@pytest.mark.parametrize("count", [pytest.param(10, marks=pytest.mark.slow), pytest.param(50, marks=pytest.mark.long)])
def test_kills_at_random_moments(tiny_set, tiny_job, tmp_path, count):
    """Each job is killed again and again, in its client, its server or its worker, until it gets through."""
    stages = json.loads((tiny_job / "report.json").read_text())["stages"]
    job_seconds = sum(facts["seconds"] for facts in stages.values())  # so that kills reach every stage on any machine
    rng = random.Random(0)
    kills = 0
    jobs = 0
    started = []
    with RunningServer(tmp_path / "state") as server:
        (tmp_path / "line").write_text(server.line)
        while kills < count:
            out = tmp_path / f"out{jobs}"
            jobs += 1
            command = [PLENOPROP, "reconstruct", tiny_set, "-o", out, "--server", tmp_path / "line", *options(TINY)]
            client = None
            while not client or client.poll() != 0:
                if not client or client.poll() is not None:
                    assert not client or client.returncode in (1, -9)
                    client = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                deadline = time.monotonic() + (rng.uniform(0, job_seconds / 2) if kills < count else 300)
                until(lambda: client.poll() is not None or time.monotonic() > deadline, 400)  # noqa: B023
                if client.poll() is None:
                    workers = server.process.children(recursive=True)
                    started += workers
                    victim = rng.choice([client, server.process, *workers[:1]])
                    kills += 1
                    if not gone([victim]):
                        victim.kill()
                    if victim is server.process:
                        victim.wait()
                        until(lambda: gone(workers), 10)  # noqa: B023
                        server.start()
            assert (out / "prop.glb").is_file()
        assert gone(started)
    assert_nothing_is_corrupt(tmp_path)


@pytest.mark.slow
def test_a_full_disk_is_named_and_the_job_then_resumes(tiny_set, tmp_path):
    if subprocess.run(["unshare", "--mount", "--map-root-user", "true"]).returncode:
        pytest.skip("cannot mount a small disk here")
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=1m none disk; "$@"; echo "status $?" >&2; '
    script += 'mount -o remount,size=200m disk; "$@" && cp -r disk/out .'
    command = ["sh", "-c", script, "sh", PLENOPROP, "reconstruct", tiny_set, "-o", "disk/out", *options(TINY)]
    done = subprocess.run(
        ["unshare", "--mount", "--map-root-user", *command], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "The disk is full. Make room on it, and run the job again to resume it.\nstatus 1" in done.stderr
    assert json.loads((tmp_path / "out" / "report.json").read_text())["stages"]["poses"]["reused"]
    assert_nothing_is_corrupt(tmp_path / "out")
