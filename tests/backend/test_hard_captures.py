"""Photos that are hard to pose, poses that are given wrongly, and the ways on from a refusal."""

import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

import plenoprop
import synthetic
from plenoprop import Refusal, Settings
from plenoprop.capture.read import read_capture
from plenoprop.geometry import OPENGL_FROM_OPENCV
from plenoprop.poses.poser import THOROUGH, Poser
from plenoprop.poses.stragglers import try_harder
from plenoprop.progress import Meter
from programs import cameras_in, degrees_off


def test_photos_are_in_the_order_of_shooting(tmp_path):
    def names():
        return [int(photo.name[5:-4]) for photo in read_capture(tmp_path).photos]

    numbers = range(1, 13)
    for number in numbers:
        Image.new("L", (8, 8), 20 * number).save(tmp_path / f"frame{number}.jpg")
    assert names() == list(numbers)
    for number in numbers:  # a counter that wrapped round, in a burst
        tags = Image.Exif()
        tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2026:12:31 23:59:0{int(number < 9)}"
        tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.SubsecTimeOriginal] = f"{number:02}"
        Image.new("L", (8, 8), 20 * number).save(tmp_path / f"frame{number}.jpg", exif=tags)
    assert names() == [9, 10, 11, 12, *range(1, 9)]


def test_a_background_that_repeats_does_not_fold_an_orbit_in_any_order(tmp_path):
    order = np.random.default_rng(0).permutation(32)
    true = {f"{number:02}.jpg": camera for number, camera in zip(order, synthetic.ring(32), strict=True)}
    for name, camera in true.items():
        colours, on_prop = synthetic.trace(camera, plain=True)
        rays = synthetic.rays_of(camera)
        floor = camera.position + camera.position[2] / np.maximum(-rays[:, 2:], 0.05) * rays
        pattern = synthetic.paint(0.45 * np.where(floor[:, :1] < 0, -floor, floor) + 1.7).reshape(colours.shape)
        synthetic.save(tmp_path / "photos" / name, np.where(on_prop[..., None], colours, pattern))
    assert plenoprop.solve_poses(tmp_path / "photos", tmp_path / "out")["rejected_photos"] == {}
    assert degrees_off(tmp_path / "out", true).max() < 0.5


def test_a_straggler_is_brought_in_and_what_is_solved_is_kept(photos):
    poser = Poser(read_capture(photos.folder).photos, "numpy", None, Meter())
    stragglers = [10, 11, 12]
    poser.mapping.forget(stragglers)
    poser.graph.inliers = {key: own for key, own in poser.graph.inliers.items() if set(key[1]).isdisjoint(stragglers)}
    solved = poser.mapping.cameras
    tried = set(poser.graph.tried)
    try_harder(poser, THOROUGH, Meter())
    assert len(poser.mapping.cameras) == 36
    for number, camera in solved.items():
        np.testing.assert_allclose(poser.mapping.cameras[number].pose, camera.pose, atol=1e-3)
    assert len(poser.graph.tried - tried) < len(tried) / 3


def test_a_refusal_shows_the_groups_and_keeps_the_solve_to_go_on_with(tmp_path, monkeypatch):
    for prop, count in enumerate((11, 9, 8)):
        monkeypatch.setattr(synthetic, "NOISE", np.random.default_rng(prop).random(synthetic.NOISE.shape))
        for number, camera in enumerate(synthetic.ring(36)[:count]):
            synthetic.save(tmp_path / "photos" / f"{'abc'[prop]}{number}.jpg", synthetic.trace(camera)[0])
    with pytest.raises(Refusal, match=r"only 11 of 28 .* skip, or set largest_group"):
        plenoprop.solve_poses(tmp_path / "photos", tmp_path / "out")
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert ["".join(name[0] for name in group) for group in report["groups"].values()] == ["a" * 11, "b" * 9, "c" * 8]
    assert report["stages"]["poses"]["seconds"] > report["stages"]["photos"]["seconds"]
    assert (tmp_path / "out" / "report.html").read_text("utf-8").count("<img") == 28

    report = plenoprop.solve_poses(tmp_path / "photos", tmp_path / "out", Settings(largest_group=True))
    assert report["stages"]["poses"]["reused"]
    assert {name[0] for name in cameras_in(tmp_path / "out")} == {"a"}

    skip = ", ".join([*(f"A{number}" for number in range(11)), *(f"c{number}.jpg" for number in range(8))])
    report = plenoprop.solve_poses(tmp_path / "photos", tmp_path / "out", Settings(skip=skip))
    assert sorted(cameras_in(tmp_path / "out")) == [f"b{number}.jpg" for number in range(9)]
    assert (report["rejected_photos"]["a3.jpg"], report["cautions"]) == ("it was skipped", [])
    with pytest.raises(Refusal, match="d1, in skip, is the name of no photo"):
        plenoprop.solve_poses(tmp_path / "photos", tmp_path / "out", Settings(skip="d1"))


def give_poses(photos, folder, matrices):
    shutil.copytree(photos.folder, folder / "set")
    frames = [
        {"file_path": name, "transform_matrix": matrix.tolist()}
        for name, matrix in zip(photos.cameras, matrices, strict=True)
    ]
    (folder / "set" / "transforms.json").write_text(json.dumps({"fl_x": synthetic.LENS.fx, "frames": frames}))
    return plenoprop.solve_poses(folder / "set", folder / "out")


def true_matrices(photos):
    return np.array([camera.pose @ OPENGL_FROM_OPENCV for camera in photos.cameras.values()])


@pytest.mark.parametrize(
    "written",
    [
        lambda matrices: matrices,
        lambda matrices: matrices @ OPENGL_FROM_OPENCV,
        lambda matrices: matrices[:, :, [1, 2, 0, 3]],
        np.linalg.inv,
        lambda matrices: matrices + np.outer([512_345, 5_412_345, 300, 0], [0, 0, 0, 1]),
    ],
    ids=["rightly", "opencv", "others", "inverted", "on a map"],
)
def test_given_poses_come_out_the_same_however_they_are_written(photos, tmp_path, written):
    report = give_poses(photos, tmp_path, written(true_matrices(photos)))
    assert (report["rejected_photos"], report["cautions"]) == ({}, [])
    assert degrees_off(tmp_path / "out", photos.cameras).max() < 1e-4
    assert np.abs(report["world_from_solve"]).max() < 10


def test_a_given_pose_that_is_wrong_is_left_out_and_many_are_refused(photos, tmp_path):
    matrices = true_matrices(photos)
    matrices[5] = matrices[21]
    report = give_poses(photos, tmp_path / "one", matrices)
    assert report["rejected_photos"] == {"05.jpg": "its given pose does not fit what it shows"}
    with pytest.raises(Refusal, match=r"given poses of \d\d of the 36 photos do not fit"):
        give_poses(photos, tmp_path / "all", np.random.default_rng(0).permutation(matrices))
