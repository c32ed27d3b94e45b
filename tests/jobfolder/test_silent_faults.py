"""Results that would be wrong without a word, and paths that would leak."""

import json
import shutil

import platformdirs
import pytest

import plenoprop
from plenoprop import Refusal, Settings
from plenoprop.commands import mesh
from programs import TINY, leaks, options
from programs import plenoprop as run

USER = "wilhelmina"


def test_a_replaced_held_out_photo_is_not_scored_against(tiny_set, tmp_path):
    capture = shutil.copytree(tiny_set, tmp_path / "set")
    plenoprop.train_field(capture, tmp_path / "out", Settings(quality="draft", seconds=0.01))
    shutil.copy(capture / "test" / "r_1.png", capture / "test" / "r_0.png")
    with pytest.raises(Refusal, match=r"r_0\.png, a held-out photo, has changed"):
        plenoprop.evaluate(tmp_path / "out")


def test_a_mesh_is_fused_from_the_training_cameras_alone(tiny_job, tmp_path, monkeypatch):
    counts = []

    class Counted(mesh.Extraction):
        def __init__(self, field, cameras, *others):
            counts.append(len(cameras))
            super().__init__(field, cameras, *others)

    monkeypatch.setattr(mesh, "Extraction", Counted)
    plenoprop.mesh_field(tiny_job, tmp_path / "a.ply")
    report = json.loads((tiny_job / "report.json").read_text())["stages"]
    assert counts == [report["poses"]["posed"] - len(report["field"]["held_out"])] == [16]


@pytest.mark.parametrize(
    ("capture", "out"),
    [(f"home/{USER}/scans/set", "shared/out"), (f"media/{USER}/card/set", f"home/{USER}/out")],
    ids=["from home", "from a card"],
)
def test_a_job_holds_no_whole_path_and_no_users_name(tiny_set, tiny_job, tmp_path, monkeypatch, capture, out):
    capture = shutil.copytree(tiny_set, tmp_path / capture)
    out = shutil.copytree(tiny_job, tmp_path / out)
    monkeypatch.setenv("XDG_CACHE_HOME", str(platformdirs.user_cache_path()))  # the compiled kernels
    monkeypatch.setenv("HOME", str(tmp_path / "home" / USER))
    monkeypatch.setenv("LOGNAME", USER)
    mesh = shutil.copy(tiny_job / "prop.glb", capture.parent / "mine.glb")
    run(
        "reconstruct",
        capture,
        "-o",
        out,
        *options(TINY | {"formats": "obj,png,colmap,undistorted", "retopology": mesh}),
    )
    assert leaks(out, tmp_path, USER) == []
    assert plenoprop.evaluate(out)[0]["held_out"]

    for file in capture.glob("*/*.png"):
        file.write_text("no picture")
    for folder in (out, out.with_name("refused")):
        run("reconstruct", capture, "-o", folder, status=2)
        assert "can be used" in max(folder.glob("re*.html"), key=lambda page: page.stat().st_mtime).read_text()
        assert leaks(folder, tmp_path, USER) == []
