"""The built zip in a real Blender: headless on the bundled example, and clicked through in a window."""

import json

import pytest
import trimesh

from programs import EXAMPLE, gone, until
from window import Window

pytestmark = pytest.mark.slow
RECONSTRUCT_BUTTON = 122  # pixels below the top of the sidebar
JOB_CONTROLS = 178  # likewise: Cancel, and Good Enough


def test_the_headless_command_on_the_example(blender, tmp_path):
    targets = ["--save", tmp_path / "a.blend", "--export", tmp_path / "a.glb"]
    blender.call(blender.path, "-b", "--command", "plenoprop", EXAMPLE, "--quality", "draft", *targets)
    report = json.loads((tmp_path / "toadstool_plenoprop" / "report.json").read_text())
    assert report["stages"]["poses"]["posed"] == 44
    assert report["stages"]["asset"]["training_photo_psnr"] > 22
    assert trimesh.load_mesh(tmp_path / "a.glb").extents[1] == pytest.approx(1, abs=0.1)
    packed = "[bool(image.packed_file) for image in bpy.data.images if image.type == 'IMAGE']"
    count = f"import bpy; print('OBJECTS', len(bpy.data.objects), {packed})"
    done = blender.call(blender.path, "-b", tmp_path / "a.blend", "--python-expr", count)
    assert f"OBJECTS 49 {[True] * 47}" in done.stdout


def test_the_headless_command_refuses_with_status_2(blender, tmp_path):
    done = blender.call(blender.path, "-b", "--command", "plenoprop", tmp_path / "nowhere", "-o", tmp_path, status=2)
    assert "nowhere does not exist" in done.stderr


@pytest.mark.long
def test_clicking_through_a_job(blender, display, job, photos, tmp_path):
    window = Window(blender, display, tmp_path, {"capture": str(tmp_path / "nowhere"), **job.settings})
    try:
        until(lambda: window.state().get("draws"))
        window.click(RECONSTRUCT_BUTTON)
        kind, text = until(lambda: window.state()["ending"])
        assert kind == "Refused"
        assert "nowhere does not exist" in text

        fields = "fields = bpy.context.scene.plenoprop; fields.capture, fields.out = {!r}, {!r}"
        window.run_python(fields.format(str(photos.folder), str(tmp_path / "fresh")))
        window.click(RECONSTRUCT_BUTTON)
        until(lambda: window.state()["stage"] == "field", 400)
        draws = window.state()["draws"]
        backend = window.process.children(recursive=True)
        until(lambda: window.state()["draws"] > draws + 3)  # the window lives while the job runs
        assert window.state()["running"]
        window.click(JOB_CONTROLS, -60)
        assert until(lambda: window.state()["ending"])[0] == "Cancelled"
        assert len(backend) >= 2
        until(lambda: gone(backend))

        window.click(RECONSTRUCT_BUTTON)  # it resumes, and is now seen through to its end
        until(lambda: window.state()["previewing"])
        window.screenshot("training")
        window.click(JOB_CONTROLS, 50)
        parts = ("dense cloud", "points", "prop", "surface")
        assert until(lambda: window.state()["objects"], 400) == [f"{photos.folder.name} {part}" for part in parts]
        assert "stopped early" in (tmp_path / "fresh" / "report.json").read_text()
        window.screenshot("done")
        assert window.state()["colouring"] == "TEXTURE"
        window.run_python("bpy.ops.plenoprop.view_field()")
        until(lambda: window.state()["camera"] == f"{photos.folder.name} field")
        window.screenshot("field")
        window.run_python("bpy.ops.ed.undo(); bpy.ops.ed.undo()")
        until(lambda: not window.state()["objects"])

        window.run_python(fields.format(str(photos.folder), str(tmp_path / "other")))
        window.click(RECONSTRUCT_BUTTON)
        until(lambda: window.state()["stage"])
        backend = window.process.children(recursive=True)
    finally:
        window.process.kill()
    until(lambda: gone(backend))
    assert "Traceback" not in (tmp_path / "log").read_text()
