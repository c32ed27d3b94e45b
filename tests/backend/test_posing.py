"""Captures that other tools pose wrongly in silence, the verdict, and the world's scale."""

import itertools
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
from PIL import ExifTags, Image

import plenoprop
import synthetic
from plenoprop import Refusal, Settings
from plenoprop.capture.model import Solve
from plenoprop.capture.photos import inspect
from plenoprop.capture.read import read_capture
from plenoprop.geometry import Camera, Lens, look_at, transform
from plenoprop.layout.passes import change_points, untried_pairs
from plenoprop.poses import features
from plenoprop.poses.checks import fault_of
from plenoprop.poses.covariance import without_uncertain_cameras
from plenoprop.poses.matching import Matcher
from plenoprop.poses.poser import WHOLE_PHOTO
from plenoprop.poses.verdict import judge
from programs import cameras_in, degrees_off, worst_degrees


@pytest.mark.parametrize("plain", [False, True], ids=["cluttered", "plain"])
def test_a_turntable_is_solved_on_what_turns(tmp_path, plain):
    true, _ = synthetic.turntable(tmp_path / "photos", plain)
    report = plenoprop.solve_poses(tmp_path / "photos", tmp_path / "out")
    assert report["stages"]["poses"]["surroundings"] == ("fixed" if plain else "still")  # plainness is no evidence
    assert worst_degrees(tmp_path / "out", true) < 2  # the prop is 100 pixels wide
    assert np.median(degrees_off(tmp_path / "out", true)) < 0.5
    if not plain:
        with pytest.raises(Refusal, match=r"as behind a turntable.* Set masks to auto"):
            plenoprop.solve_poses(tmp_path / "photos", tmp_path / "out", Settings(masks="none"))


def shoot_nudged(folder, turns, cameras):
    true = {}
    for turn, camera in itertools.product(turns, cameras):
        name = f"{len(true):03}.jpg"
        true[name] = synthetic.in_prop_frame(camera, turn)
        synthetic.save(folder / name, synthetic.trace(camera, turn)[0])
    return true


def test_any_number_of_passes_is_told_from_what_their_photos_share():
    expected = np.triu(np.full((40, 40), 20.0), 1)
    passes = np.repeat([0, 1, 2], [12, 20, 8])
    assert change_points(expected * np.where(passes == passes[:, None], 0.8, 0.03), expected) == [12, 32]
    assert change_points(expected * np.where(passes == passes[:, None], 0.8, 0.3), expected) == []


def test_two_runs_round_a_prop_that_share_no_point_are_to_be_matched():
    cameras = {f"{number:02}": camera for number, camera in enumerate(2 * synthetic.ring(36))}
    tracks = {name: (20 * int(name) + np.arange(100)) % 720 for name in cameras}
    points = np.zeros((1440, 3))
    assert untried_pairs(Solve(cameras, points, track_ids=tracks)) == []
    apart = {name: ids + 720 * (int(name) >= 36) for name, ids in tracks.items()}
    assert ("07", "43") in untried_pairs(Solve(cameras, points, track_ids=apart))


def test_a_prop_that_is_nudged_between_passes_is_posed_on_itself(tmp_path):
    true = shoot_nudged(tmp_path / "photos", [0, 0.5], synthetic.ring(20))
    report = plenoprop.solve_poses(tmp_path / "photos", tmp_path / "out")
    assert report["stages"]["poses"]["surroundings"] == "moved"
    assert worst_degrees(tmp_path / "out", true) < 1.5


def test_a_prop_that_is_flipped_between_two_masked_passes_becomes_one_model(tmp_path):
    true = {}
    centre = np.array([0, 0, 0.45])
    for number in range(48):
        up = 1 if number < 24 else -1
        azimuth = number * np.pi / 12
        elevation = np.radians(8 + 14 * (number % 2))
        direction = np.array(
            [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation) * up]
        )
        camera = Camera(synthetic.LENS, look_at(centre + 1.8 * direction, centre, (0, 0, up)))
        true[f"{number:02}.png"] = camera
        synthetic.save(tmp_path / "photos" / f"{number:02}.png", *synthetic.trace(camera, plain=True))
    plenoprop.solve_poses(tmp_path / "photos", tmp_path / "out")
    assert worst_degrees(tmp_path / "out", true) < 1.5
    assert cameras_in(tmp_path / "out")["00.png"].pose[2, 1] < -0.95  # the first pass is the upright one


def test_a_prop_with_its_label_printed_twice_does_not_fold_the_orbit(tmp_path, monkeypatch):
    paint = synthetic.paint
    monkeypatch.setattr(synthetic, "BALL", np.array([0, 0, 0.62]))
    monkeypatch.setattr(
        synthetic, "paint", lambda points: paint(np.where(points[:, :1] < 0, points * [-1, -1, 1], points))
    )
    true = {f"{number:02}.png": camera for number, camera in enumerate(synthetic.ring(41))}
    for name, camera in true.items():
        synthetic.save(tmp_path / "photos" / name, *synthetic.trace(camera, plain=True))
    plenoprop.solve_poses(tmp_path / "photos", tmp_path / "out")
    assert worst_degrees(tmp_path / "out", true) < 3


@pytest.fixture(scope="module")
def mixed(photos, tmp_path_factory):
    """Some photos are portrait, by their tag; one is of something else."""
    folder = shutil.copytree(photos.folder, tmp_path_factory.mktemp("mixed") / "images")
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    for name in list(photos.cameras)[::3]:
        Image.open(folder / name).save(folder / name, exif=tags, quality=95)
    Image.effect_noise((100, 75), 60).resize((400, 300), Image.Resampling.NEAREST).save(folder / "stray.jpg")
    out = folder.parent / "out"
    report = plenoprop.solve_poses(folder, out, Settings(formats="colmap"))
    return SimpleNamespace(folder=folder, out=out, report=report)


def test_portrait_and_landscape_share_one_model_and_one_lens(mixed, photos):
    assert worst_degrees(mixed.out, photos.cameras) < 0.5
    assert len({round(camera.lens.fx, 6) for camera in cameras_in(mixed.out).values()}) == 1
    assert mixed.report["rejected_photos"] == {"stray.jpg": "it shares too little with the others"}


def test_two_cameras_get_a_lens_each_and_all_are_used(tmp_path):
    other_lens = Lens(480, 270, 360, 360, 240, 135)
    true = {
        f"{number:02}.jpg": Camera(other_lens, camera.pose) if number % 2 else camera
        for number, camera in enumerate(synthetic.ring(36))
    }
    for name, camera in true.items():
        synthetic.save(tmp_path / "photos" / name, synthetic.trace(camera)[0])
    assert plenoprop.solve_poses(tmp_path / "photos", tmp_path / "out")["rejected_photos"] == {}
    assert worst_degrees(tmp_path / "out", true) < 0.5
    focal_lengths = {camera.lens.fx for camera in cameras_in(tmp_path / "out").values()}
    assert sorted(focal_lengths) == pytest.approx([360, 420], 0.02)


def test_of_a_split_capture_the_largest_part_is_used_and_the_rest_named(tmp_path, monkeypatch):
    cameras = synthetic.ring(36)
    for number, camera in enumerate(cameras[:20]):
        synthetic.save(tmp_path / "photos" / f"b{number:02}.jpg", synthetic.trace(camera)[0])
    monkeypatch.setattr(synthetic, "NOISE", np.random.default_rng(5).random(synthetic.NOISE.shape))
    for number, camera in enumerate(cameras[:8]):  # another prop, first by name
        synthetic.save(tmp_path / "photos" / f"a{number:02}.jpg", synthetic.trace(camera)[0])
    report = plenoprop.solve_poses(tmp_path / "photos", tmp_path / "out")
    assert sorted(cameras_in(tmp_path / "out")) == [f"b{number:02}.jpg" for number in range(20)]
    assert sorted(report["rejected_photos"]) == [f"a{number:02}.jpg" for number in range(8)]
    assert any("The capture split: 8 photos" in advice for advice in report["advice"])


def test_a_camera_that_only_a_far_wall_holds_is_not_trusted(photos):
    random = np.random.default_rng(0)
    wall = transform(photos.cameras["07.jpg"].pose, random.uniform([-6, -5, 15], [6, -4.5, 15], (150, 3)))
    points = np.vstack([random.normal([0, 0, 0.45], 0.2, (150, 3)), wall])
    track_ids = dict.fromkeys(photos.cameras, np.arange(150)) | {"07.jpg": np.arange(147, 300)}
    solve = Solve(photos.cameras, points, track_ids=track_ids, keypoints=track_ids)
    assert set(photos.cameras) - set(without_uncertain_cameras(solve).cameras) == {"07.jpg"}


def test_features_are_sought_in_a_bounded_picture_on_as_many_threads_as_fit(photos, tmp_path, monkeypatch):
    Image.open(photos.folder / "00.jpg").resize((4000, 3000)).save(tmp_path / "large.jpg")
    large = inspect("large.jpg", tmp_path / "large.jpg")
    options = WHOLE_PHOTO
    crop, _, _ = features.search_region(large, options)
    assert crop[..., 0].size < 1.01 * options.pixels
    threads = set()

    def record_thread(*arguments):
        threads.add(threading.get_ident())
        time.sleep(0.02)

    monkeypatch.setattr(features, "features_of", record_thread)
    monkeypatch.setattr("os.cpu_count", lambda: 16)
    for available, expected in ((0.2e9, 1), (0.5e9, 3)):
        monkeypatch.setattr("psutil.virtual_memory", partial(SimpleNamespace, available=available))
        threads.clear()
        list(features.find_features([large] * 12, options, [None] * 12))
        assert len(threads) == expected


def test_the_same_photos_give_the_same_poses(mixed, tmp_path):
    assert plenoprop.solve_poses(mixed.folder, tmp_path)["solve_key"] == mixed.report["solve_key"]


def test_the_colmap_model_reprojects_and_reads_back(mixed, tmp_path):
    model = mixed.out / "export" / "colmap"
    code = f"import zlib, pycolmap; print(pycolmap.Reconstruction({str(model)!r}).compute_mean_reprojection_error())"
    assert 0.01 < float(subprocess.check_output([sys.executable, "-c", code])) < 1
    shutil.copytree(mixed.report["colmap_image_path"], tmp_path / "images")
    shutil.copytree(model, tmp_path / "sparse" / "0")
    read = cameras_in(tmp_path)
    for name, written in cameras_in(mixed.out).items():
        np.testing.assert_allclose(read[name].pose, written.pose, atol=1e-9)


def test_matches_move_as_their_neighbours_do_on_pytorch_as_on_numpy(device):
    random = np.random.default_rng(0)
    first = random.integers(0, 90, (300, 128), np.uint8)
    places = random.uniform(0, 300, (300, 2))
    places[-10:] += 1000 * np.arange(1, 11)[:, None]
    second = first[::-1] + random.integers(0, 9, first.shape, np.uint8)
    moved = 1.2 * places[::-1]
    moved[10:15] = moved[10:15][::-1] + 150  # alike, and out of place
    found = []
    for name in (device.torch.type, "numpy"):
        matcher = Matcher(name)
        matcher.add(
            {
                0: features.Features((400, 400), places, np.ones(300, complex), first, None),
                1: features.Features((400, 400), moved, np.full(300, 1.2 + 0j), second, None),
            }
        )
        found.append(matcher.match((0, 1), 300, 0.9).tolist())
    assert found[0] == found[1] == [[n, 299 - n] for n in range(285)]


def verdict_on(cameras, levels=(100,)):
    solve = Solve({str(number): camera for number, camera in enumerate(cameras)})
    thumbnails = {name: np.full((48, 48, 3), levels[int(name) % len(levels)]) for name in solve.cameras}
    centred = np.eye(4)
    centred[2, 3] = -0.45
    return judge(solve, centred, thumbnails, {})


def test_the_verdict_names_what_to_shoot_again():
    ring = synthetic.ring(36)
    assert verdict_on(ring).advice == []
    assert verdict_on(ring[:18]).orbit_gaps == [(170, 360)]
    assert "back was never photographed" in verdict_on(ring[:18]).advice[0]
    assert "gap of 60°" in verdict_on(ring[5:]).advice[0]
    assert "the top is weak" in verdict_on(ring[::4]).advice[0]
    assert verdict_on(ring, (60, 120)).exposure_stops == pytest.approx(np.log2(0.1878 / 0.0452), abs=0.1)  # linear
    assert "Glare" in verdict_on(ring, (255, *[200] * 8)).advice[0]


def test_a_solve_that_cannot_be_right_is_faulted(photos):
    read = read_capture(photos.folder).photos
    points = np.random.default_rng(0).normal(0, 0.2, (100, 3))
    solve = Solve(dict(photos.cameras), points)
    pairs = {(n, n + 2): True for n in range(30)}
    assert fault_of(solve, read, pairs) is None
    assert "contradict" in fault_of(solve, read, pairs | {(n, n + 3): False for n in range(20)})
    wide = {name: replace(camera, lens=Lens(400, 300, 40, 40, 200, 150)) for name, camera in solve.cameras.items()}
    assert "a lens that no camera has" in fault_of(Solve(wide, points), read, pairs)
    solve.cameras["01.jpg"] = solve.cameras["19.jpg"]
    assert "look too alike" in fault_of(solve, read, pairs | {(0, 1): False})


def bounds(out):
    return trimesh.load_mesh(out / "surface.ply").bounds


def test_a_known_length_gives_real_scale_and_only_exports_again(job, job_copy, photos):
    report = plenoprop.reconstruct(photos.folder, job_copy, Settings(**job.settings, size=0.25, size_of="height"))
    assert all(stage["reused"] for stage in report["stages"].values())
    assert bounds(job_copy)[:, 2] == pytest.approx([0, 0.25], abs=1e-6)
    assert trimesh.load_mesh(job_copy / "prop.glb").extents[1] == pytest.approx(0.25, rel=0.02)
    for _ in range(2):  # the points are read in the frame that the files had, however often the command is run
        plenoprop.reconstruct(photos.folder, job_copy, Settings(**job.settings, size=3, size_of="0,0,0 0,0,0.125"))
        assert bounds(job_copy)[1, 2] == pytest.approx(6)


def test_two_pixels_and_their_distance_give_real_scale(job, job_copy, photos):
    camera = photos.cameras["01.jpg"]
    ends = np.array([[0.3, -0.15, 0.08], [0.3, 0.15, 0.3]])
    pixels = " ".join(f"{x:.1f},{y:.1f}" for x, y in camera.project(ends)[0])
    measured = {"size": float(np.linalg.norm(ends[0] - ends[1])), "size_of": f"01 {pixels}"}
    plenoprop.reconstruct(photos.folder, job_copy, Settings(**job.settings, **measured))
    assert bounds(job_copy)[1, 2] == pytest.approx(synthetic.HEIGHT, rel=0.03)
    with pytest.raises(Refusal, match="the name of 0 posed photos"):
        plenoprop.reconstruct(photos.folder, job_copy, Settings(**job.settings, size=1, size_of="99 1,1 2,2"))


def test_a_given_floor_moves_every_file(job, job_copy, photos):
    plenoprop.reconstruct(photos.folder, job_copy, Settings(**job.settings, floor="0,0,1, 0,0,-1, 0,1,0"))
    moved = np.array([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 1], [0, 0, 0, 1.0]])
    for name in ("surface.ply", "points.ply", "dense.ply"):
        before, after = (trimesh.load(out / name, process=False).vertices for out in (job.out, job_copy))
        np.testing.assert_allclose(after, transform(moved, before), atol=1e-4, rtol=1e-5)
    np.testing.assert_allclose(
        cameras_in(job_copy)["05.jpg"].pose, moved @ cameras_in(job.out)["05.jpg"].pose, atol=1e-5
    )
