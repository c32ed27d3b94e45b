"""`plenoprop evaluate`, its measures on shapes with known answers, and the report's page in a browser."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from plenoprop.geometry import frame_at, transform
from plenoprop.report.metrics import score_view
from plenoprop.report.shapes import Shape, align, compare
from programs import plenoprop


def shape(mesh):
    return Shape(np.array(mesh.vertices), np.array(mesh.faces))


def test_the_measures_of_pictures():
    picture = np.random.default_rng(0).random((40, 40, 3)) / 2
    assert score_view(picture, picture)["ssim"] == pytest.approx(1)
    assert score_view(picture + 0.1, picture) | {"ssim": 0} == pytest.approx({"psnr": 20, "mse": 0.01, "ssim": 0})
    dark = np.full((40, 40, 3), 0.2)
    bright = np.full((40, 40, 3), 0.4)
    assert score_view(dark, bright)["ssim"] == pytest.approx((2 * 0.2 * 0.4 + 1e-4) / (0.2**2 + 0.4**2 + 1e-4))


@pytest.mark.parametrize(("radius", "f_score"), [(1.01, 1), (1.1, 0)])
def test_the_measures_of_nested_balls(radius, f_score):
    outer = shape(trimesh.creation.icosphere(3, radius))
    inner = shape(trimesh.creation.icosphere(3, 1))
    apart = 100 * (radius - 1) / 12**0.5  # percent of the inner ball's diagonal
    expected = {"chamfer": apart, "f_score": f_score, "volume_iou": radius**-3, "earth_movers": apart}
    assert compare(outer, inner) == pytest.approx(expected, rel=0.015)


def test_a_fine_mesh_is_no_distance_from_itself():
    fine = shape(trimesh.creation.icosphere(7))  # it has more faces than the index has samples
    assert fine.distances(fine.sample(5000)).mean() < 1e-6


def test_overlapping_parts_and_clouds():
    box = trimesh.creation.box()
    moved = box.copy().apply_translation([0.5, 0.1, 0.1])
    union = 2 - 0.5 * 0.9 * 0.9
    assert compare(shape(box), shape(box + moved))["volume_iou"] == pytest.approx(1 / union, abs=0.01)
    cloud = Shape(shape(box).sample(100_000, 5), np.zeros((0, 3), int))
    scores = compare(shape(box), cloud)
    assert scores["volume_iou"] is None
    assert scores["f_score"] == pytest.approx(1, abs=0.03)


def test_alignment_undoes_any_similarity():
    ball = trimesh.creation.icosphere(2, 0.25).apply_translation([0.3, 0.1, 0.35])
    lopsided = trimesh.creation.box([1, 0.6, 0.3]) + ball
    similarity = frame_at(np.array([5, -2, 9]), 37, Rotation.random(random_state=1).as_matrix())
    fit = align(shape(lopsided).moved(similarity), shape(lopsided))
    np.testing.assert_allclose(transform(fit @ similarity, lopsided.vertices), lopsided.vertices, atol=0.003)


def test_jobs_are_scored_side_by_side(job, tiny_job):
    first, second = json.loads(plenoprop("evaluate", job.out, tiny_job, "--json").stdout)
    assert 0.5 < first["held_out"]["pattern_match"] < 1
    assert list(first["held_out"]["views"]) == ["00.jpg", "09.jpg", "18.jpg", "27.jpg"]
    reported = json.loads((job.out / "report.json").read_text())["stages"]["field"]["held_out_psnr"]
    assert first["held_out"]["psnr"] == pytest.approx(np.mean(list(reported.values())), abs=0.05)
    assert first["shape"] is None
    assert second["shape"]["volume_iou"] > 0.85  # one prop, from two captures, at two scales


def test_with_no_view_held_out_there_is_no_score(tiny_set, tmp_path):
    capture = shutil.copytree(tiny_set, tmp_path / "set", ignore=shutil.ignore_patterns("transforms_test.json"))
    plenoprop("train", capture, "-o", tmp_path / "out", "--quality=draft", "--seconds=0.1")
    printed = plenoprop("evaluate", tmp_path / "out").stdout
    assert "No view was held out" in printed
    assert "PSNR" not in printed
    assert "has no surface.ply" in plenoprop("evaluate", tmp_path / "out", "--reference", "a.ply", status=2).stderr


def in_browser(page, folder):
    """The page as Chromium builds it, and a picture of it. It is moved first, since it must need no other file."""
    browser = shutil.which("chromium")
    if not browser:
        pytest.skip("needs chromium")
    command = [
        browser,
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={folder / 'profile'}",
        "--window-size=1100,3200",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--screenshot={folder / 'page.png'}",
        "--dump-dom",
        shutil.copy(page, folder / "page.html"),
    ]
    browsed = subprocess.run(command, capture_output=True, text=True, timeout=120)
    return browsed.stdout, np.array(Image.open(folder / "page.png").convert("RGB"))


def test_the_page_shows_everything_with_the_verdict_first(job, tmp_path):
    dom, picture = in_browser(job.out / "report.html", tmp_path)
    assert re.findall('<section id="(.*?)"', dom) == [
        "verdict",
        "cameras",
        "figures",
        "comparisons",
        "asset",
        "training",
        "stages",
    ]
    assert "36 of 36 photos are posed" in dom
    assert "Fine pattern, against held-out photos" in dom
    assert "Clay, with the normal map" in dom.partition("Close up")[2]
    assert dom.count('class="dot"') == 36
    assert (np.ptp(picture, axis=2) > 25).mean() > 0.1  # its pictures were decoded


def test_a_refused_job_has_its_page_and_names_stay_text(photos, tmp_path):
    capture = tmp_path / "<i>prop & co"
    capture.mkdir()
    shutil.copy(photos.folder / "00.jpg", capture)
    (capture / "<img src=x onerror=document.write(6*7)>.jpg").write_text("no picture")
    plenoprop("reconstruct", capture, "-o", tmp_path / "out", status=2)
    dom, _ = in_browser(tmp_path / "out" / "report.html", tmp_path)
    assert "<strong>Refused.</strong>" in dom
    assert "&lt;img src=x onerror=document.write(6*7)&gt;.jpg" in dom
    assert not re.search("<img|<i>", dom)
