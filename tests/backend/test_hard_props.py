"""Props of which other tools lose a part in silence, from photos alone."""

import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh

import plenoprop
from benchmarks import studio
from plenoprop.geometry import fit_similarity, transform
from plenoprop.report.shapes import Shape
from programs import cameras_in

pytestmark = pytest.mark.long


def share_near(source, target, tolerance):
    """The share of one mesh's vertices that lie within `tolerance` of another."""
    points = source.vertices[::50]
    distances = np.linalg.norm(Shape(target.vertices, target.faces).nearest(points) - points, axis=1)
    return (distances < tolerance).mean()


def truth_from_output(capture, out):
    """The similarity that takes a job's cameras to the true ones."""
    frames = json.loads((capture / "truth" / "transforms.json").read_text())["frames"]
    true_poses = {frame["file_path"].rpartition("/")[2]: np.array(frame["transform_matrix"]) for frame in frames}
    cameras = cameras_in(out)
    positions = np.array([camera.position for camera in cameras.values()])
    true_positions = np.array([true_poses[name][:3, 3] for name in cameras])
    return fit_similarity(positions, true_positions)


@pytest.fixture
def scan(tmp_path, monkeypatch):
    """Gives the report, the surface, and its precision and recall at 3% of the true prop's size."""

    def run(name):
        monkeypatch.setitem(studio.SCENES, name, replace(studio.SCENES[name], width=768))
        capture = studio.shoot(name, tmp_path)
        out = tmp_path / "out"
        report = plenoprop.reconstruct(capture / "images", out, plenoprop.Settings(quality="draft"))
        mesh = trimesh.load_mesh(out / "surface.ply")
        mesh.vertices = transform(truth_from_output(capture, out), mesh.vertices)
        assert mesh.is_watertight
        true_mesh = trimesh.load_mesh(capture / "truth" / "prop.ply")
        tolerance = 0.03 * true_mesh.scale
        precision = share_near(mesh, true_mesh, tolerance)
        recall = share_near(true_mesh, mesh, tolerance)
        return report, mesh, precision, recall

    return run


@pytest.mark.parametrize("name", ["thin", "leafy", "group", "plain", "flipped"])
def test_nothing_of_it_is_lost_or_hollowed(scan, name):
    _, _, precision, recall = scan(name)
    assert precision > 0.98
    assert recall > 0.98


def test_hard_low_sun_is_named_and_its_glare_stays_off_the_prop(scan):
    report, mesh, precision, _ = scan("sun")
    assert mesh.body_count == 1
    assert precision > 0.9
    assert any("low sun" in advice for advice in report["advice"])


def test_a_black_mirror_comes_out_in_one_piece_and_is_doubted(scan):
    report, mesh, _, _ = scan("glossy")
    assert mesh.body_count == 1
    assert any("disagree" in caution for caution in report["cautions"])
