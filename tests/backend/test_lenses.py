"""Lenses that no tag tells of, which the photos must show; and COLMAP's, against its own projection."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import plenoprop
import synthetic
from plenoprop import Refusal, Settings
from plenoprop.capture.read import read_capture
from plenoprop.geometry import Camera, Lens, look_at
from plenoprop.poses.adjustment import adjusted, jacobians
from programs import cameras_in, degrees_off

FISHEYE = Lens(512, 288, 250, 250, 256, 144, fisheye=True)


def solve(folder, cameras, **settings):
    true = {f"{number:02}.jpg": camera for number, camera in enumerate(cameras)}
    for name, camera in true.items():
        synthetic.save(folder / "photos" / name, synthetic.trace(camera)[0])
    report = plenoprop.solve_poses(folder / "photos", folder / "out", Settings(**settings))
    assert report["rejected_photos"] == {}
    lenses = [camera.lens for camera in cameras_in(folder / "out").values()]
    return lenses, np.median(degrees_off(folder / "out", true))


@pytest.mark.parametrize("first_zoomed", [20, 31], ids=["a run", "one photo"])
def test_a_zoom_with_no_tags_gets_its_own_lens(tmp_path, first_zoomed):
    cameras = synthetic.ring(32)
    cameras[first_zoomed:] = [
        replace(camera, lens=replace(camera.lens, fx=590, fy=590)) for camera in cameras[first_zoomed:]
    ]
    lenses, degrees = solve(tmp_path, cameras)
    assert sorted({round(lens.fx, 6) for lens in lenses}) == pytest.approx([420, 590], rel=0.01)
    assert degrees < 0.1


def test_cropped_photos_get_their_own_centres_and_one_focal_length(tmp_path):
    random = np.random.default_rng(0)
    lens = synthetic.LENS.resized(600, 450)
    crops = [lens.cropped(*random.integers(0, 70, 2), *random.integers([470, 350], [530, 380])) for _ in range(32)]
    lenses, degrees = solve(tmp_path, map(Camera, crops, (camera.pose for camera in synthetic.ring(32))))
    assert [found.fx for found in lenses] == pytest.approx([630] * 32, rel=0.01)
    assert np.median([abs(found.cx - true.cx) for found, true in zip(lenses, crops, strict=True)]) < 2
    assert degrees < 0.2


@pytest.mark.long
def test_a_second_distortion_term_is_found(tmp_path):
    lenses, degrees = solve(tmp_path, synthetic.ring(32, Lens(480, 360, 400, 400, 240, 180, k1=-0.2, k2=0.25)))
    assert (lenses[0].k1, lenses[0].k2, lenses[0].fisheye) == pytest.approx((-0.2, 0.25, False), abs=0.04)
    assert degrees < 0.1


def test_a_fisheye_is_found_and_reaches_every_file(tmp_path):
    target = np.array([0, 0, 0.3])
    cameras = [Camera(FISHEYE, look_at(camera.position * [0.6, 0.6, 1], target)) for camera in synthetic.ring(32)]
    lenses, degrees = solve(tmp_path, cameras, formats="colmap,undistorted")
    assert (lenses[0].fisheye, lenses[0].fx) == pytest.approx((True, 250), rel=0.01)
    assert degrees < 0.1
    assert json.loads((tmp_path / "out" / "transforms.json").read_text())["camera_model"] == "OPENCV_FISHEYE"
    undistorted = np.asarray(Image.open(tmp_path / "out" / "export" / "undistorted" / "03.jpg")) / 255
    assert np.abs(undistorted - synthetic.trace(replace(cameras[3], lens=FISHEYE.pinhole()))[0]).mean() < 0.03
    (tmp_path / "photos").rename(tmp_path / "images")
    (tmp_path / "out" / "export" / "colmap").rename(tmp_path / "sparse")
    assert cameras_in(tmp_path)["03.jpg"].lens == lenses[3]


@pytest.mark.parametrize("fisheye", [False, True])
def test_the_adjustments_slopes_are_those_of_the_projection(fisheye):
    camera = synthetic.ring(5, Lens(400, 300, 300, 310, 190, 160, -0.1, 0.03, 0.01, 0.002, -0.001, 0, fisheye))[1]
    points = np.random.default_rng(0).normal([0, 0, 0.45], 0.3, (20, 3))
    pixels = camera.project(points)[0]
    differences = [(adjusted(camera, nudge).project(points)[0] - pixels) / 1e-7 for nudge in 1e-7 * np.eye(14)]
    np.testing.assert_allclose(jacobians(camera, points), np.stack(differences, 2), atol=0.01)


def write_text_model(folder, camera_line, names=None, keypoints=""):
    names = names or [f"{number}.png" for number in range(8)]
    (folder / "sparse").mkdir()
    for number, name in enumerate(names):
        synthetic.save(folder / "images" / name, np.full((300, 400, 3), number / 9))
    images = "".join(f"{n} 1 0 0 0 {n} 0 0 1 {name}\n{keypoints}\n" for n, name in enumerate(names, 1))
    for name, text in {"cameras": f"1 {camera_line}\n", "images": images, "points3D": ""}.items():
        (folder / "sparse" / f"{name}.txt").write_text(text)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        ("OPENCV_FISHEYE", "200 210 195 155 0.03 -0.01 0.004 -0.001"),
        ("SIMPLE_RADIAL_FISHEYE", "200 195 155 0.03"),
        ("FULL_OPENCV", "400 410 195 155 0.1 0.02 0.001 0.002 0.01 0.2 0.03 0.01"),
        ("FOV", "260 260 200 150 0.9"),
    ],
)
def test_colmaps_lenses_project_as_its_own_do(tmp_path, model, params):
    write_text_model(tmp_path, f"{model} 400 300 {params}")
    rays = [[0.4, 0.3, 1], [-0.35, 0.1, 1], [0.01, -0.3, 1]]
    camera = f"pycolmap.Reconstruction({str(tmp_path / 'sparse')!r}).cameras[1]"
    code = f"import zlib, numpy, pycolmap; print({camera}.img_from_cam(numpy.array({rays})).tolist())"
    expected = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    np.testing.assert_allclose(cameras_in(tmp_path)["0.png"].lens.project(np.array(rays)), expected, atol=0.1)


@pytest.mark.parametrize(
    ("line", "message"),
    [("PINHOLE 400 300 0 0 200 150", "focal length of 0"), ("EQUIRECTANGULAR 400 300 400 300", "panoramas")],
)
def test_a_colmap_camera_that_cannot_be_used_is_named(tmp_path, line, message):
    write_text_model(tmp_path, line)
    with pytest.raises(Refusal, match=message):
        read_capture(tmp_path)


def test_a_text_model_with_spaces_in_its_names_and_its_points_emptied(tmp_path):
    names = [f"my prop ({number}).png" for number in range(8)]
    write_text_model(tmp_path, "PINHOLE 400 300 400 400 200 150", names, keypoints="10 20 7 30 40 -1")
    assert {name: camera.position[0] for name, camera in cameras_in(tmp_path).items()} == dict(
        zip(names, range(-1, -9, -1), strict=True)
    )
