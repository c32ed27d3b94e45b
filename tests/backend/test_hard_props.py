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

pytestmark = pytest.mark.slow


@pytest.fixture
def scan(tmp_path, monkeypatch):
    """Gives the report, the surface, and the shares of it and of the true one that lie within 3% of the other."""

    def run(name):
        monkeypatch.setitem(studio.SCENES, name, replace(studio.SCENES[name], width=768))
        capture, out = studio.shoot(name, tmp_path), tmp_path / "out"
        report = plenoprop.reconstruct(capture / "images", out, plenoprop.Settings(quality="draft"))
        frames, found = json.loads((capture / "truth" / "transforms.json").read_text())["frames"], cameras_in(out)
        true = {frame["file_path"].rpartition("/")[2]: np.array(frame["transform_matrix"])[:3, 3] for frame in frames}
        fit = fit_similarity(np.array([own.position for own in found.values()]), np.array([true[own] for own in found]))
        mesh, prop = trimesh.load_mesh(out / "surface.ply"), trimesh.load_mesh(capture / "truth" / "prop.ply")
        mesh.vertices = transform(fit, mesh.vertices)

        def near(source, target):
            points = source.vertices[::50]
            misses = np.linalg.norm(Shape(target.vertices, target.faces).nearest(points) - points, axis=1)
            return (misses < 0.03 * prop.scale).mean()

        assert mesh.is_watertight
        return report, mesh, near(mesh, prop), near(prop, mesh)

    return run


@pytest.mark.parametrize("name", ["thin", "leafy", "group", "plain"])
def test_nothing_of_it_is_lost_or_hollowed(scan, name):
    _, _, true, whole = scan(name)
    assert min(true, whole) > 0.98


def test_hard_low_sun_is_named_and_its_glare_stays_off_the_prop(scan):
    report, mesh, true, _ = scan("sun")
    assert (mesh.body_count, true > 0.9) == (1, True)
    assert any("low sun" in advice for advice in report["advice"])


def test_a_black_mirror_comes_out_in_one_piece_and_is_doubted(scan):
    report, mesh, _, _ = scan("glossy")
    assert mesh.body_count == 1
    assert any("disagree" in caution for caution in report["cautions"])
