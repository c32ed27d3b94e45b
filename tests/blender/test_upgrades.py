"""What each released format's own commit writes, opened by today's code."""

import copy
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import build_addon
import plenoprop
from environments import BLENDER
from plenoprop import Refusal, Settings
from plenoprop.jobfolder.cache import open_stage
from plenoprop.jobfolder.folder import open_result
from plenoprop.protocol.events import Note
from programs import ROOT, TINY, contents, leaks, options, reused

pytestmark = pytest.mark.slow
RELEASES = {"format-1": "2030fc2"}
INTERRUPTED = """
import sys, plenoprop, plenoprop.field.training, plenoprop.progress
plenoprop.field.training.CHECKPOINT_SECONDS, plenoprop.progress.QUIET_SECONDS = 0.1, 0
def interrupt(event):
    if getattr(event, "stage", "") == "field" and event.fraction > 0.7:
        sys.exit()
plenoprop.train_field(*sys.argv[1:], plenoprop.Settings(quality="draft"), interrupt)
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    """Its tree, and a job that it wrote."""
    archive = subprocess.run(["git", "archive", RELEASES[request.param]], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy has no git history")
    folder = tmp_path_factory.mktemp("release")
    tree = folder / "tree"
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as packed:
        packed.extractall(tree, filter="data")
    # It asks for its own version, and must not get the installed one's.
    version = tomllib.loads((tree / "pyproject.toml").read_text())["project"]["version"]
    metadata = tree / "backend" / f"plenoprop-{version}.dist-info" / "METADATA"
    metadata.parent.mkdir()
    metadata.write_text(f"Name: plenoprop\nVersion: {version}\n")
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(tree / "backend"), str(tree / "kernels")])}

    def python(*arguments):
        done = subprocess.run([sys.executable, *map(str, arguments)], env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def command(*arguments):
        return python("-c", "from plenoprop.cli.main import main; main()", *arguments)

    capture = request.getfixturevalue("tiny_set")
    job = folder / "out"
    command("reconstruct", capture, "-o", job, *options(TINY), "--formats=png,undistorted")
    assert json.loads((job / "job.json").read_text())["plenoprop_format"] == int(request.param.rpartition("-")[2])
    return SimpleNamespace(tree=tree, job=job, python=python, command=command)


@pytest.fixture
def old_job(release, tmp_path):
    return shutil.copytree(release.job, tmp_path / "out")


def test_a_job_renders_and_scores_as_it_did_and_is_left_unchanged(release, old_job, tmp_path):
    before = contents(old_job)
    release.command("render", old_job, "-o", tmp_path / "then")
    plenoprop.render_views(old_job, tmp_path / "now")
    assert contents(tmp_path / "now").keys() == contents(tmp_path / "then").keys() != set()
    for name in contents(tmp_path / "then"):
        pictures = (np.asarray(Image.open(tmp_path / folder / name), int) for folder in ("now", "then"))
        np.testing.assert_allclose(*pictures, atol=1)  # the kernels' rounding may differ
    (then,) = json.loads(release.command("evaluate", old_job, "--json"))
    (now,) = plenoprop.evaluate(old_job)
    assert now["held_out"]["psnr"] == pytest.approx(then["held_out"]["psnr"], abs=0.01)
    assert open_stage(open_result(old_job), "asset").arrays["height_range"] == 0
    assert plenoprop.mesh_field(old_job, tmp_path / "a.ply").exists()
    assert contents(old_job) == before


@pytest.mark.parametrize("poses_first", [False, True])
def test_a_job_runs_again_with_its_field_reused_and_every_edit_kept(old_job, tiny_set, tmp_path_factory, poses_first):
    (old_job / "export" / "prop_base_colour.png").write_text("painted")
    prop = (old_job / "prop.glb").read_bytes()
    if poses_first:
        plenoprop.solve_poses(tiny_set, old_job)
    assert (old_job / "prop.glb").read_bytes() == prop
    assert reused(plenoprop.reconstruct(tiny_set, old_job, Settings(**TINY, size=0.3))) == ["photos", "poses", "field"]
    assert b"painted" in contents(old_job).values()
    assert leaks(old_job, tmp_path_factory.getbasetemp()) == []


def test_a_replaced_held_out_photo_is_noticed(release, tiny_set, tmp_path):
    capture = shutil.copytree(tiny_set, tmp_path / "set")
    release.command("train", capture, "-o", tmp_path / "out", "--quality=draft", "--seconds=0.01")
    shutil.copy(capture / "test" / "r_1.png", capture / "test" / "r_0.png")
    with pytest.raises(Refusal, match="has changed"):
        plenoprop.evaluate(tmp_path / "out")


def test_a_checkpoint_is_resumed(release, tiny_set, tmp_path):
    release.python("-c", INTERRUPTED, tiny_set, tmp_path)
    events = []
    plenoprop.train_field(tiny_set, tmp_path, Settings(quality="draft"), events.append)
    assert any(isinstance(event, Note) and event.text.startswith("Resuming") for event in events)


def test_a_blend_is_opened_exported_placed_and_baked_again(release, module, old_job, tmp_path):
    old = copy.copy(module)
    profile = tmp_path / "profile"
    old.variables = module.variables | {"BLENDER_USER_RESOURCES": str(profile)}
    python = (BLENDER / "python").read_text()
    builder = release.tree / "scripts" / "build_addon.py"
    old.zip = release.python(builder, "-o", profile, "--platform", build_addon.HERE, "--python", python).strip()
    saved = old.script("keeping.py", "saving", old_job, tmp_path)
    found = module.script("keeping.py", "reopening", old_job, tmp_path)
    assert found["settings"].items() >= saved.items()
    assert any("18 of 18" in label for label in found["labels"])
    assert sorted(found["exported"]) == ["SM_tiny_LOD0", "SM_tiny_LOD1"]
    assert found["height"] == pytest.approx(2 * found["exported"]["SM_tiny_LOD0"]["sides"][2], rel=0.05)
    assert (found["baked"], found["props"], found["scans"]) == (True, 1, 1)
    assert reused(json.loads((old_job / "report.json").read_text()))[:4] == ["photos", "poses", "segment", "field"]
