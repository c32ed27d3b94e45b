"""The built zip, in the `bpy` wheel."""

import json
import shutil
import sys

import numpy as np
import pytest
import trimesh

import synthetic
from plenoprop.capture.model import Capture, Solve
from plenoprop.capture.photos import Photo
from plenoprop.export import cameras as camera_files
from plenoprop.export.clouds import write_cloud
from plenoprop.geometry import Lens
from programs import TINY


def test_the_button_brings_in_cameras_cloud_and_prop(module, job, job_copy, photos):
    fields = {"capture": str(photos.folder), "out": str(job_copy), **job.settings}
    found = module.script("press_reconstruct.py", json.dumps(fields))
    name = photos.folder.name
    objects = found["objects"]
    assert {key for key, facts in objects.items() if facts["type"] == "CAMERA"} == {key[:2] for key in photos.cameras}
    assert {facts["parent"] for key, facts in objects.items() if key != name} == {name}
    assert objects[f"{name} points"]["colours"] > 100
    assert objects[f"{name} dense cloud"]["colours"] > 1000
    assert objects[f"{name} surface"]["triangles"] > 20_000
    assert objects["00"]["background"] == [400, 300]
    assert objects[f"{name} prop"]["packed"] == [True] * 4
    assert objects[f"{name} prop"]["triangles"] > 2800
    assert objects[f"{name} prop"]["heights"] == pytest.approx([0, 1], abs=0.02)
    assert not found["running"]
    assert found["heavy"] == []


@pytest.mark.parametrize(
    ("capture", "backend", "message"),
    [
        ("", None, "No capture is chosen"),
        ("//photos", None, "not saved"),
        ("{}", None, "is empty: it holds no photos"),
        ("{}", "no-such-program", "The backend no-such-program cannot be started"),
        ("{}", "false", "The backend stopped with status 1"),
    ],
)
def test_bad_input_is_explained_in_the_panel(module, tmp_path, capture, backend, message):
    variables = {"PLENOPROP_BACKEND": backend} if backend else {}
    found = module.script("press_reconstruct.py", json.dumps({"capture": capture.format(tmp_path)}), **variables)
    assert message in found["panel"]
    assert found["objects"] == {}
    assert not found["running"]


def test_a_backend_of_another_version_and_a_folder_that_cannot_be_written(module, tiny_set, tmp_path):
    code = "import plenoprop.protocol.messages as m, plenoprop.cli.main as c; m.VERSION += 1; c.main()"
    later = tmp_path / "later"
    later.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{code}" "$@"\n')
    later.chmod(0o755)
    fields = json.dumps({"capture": str(tiny_set), "out": str(later / "out")})
    found = module.script("press_reconstruct.py", fields, PLENOPROP_BACKEND=str(later))
    assert "from the same release" in found["panel"]
    assert "cannot be written to" in module.script("press_reconstruct.py", fields)["panel"]


def test_cameras_reproject_within_half_a_pixel(module, tmp_path):
    lenses = {
        "landscape": Lens(320, 240, 1500, 1500, 160, 120),
        "portrait": Lens(240, 320, 1500, 1500, 120, 160),
        "off-centre": Lens(320, 240, 1500, 1500, 131.3, 150.9),
        "portrait-off-centre-tall-pixels": Lens(240, 320, 1600, 1450, 141.7, 122.2),
        "wide-pixels": Lens(320, 240, 1400, 1550, 170.1, 99.9),
    }
    cameras = {name: synthetic.ring(5, lens)[n] for n, (name, lens) in enumerate(lenses.items())}
    solve = Solve(cameras, np.array([[0.05, -0.07, 0.5]]), np.array([[220, 40, 90]], np.uint8))
    photos = [Photo(name, tmp_path / name, "", (1, 1), 1, "", None, False) for name in lenses]
    camera_files.write_cameras(
        tmp_path / "transforms.json", tmp_path, Capture(tmp_path, photos), solve, set(), np.eye(4)
    )
    write_cloud(tmp_path / "points.ply", solve.points, solve.colours)
    (tmp_path / "job.json").write_text('{"plenoprop_format": 1}')
    (tmp_path / "report.json").write_text(
        json.dumps({"verdict": "done", "capture": "a", "stages": {"poses": {"points": 1}}, "files": []})
    )
    found = module.script("project_points.py", tmp_path, json.dumps(solve.points[0].tolist()))
    for name, camera in cameras.items():
        (wanted,), _ = camera.project(solve.points)
        assert found[name]["size"] == [camera.lens.width, camera.lens.height]
        assert np.linalg.norm(found[name]["projected"] - wanted) < 0.01
        assert np.linalg.norm(found[name]["rendered"] - wanted) < 0.2
        assert found[name]["colour"] == pytest.approx(solve.colours[0] / 255, abs=0.03)


def test_the_command_goes_on_past_failures_and_imports_nothing_of_them(module, job, tmp_path):
    broken = shutil.copytree(job.out, tmp_path / "broken")
    (broken / "prop.glb").unlink()
    targets = ["--save", tmp_path / "a.blend", "--export", tmp_path / "a.glb"]
    done = module.command(tmp_path / "nowhere", broken, job.out, *targets, status=2)
    assert "nowhere does not exist" in done.stderr
    assert "1 of 3 done" in done.stdout
    assert "broken could not be imported" in done.stderr
    assert (tmp_path / "a_out.blend").stat().st_size > 100_000
    exported = trimesh.load_mesh(tmp_path / "a_out.glb")
    source = trimesh.load_mesh(job.out / "prop.glb")
    assert len(exported.faces) == len(source.faces)
    np.testing.assert_allclose(exported.bounds, source.bounds, atol=1e-5)


@pytest.mark.slow
def test_the_job_runs_in_other_releases(other_module, tiny_set, tiny_copy, tmp_path):
    found = other_module.script(
        "press_reconstruct.py", json.dumps({"capture": str(tiny_set), "out": str(tiny_copy), **TINY})
    )
    assert found["objects"]["tiny prop"]["packed"] == [True] * 4
    again = other_module.script("work.py", "import_again", tiny_copy, tmp_path)
    assert (again["kept"], again["same"]) == (again["wanted"], True)
    assert other_module.script("work.py", "export_for_engines", tiny_copy, tmp_path)["tidy"]
