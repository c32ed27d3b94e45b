"""Which pixels are the prop: the vote, the model's weights, clicks, and masks that mean something else."""

import json
import socket

import numpy as np
import pytest
import trimesh
from PIL import Image

import plenoprop
import synthetic
from plenoprop import CutoutSettings, Refusal, Settings
from plenoprop.capture.photos import decode
from plenoprop.capture.read import read_capture
from plenoprop.geometry import OPENGL_FROM_OPENCV, fit_similarity, transform
from plenoprop.progress import Meter
from plenoprop.protocol.notation import read_clicks
from plenoprop.segment import weights
from plenoprop.segment.given import judge_masks
from plenoprop.segment.hull import Outline, vote
from plenoprop.segment.masks import checked_levels
from plenoprop.segment.voting import STRICT
from plenoprop_kernels.tables import UNKNOWN_ALPHA
from programs import cameras_in, reused
from programs import plenoprop as run

SMALL = synthetic.LENS.resized(160, 120)
QUICK = {"quality": "draft", "seconds": 4, "triangles": 1000}


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def write_masked_set(folder, mask_of, count=20):
    """Posed photos with their floor, and a mask file for each, from its number and the prop's true cover."""
    frames = []
    (folder / "masks").mkdir(parents=True)
    for number, camera in enumerate(synthetic.ring(count, SMALL)):
        colours, cover = synthetic.trace(camera)
        synthetic.save(folder / "images" / f"{number:02}.png", colours)
        Image.fromarray(mask_of(number, cover)).save(folder / "masks" / f"{number:02}.png")
        pose = (camera.pose @ OPENGL_FROM_OPENCV).tolist()
        frames.append({"file_path": f"images/{number:02}.png", "transform_matrix": pose})
    (folder / "transforms.json").write_text(json.dumps({"fl_x": SMALL.fx, "frames": frames}))
    return folder


def passer_by(number, cover):
    hidden = np.zeros_like(cover)
    if number % 3 == 0:
        hidden[40:, 7 * number : 7 * number + 25] = True
    return hidden


def largest_error(out, report):
    """Of a posed set's surface from the true prop, leaving out the worst hundredth."""
    vertices = trimesh.load_mesh(out / "surface.ply").vertices
    points = transform(np.linalg.inv(report["world_from_solve"]), vertices)
    return np.quantile(np.abs(synthetic.distance_to_prop(points)), 0.99)


@pytest.mark.parametrize("bad", [np.zeros_like, np.ones_like, np.flipud], ids=["empty", "full", "wrong"])
def test_one_bad_mask_costs_nothing(bad):
    outlines = [Outline(camera, camera, synthetic.trace(camera)[1]) for camera in synthetic.ring(10, SMALL)]
    outlines[3].mask = np.ascontiguousarray(bad(outlines[3].mask))
    points = np.random.default_rng(0).uniform([-0.6, -0.6, 0], [0.6, 0.6, 1], (5000, 3))
    true = synthetic.distance_to_prop(points)
    voted = vote(outlines, points, STRICT, 0.5)
    assert (voted[true < 0] < 0.02).all()
    assert (voted[true > 0.2] > 0).all()


def test_a_mask_is_held_to_the_vote_and_what_is_in_doubt_is_ignored():
    expected = np.zeros((100, 100), bool)
    expected[20:80, 20:80] = True
    expected[5:20, 50] = True
    logits = np.where(expected, 9.0, -9.0)
    logits[5:20, 50] = -0.5  # a wire
    logits[50:80, 20:50] = -9  # a hand
    logits[90:, 90:] = 9  # clutter
    unanimous = logits > 0
    unanimous[30:40, 60:70] = False  # an opening
    levels = checked_levels(logits, unanimous, expected)
    assert [levels[30, 30], levels[10, 10], levels[95, 95]] == [255, 0, 0]
    assert levels[10, 50] == levels[65, 35] == levels[35, 65] == UNKNOWN_ALPHA


@pytest.mark.parametrize(
    "typed",
    ["my photo 1.jpg 10,20.5; b 3,4", " 'my photo 1.jpg' (10, 20.5) ;b,3,4;", "my photo 1.jpg 10 20.5\r\nb 3 4"],
)
def test_clicks_are_read_as_people_type_them(typed):
    assert read_clicks(typed, "pick") == [("my photo 1.jpg", (10, 20.5)), ("b", (3, 4))]


@pytest.mark.parametrize("typed", ["10,20", "a.jpg 10", "a.jpg nan,1", "a 1,1;" * 21])
def test_a_malformed_click_is_refused(typed):
    with pytest.raises(Refusal, match="The setting drop"):
        Settings(drop=typed)


def test_a_download_with_the_wrong_checksum_is_not_kept(tmp_path, monkeypatch):
    def tampered(repository, name, local_dir, **options):
        (tmp_path / local_dir / name).write_bytes(b"other weights")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", tampered)
    with pytest.raises(weights.NoModel, match="could not be downloaded"):
        weights.download(tmp_path / "models" / weights.FILE_NAME, Meter())
    assert list((tmp_path / "models").iterdir()) == []


def test_a_named_folder_serves_with_no_network_and_the_doctor_checks_it(model, tmp_path, monkeypatch):
    monkeypatch.setenv("PLENOPROP_MODELS", str(tmp_path))
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: pytest.fail("it went online"))
    (tmp_path / weights.FILE_NAME).write_bytes(b"cut short")
    assert "damaged" in json.loads(run("doctor", "--json", status=1).stdout)["problems"][0]
    (tmp_path / weights.FILE_NAME).unlink()
    (tmp_path / weights.FILE_NAME).symlink_to(model)

    monkeypatch.setattr(synthetic, "BLOCK_HIGH", synthetic.BLOCK_LOW)  # the ball alone
    colours, cover = synthetic.trace(synthetic.ring(4)[0], plain=True)
    synthetic.save(tmp_path / "two.png", np.hstack([colours, colours]))
    plenoprop.cut_out(tmp_path / "two.png", tmp_path / "a.glb", CutoutSettings(pick="200,110; 600,110"))
    left, right = sorted(trimesh.load(tmp_path / "a.glb").dump(), key=lambda sheet: sheet.centroid[0])
    assert left.bounds[1, 0] < right.bounds[0, 0]
    assert left.area == pytest.approx(right.area, rel=0.1)
    gap = right.centroid[0] - left.centroid[0]
    assert left.extents[0] / gap == pytest.approx(cover.any(0).sum() / 400, rel=0.1)


def test_with_no_model_a_job_finishes_by_shape_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PLENOPROP_MODELS", str(tmp_path))
    synthetic.write_nsvf(tmp_path / "set", synthetic.ring(27, SMALL))
    report = plenoprop.reconstruct(tmp_path / "set", tmp_path / "out", Settings(**QUICK))
    assert report["caution_topics"][0] == "no-model"
    assert largest_error(tmp_path / "out", report) < 0.12
    with pytest.raises(Refusal, match="model is missing"):
        plenoprop.reconstruct(tmp_path / "set", tmp_path / "out", Settings(**QUICK, pick="0_01 80,60"))


@pytest.mark.parametrize(
    ("mask_of", "inverted", "occluders_only"),
    [
        (lambda number, cover: cover, False, False),
        (lambda number, cover: ~cover, True, False),
        (lambda number, cover: ~passer_by(number, cover), False, True),
        (passer_by, True, True),
    ],
    ids=["prop", "inverted", "black-passer-by", "white-passer-by"],
)
def test_given_masks_are_read_for_what_they_are(model, tmp_path, mask_of, inverted, occluders_only):
    photos = read_capture(write_masked_set(tmp_path, mask_of)).photos
    assert judge_masks(photos, Meter()) == {"inverted": inverted, "occluders_only": occluders_only}


def test_inverted_masks_give_the_prop_and_score_as_clean_ones(tmp_path):
    capture = write_masked_set(tmp_path / "set", lambda number, cover: ~cover)
    report = plenoprop.reconstruct(capture, tmp_path / "out", Settings(**QUICK, holdout=10))
    assert largest_error(tmp_path / "out", report) < 0.12
    assert plenoprop.evaluate(tmp_path / "out")[0]["held_out"]["psnr"] > 20


@pytest.mark.long
def test_masks_that_no_shape_fits_are_noticed_early_and_left_out(tmp_path):
    def astray(number, cover):
        return np.roll(cover, 22 * (number % 3 - 1), 1)

    capture = write_masked_set(tmp_path / "set", astray)
    report = plenoprop.train_field(capture, tmp_path / "out", Settings(quality="draft"))
    assert "masks-dropped" in report["caution_topics"]
    assert report["stages"]["field"]["curve"][-1][1] > 24


def test_a_turntable_gets_a_mask_for_each_photo(turntable_job):
    photos = read_capture(turntable_job.out).photos
    overlaps = [iou(decode(photo)[..., 3] > 127, turntable_job.covers[photo.path.name]) for photo in photos]
    assert len(overlaps) == 36
    assert np.median(overlaps) > 0.93
    assert min(overlaps) > 0.7  # the block is camouflaged, and some masks run on over the floor


def test_a_click_is_checked_before_any_work(job, job_copy, photos):
    for typed, message in (("99 1,1", "in pick, is the name of 0"), ("01 500,1", "outside its 400x300")):
        with pytest.raises(Refusal, match=message):
            plenoprop.reconstruct(photos.folder, job_copy, Settings(**job.settings, pick=typed))


@pytest.mark.long
def test_one_click_keeps_or_drops_a_thing_and_the_poses_are_kept(model, tmp_path, monkeypatch):
    monkeypatch.setattr(synthetic, "BALL", np.array([0, 0.48, 0.22]))
    monkeypatch.setattr(synthetic, "RADIUS", 0.22)
    true = synthetic.shoot(tmp_path / "photos").cameras
    out = tmp_path / "out"

    def pieces(**clicks):
        report = plenoprop.reconstruct(tmp_path / "photos", out, Settings(**QUICK | {"seconds": 10}, **clicks))
        assert reused(report) == ["photos", "poses"]
        vertices = trimesh.load_mesh(out / "surface.ply").vertices
        found = cameras_in(out)
        positions = (np.array([cameras[name].position for name in found]) for cameras in (found, true))
        points = transform(fit_similarity(*positions), vertices)
        return (points[:, 1] < 0.1).any(), (points[:, 1] > 0.4).any()

    x, y = true["02.jpg"].project(synthetic.BALL[None])[0][0]
    plenoprop.solve_poses(tmp_path / "photos", out)
    assert pieces(pick=f"02 {x},{y}") == (True, True)
    assert pieces(drop=f"02 {x},{y}") == (True, False)
