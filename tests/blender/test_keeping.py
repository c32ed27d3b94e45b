"""What the panel shows is what happens, and what leaves Blender holds no path."""

import json
import os
import shutil

import pytest
import trimesh

import plenoprop
from plenoprop.jobfolder.folder import JobFolder
from plenoprop.protocol.events import Topic
from programs import contents, leaks, pretend_card


def assert_exports_follow(blender, job, scratch):
    found = blender.script("keeping.py", "export_follows_panel", job, scratch)
    levels = [found["set"].pop(f"SM_tiny_LOD{level}") for level in range(3)]
    assert [level["triangles"] for level in levels] == pytest.approx([1000, 500, 250], abs=5)
    assert max(levels[0]["sides"]) == pytest.approx(0.3, rel=1e-4)
    assert all(mesh["closed"] for mesh in (*levels, *found["set"].values()))
    assert list(found["set"]) == ["UCX_SM_tiny_LOD0_00"]
    assert found["set"]["UCX_SM_tiny_LOD0_00"]["sides"] == pytest.approx(levels[0]["sides"], rel=0.01)
    assert sorted(found["rebuilt"]) == ["tiny_Collider", "tiny_LOD0", "tiny_LOD1", "tiny_LOD2"]
    assert found["rebuilt"]["tiny_LOD0"]["triangles"] == 400
    assert list(found["unset"]) == ["SM_tiny"]
    assert max(found["unset"]["SM_tiny"]["sides"]) == pytest.approx(0.5, rel=1e-4)
    assert "would not have your edits" in found["edited"]


def assert_nothing_leaks(blender, capture, tmp_path):
    scratch = tmp_path / "home" / "project"
    found = blender.script("keeping.py", "save_and_move", shutil.copytree(capture, scratch / "tiny"), scratch)
    assert found == {"props": 1, "scans": 1}
    assert json.loads((tmp_path / "moved" / "tiny_plenoprop" / "report.json").read_text())["stages"]["asset"]["reused"]
    assert leaks(tmp_path / "moved", tmp_path) == []


def test_an_export_follows_the_panel(module, tiny_copy, tmp_path):
    assert_exports_follow(module, tiny_copy, tmp_path)


def test_the_command_exports_a_finished_job_as_it_is_asked_to(module, tiny_copy, tmp_path):
    before = contents(tiny_copy)
    module.command(tiny_copy, "--export", tmp_path / "a.glb", "--engine=godot", "--size=0.3", "--collision")
    scene = trimesh.load_scene(tmp_path / "a.glb")
    assert (len(scene.geometry), scene.extents.max()) == (2, pytest.approx(0.3, rel=0.01))
    assert contents(tiny_copy) == before


def test_the_command_takes_a_setting_that_is_given_at_its_default(module, tiny_copy, tmp_path):
    change_report(tiny_copy, lambda report: report["settings"].update(delight=False))
    module.command(tiny_copy, "--export", tmp_path / "a.glb", "--delight")
    assert json.loads((tiny_copy / "report.json").read_text())["settings"]["delight"]


def test_a_name_is_not_taken_for_one_of_godots_hints(module, tiny_job, tmp_path):
    assert module.script("keeping.py", "godot_names", tiny_job, tmp_path) == [
        "wagon_wheel_prop",
        "wagon_wheel_prop-convcolonly",
    ]


def test_the_add_on_writes_over_no_input_and_no_result(module, tiny_copy, tmp_path):
    over_prop, into_capture, frames = module.script("keeping.py", "guarded_targets", tiny_copy, tmp_path)
    assert "belongs to the job" in over_prop
    assert "within the capture" in into_capture
    assert "within the capture" in frames
    assert (tmp_path / "a.yours.glb").read_text() == "mine"
    assert "belongs to the job" in module.command(tiny_copy, "--export", tiny_copy / "prop.glb", status=2).stderr


def test_a_project_holds_no_whole_path_and_works_when_it_is_moved(module, tiny_set, tmp_path):
    assert_nothing_leaks(module, tiny_set, tmp_path)


def test_cameras_only_leaves_the_prop_in_the_scene(module, tiny_set, tiny_copy, tmp_path):
    capture = shutil.copytree(tiny_set, tmp_path / "set")
    (capture / "train" / "r_0.png").unlink()
    assert module.script("keeping.py", "cameras_only", tiny_copy, tmp_path) == {"same": True, "lost": 1}


def change_report(job, change):
    record = JobFolder(job).record()
    change(record["results"][""]["report"])
    (job / "job.json").write_text(json.dumps(record))


def test_a_caution_is_shown_whatever_its_words(module, tiny_set, tiny_copy, tmp_path):
    capture = shutil.copytree(tiny_set, tmp_path / "set")
    (capture / "train" / "r_0.png").write_text("no picture")
    plenoprop.solve_poses(capture, tmp_path / "out")
    near = "Something stands near the prop, and was left out."

    def add_caution(report):
        report["cautions"].append(near)
        report["caution_topics"].append(Topic.GENERAL)

    change_report(tmp_path / "out", add_caution)
    labels = module.script("keeping.py", "cautions", tmp_path / "out", tmp_path)
    assert near in labels
    assert sum("r_0.png" in label for label in labels) == 1


def test_a_job_with_a_renamed_setting_is_baked_again(module, tiny_copy, tmp_path):
    change_report(tiny_copy, lambda report: report["settings"].update(remove_shading=report["settings"].pop("delight")))
    assert module.script("keeping.py", "bake_again", tiny_copy, tmp_path) is None


@pytest.mark.skipif(os.name == "nt", reason="it pretends to have a card")
def test_set_up_downloads_no_cuda_for_an_old_driver(module, tmp_path):
    def offer_with(driver):
        path = pretend_card(tmp_path, "RTX 3060", driver, "8.6")
        return module.script("keeping.py", "set_up_offer", tmp_path, tmp_path, PATH=path)

    old = offer_with("575.64")
    new = offer_with("580.95")
    assert (old["build"], new["build"]) == ("cpu", "cuda")
    assert any("Update NVIDIA's driver" in label for label in old["labels"])


@pytest.mark.long
def test_other_releases(other_module, tiny_set, tiny_copy, tmp_path):
    assert_exports_follow(other_module, tiny_copy, tmp_path)
    assert_nothing_leaks(other_module, tiny_set, tmp_path)
