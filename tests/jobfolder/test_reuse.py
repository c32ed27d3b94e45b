import json
import shutil

import numpy as np
import pytest

import plenoprop
from plenoprop import Refusal, Settings
from plenoprop.jobfolder.folder import JobFolder
from programs import TINY, cameras_in, reused, snapshot


def test_only_what_a_setting_changes_runs_again(job, job_copy, photos):
    report = plenoprop.reconstruct(photos.folder, job_copy, Settings(**job.settings | {"triangles": 500}))
    assert reused(report) == ["photos", "poses", "segment", "field", "surface", "detail", "material"]
    assert 450 < report["stages"]["asset"]["triangles"] <= 500


def test_a_stage_that_runs_again_takes_the_later_ones_with_it(tiny_set, tiny_copy):
    (tiny_copy / "stages" / "field.npz").unlink()
    assert reused(plenoprop.reconstruct(tiny_set, tiny_copy, Settings(**TINY))) == ["photos", "poses", "segment"]


def test_a_changed_mask_runs_everything_again(tiny_set, tmp_path):
    masks = shutil.copytree(tiny_set, tmp_path / "masks")
    settings = Settings(masks=str(masks))
    plenoprop.solve_poses(tiny_set, tmp_path / "out", settings)
    assert reused(plenoprop.solve_poses(tiny_set, tmp_path / "out", settings)) == ["photos", "poses"]
    shutil.copy(masks / "train" / "r_1.png", masks / "train" / "r_0.png")
    assert reused(plenoprop.solve_poses(tiny_set, tmp_path / "out", settings)) == []


def test_a_damaged_stage_runs_again(job, job_copy, photos):
    stored = job_copy / "stages" / "asset.npz"
    stored.write_bytes(stored.read_bytes()[:5000])
    assert reused(plenoprop.reconstruct(photos.folder, job_copy, Settings(**job.settings))) == [
        "photos",
        "poses",
        "segment",
        "field",
        "surface",
        "detail",
        "material",
    ]


def test_posing_again_keeps_a_prop_that_still_fits(job, job_copy, photos):
    report = plenoprop.solve_poses(photos.folder, job_copy)
    assert report["world_from_solve"] == json.loads((job.out / "report.json").read_text())["world_from_solve"]
    assert (job_copy / "prop.glb").read_bytes() == (job.out / "prop.glb").read_bytes()


def test_a_time_budget_sets_the_steps(posed_set, tmp_path):
    report = plenoprop.train_field(posed_set, tmp_path, Settings(quality="draft", seconds=0.01))
    assert report["stages"]["field"]["steps"] < 300
    assert report["files"] == ["points.ply", "report.html", "report.json", "transforms.json"]


def test_other_peoples_files_are_not_overwritten(posed_set, tmp_path):
    (tmp_path / "prop.glb").write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(Refusal, match=r"prop\.glb that Plenoprop did not make"):
        plenoprop.solve_poses(posed_set, tmp_path)
    assert snapshot(tmp_path) == before


def test_nothing_is_put_inside_the_capture(job, photos):
    with pytest.raises(Refusal, match="within the capture"):
        plenoprop.solve_poses(photos.folder, photos.folder / "out")
    with pytest.raises(Refusal, match="within the capture"):
        plenoprop.render_views(job.out, photos.folder)
    assert snapshot(photos.folder) == job.capture_before


def test_two_jobs_cannot_share_a_folder(posed_set, tmp_path):
    with JobFolder(tmp_path).claim([]), pytest.raises(Refusal, match="Another job"):
        plenoprop.solve_poses(posed_set, tmp_path)


def test_a_later_format_is_named(posed_set, tmp_path):
    (tmp_path / "job.json").write_text('{"plenoprop_format": 99}')
    with pytest.raises(Refusal, match="job format 99"):
        plenoprop.solve_poses(posed_set, tmp_path)


def test_posing_again_keeps_the_cameras_that_were_aligned_to_the_prop(job, job_copy, photos):
    plenoprop.solve_poses(photos.folder, job_copy)
    solved = np.load(job.out / "stages" / "poses.npz")["lenses"][0, 2]
    assert cameras_in(job_copy)["01.jpg"].lens == cameras_in(job.out)["01.jpg"].lens
    assert cameras_in(job_copy)["01.jpg"].lens.fx != solved


@pytest.mark.long
def test_a_prop_takes_a_shorter_field_unless_a_longer_one_is_there(tiny_set, tiny_copy):
    standard = Settings(**TINY | {"quality": "standard"})
    assert reused(plenoprop.reconstruct(tiny_set, tiny_copy, standard)) == ["photos", "poses", "segment", "field"]
    trained = plenoprop.train_field(tiny_set, tiny_copy, standard)["stages"]["field"]
    assert not trained["reused"]
    assert plenoprop.reconstruct(tiny_set, tiny_copy, standard)["stages"]["field"]["token"] == trained["token"]
