"""The marker sheet: its page, and the size and floor that a job takes from it."""

import json
import re

import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

import plenoprop
import synthetic
from plenoprop import Settings
from plenoprop.capture.photos import inspect
from plenoprop.geometry import OPENGL_FROM_OPENCV, frame_at, scale_of
from plenoprop.layout import sheet
from plenoprop.layout.markers import find_sheet
from plenoprop.progress import Meter
from plenoprop.protocol.events import Topic
from programs import plenoprop as run

METRES = {"a4": 0.12, "letter": 0.12, "a3": 0.18}  # in a unit of the synthetic scene
LENS = synthetic.LENS.resized(560, 420)
SOLVE_FROM_TRUTH = frame_at(np.array([1, 2, 3]), 7, Rotation.from_euler("xz", [0.6, 2]).as_matrix())


def photograph(folder, cameras, paper="a4", stretch=1.0, step=0.0):
    """The prop on a sheet, which the printer may have stretched lengthways. Both turn by `step` between photos."""
    page = np.array(sheet.draw_page(paper).convert("L").reduce(10)) / 255
    photos = []
    for number, camera in enumerate(cameras):
        colours, on_prop = synthetic.trace(camera, number * step)
        camera = synthetic.in_prop_frame(camera, number * step)
        rays = synthetic.rays_of(camera)
        floor = camera.position[:2] + rays[:, :2] * camera.position[2] / np.maximum(-rays[:, 2:], 1e-9)
        millimetres = sheet.grid_middle(paper) + 1000 * METRES[paper] * floor / [1, -stretch]
        pixels = millimetres.T[::-1] * sheet.PIXELS_PER_MILLIMETRE / 10 - 0.5
        whiteness = map_coordinates(page, pixels, order=1, cval=-1).reshape(on_prop.shape)
        shown = (whiteness >= 0) & ~on_prop
        colours[shown] = 0.1 + 0.8 * whiteness[shown, None]
        synthetic.save(folder / f"{number:02}.png", colours)
        photos.append(inspect(f"{number:02}.png", folder / f"{number:02}.png"))
    return photos


def solved(photos, cameras):
    return {photo.name: camera.moved(SOLVE_FROM_TRUTH) for photo, camera in zip(photos, cameras, strict=True)}


@pytest.mark.parametrize(("paper", "points"), [("a4", (595, 842)), ("Letter", (612, 792)), ("a3", (842, 1191))])
def test_the_page_has_its_papers_size(tmp_path, paper, points):
    run("markers", "-o", tmp_path / "sheet.pdf", "--paper", paper)
    box = re.search(rb"/MediaBox \[ ?0 0 ([\d.]+) ([\d.]+)", (tmp_path / "sheet.pdf").read_bytes())
    assert list(map(float, box.groups())) == pytest.approx(points, abs=0.6)


def test_the_ruler_is_as_long_as_it_says():
    page = ~np.array(sheet.draw_page("a4"))
    row = round((sheet.grid_middle("a4")[1] + sheet.ROWS * sheet.SMALL.pitch / 2 + 3) * sheet.PIXELS_PER_MILLIMETRE)
    ticks = np.flatnonzero(np.diff(page[row].astype(int)) > 0)
    assert (len(ticks), np.ptp(ticks) / sheet.PIXELS_PER_MILLIMETRE) == (151, 150)


@pytest.mark.parametrize("paper", ["letter", "a3"])
def test_the_sheet_gives_size_and_floor_though_some_photos_disagree(tmp_path, paper):
    cameras = synthetic.ring(12, LENS)
    photos = photograph(tmp_path, cameras, paper)
    turned_over = frame_at(np.array([0, 0, 0.9]), 1, Rotation.from_euler("x", np.pi).as_matrix())
    cameras[8:] = [camera.moved(turned_over) for camera in cameras[8:]]
    found = find_sheet(photos, solved(photos, cameras), Meter())
    sheet_from_truth = found.sheet_from_solve @ SOLVE_FROM_TRUTH
    assert scale_of(sheet_from_truth) == pytest.approx(METRES[paper], rel=0.003)
    np.testing.assert_allclose(sheet_from_truth[2] / METRES[paper], [0, 0, 1, 0], atol=np.radians(0.2))


def test_a_stretched_print_gives_a_caution_and_no_size(tmp_path):
    cameras = synthetic.ring(8, LENS)
    photos = photograph(tmp_path, cameras, stretch=1.06)
    events = []
    assert find_sheet(photos, solved(photos, cameras), Meter(events.append)) is None
    assert [event.topic for event in events] == [Topic.MARKER_SHEET]


def test_a_sheet_on_a_turntable_does_not_hide_that_the_room_is_still(tmp_path):
    _, low, high, _ = synthetic.ring(4, LENS)
    photograph(tmp_path / "photos", [low] * 18 + [high] * 18, step=np.radians(20.5))
    facts = plenoprop.solve_poses(tmp_path / "photos", tmp_path / "out")["stages"]["poses"]
    assert (facts["surroundings"], facts["posed"]) == ("still", 36)
    assert facts["sheet"]["error"] < 0.003


def test_a_job_takes_its_size_and_floor_from_the_sheet(tmp_path):
    cameras = synthetic.ring(20, LENS)
    photos = photograph(tmp_path / "set", cameras)
    frames = [
        {"file_path": name, "transform_matrix": (camera.pose @ OPENGL_FROM_OPENCV).tolist()}
        for name, camera in solved(photos, cameras).items()
    ]
    (tmp_path / "set" / "transforms.json").write_text(json.dumps({"fl_x": LENS.fx, "frames": frames}))
    report = plenoprop.solve_poses(tmp_path / "set", tmp_path / "out")
    assert re.search(r"gives the size, to within 0\.[1-3]%.* the floor", report["summary"])
    world_from_truth = report["world_from_solve"] @ SOLVE_FROM_TRUTH
    assert scale_of(world_from_truth) == pytest.approx(METRES["a4"], rel=0.003)
    np.testing.assert_allclose(world_from_truth[2] / METRES["a4"], [0, 0, 1, 0], atol=np.radians(0.2))

    given = plenoprop.solve_poses(tmp_path / "set", tmp_path / "out", Settings(size=5))
    assert "gives the floor" in given["summary"]
    assert scale_of(np.array(given["world_from_solve"])) > 10 * scale_of(np.array(report["world_from_solve"]))
