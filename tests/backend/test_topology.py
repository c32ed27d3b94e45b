"""Quads, holes, seams, edited meshes, and the files that keep quads."""

import numpy as np
import pytest
import trimesh
from pxr import Usd, UsdGeom, UsdValidation

import plenoprop
import synthetic
from plenoprop import Refusal, Settings
from plenoprop.asset.edits import EditedSurface
from plenoprop.asset.supplied import SuppliedMesh
from plenoprop.asset.texels import FullSurface
from plenoprop.mesh.decimation import decimate
from plenoprop.mesh.holes import hole_patches
from plenoprop.mesh.normals import vertex_normals
from plenoprop.mesh.polygons import Polygons, quads_and_triangles
from plenoprop.mesh.quad_remeshing import remesh_as_quads
from plenoprop.mesh.topology import component_labels
from plenoprop.mesh.unwrap import unwrap
from programs import TINY, reused


def as_trimesh(polygons):
    return trimesh.Trimesh(polygons.vertices, polygons.faces, process=False)


def distance_to_ring(points):
    return np.hypot(np.hypot(points[:, 0], points[:, 2] - 0.45) - 0.3, points[:, 1]) - 0.1


@pytest.fixture(scope="module")
def prop():
    return synthetic.mesh_of(synthetic.distance_to_prop, 0.012)


def test_quads_are_closed_within_the_budget_and_on_the_surface():
    quads, flowing = remesh_as_quads(*synthetic.mesh_of(distance_to_ring, 0.01), 3000)
    mesh = as_trimesh(quads)
    assert flowing
    assert 2700 <= len(quads.faces) <= 3000
    assert quads.quads >= 0.95 * (len(quads.faces) - quads.quads)
    assert (mesh.is_volume, mesh.euler_number) == (True, 0)
    assert np.abs(distance_to_ring(mesh.sample(2000))).mean() < 0.001
    corners, _ = quads_and_triangles(quads.faces, quads.quads)
    assert (np.bincount(corners.ravel()) == 4).mean() > 0.95

    _, faces, _ = unwrap(quads, 1024)
    halves = faces[: 2 * quads.quads].reshape(-1, 6)
    np.testing.assert_array_equal(halves[:, [0, 2]], halves[:, [5, 3]])  # no seam crosses a quad


def test_a_part_too_thin_for_the_grid_is_kept():
    def ball_with_aerial(points):
        aerial = np.maximum(np.hypot(*points[:, :2].T) - 0.012, np.abs(points[:, 2] - 0.6) - 0.35)
        return np.minimum(np.linalg.norm(points - [0, 0, 0.25], axis=1) - 0.25, aerial)

    quads, _ = remesh_as_quads(*synthetic.mesh_of(ball_with_aerial, 0.008), 900)
    assert as_trimesh(quads).is_volume
    assert quads.vertices[:, 2].max() > 0.9
    assert 2 * quads.quads == len(quads.faces) <= 900


def test_seams_have_no_teeth_and_lie_in_creases_and_underneath(prop):
    polygons = Polygons(*decimate(*prop, 5000))
    mesh = as_trimesh(polygons)
    _, faces, uvs = unwrap(polygons, 1024)
    charts = component_labels(faces, len(uvs))[faces[:, 0]]
    is_seam = np.not_equal(*charts[mesh.face_adjacency.T])
    teeth = np.bincount(mesh.face_adjacency[is_seam].ravel()) > 1
    assert teeth.sum() < 0.1 * is_seam.sum()
    ends = mesh.vertices[mesh.face_adjacency_edges[is_seam]]
    lengths = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)

    def share_hidden(points, weights):
        """Round the block's foot, or where the ball meets its top."""
        in_crease = (np.abs(points[:, 2] - 0.39) < 0.03) & (np.linalg.norm(points - synthetic.BALL, axis=1) < 0.33)
        return np.average(in_crease | (points[:, 2] < 0.03), weights=weights)

    assert share_hidden(ends.mean(1), lengths) > 1.5 * share_hidden(mesh.triangles_center, mesh.area_faces)


@pytest.mark.parametrize("seed", range(5))
def test_ragged_holes_are_closed(seed):
    ball = trimesh.creation.icosphere(4)
    random = np.random.default_rng(seed)
    bitten = np.linalg.norm(ball.triangles_center - ball.vertices[seed], axis=1) < random.uniform(0.3, 0.5, 5120)
    faces = np.array(ball.faces)[~bitten & (random.random(5120) > 0.01)]
    closed = trimesh.Trimesh(ball.vertices, np.vstack([faces, hole_patches(np.array(ball.vertices), faces)]))
    assert not hole_patches(closed.vertices, closed.faces).size
    assert closed.volume == pytest.approx(ball.volume, rel=0.02)


def test_a_long_flat_hole_is_filled_with_no_fold():
    angles = np.linspace(0, 2 * np.pi, 600, endpoint=False)
    rim = (1 + 0.4 * np.cos(5 * angles))[:, None] * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    vertices = np.vstack([rim, [0, 0, 1]])
    faces = np.column_stack([np.arange(600), np.roll(np.arange(600), -1), np.full(600, 600)])
    patches = hole_patches(vertices, faces)
    assert trimesh.Trimesh(vertices, np.vstack([faces, patches])).is_volume
    assert (trimesh.Trimesh(vertices, patches).face_normals[:, 2] < -0.99).all()


def test_a_supplied_mesh_is_welded_and_its_flipped_faces_are_turned(tmp_path):
    ball = trimesh.creation.icosphere(2)
    triangles = np.array(ball.triangles)
    triangles[::7] = triangles[::7, ::-1]
    trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles), process=False).export(tmp_path / "soup.stl")
    assert as_trimesh(SuppliedMesh.read(tmp_path / "soup.stl", is_edit=True).polygons).is_volume


def test_a_sculpted_part_keeps_the_scans_colour_and_has_its_own_shading(prop):
    vertices, faces = decimate(*prop, 8000)
    top = synthetic.HEIGHT
    flattened = vertices.copy()
    flattened[:, 2] = vertices[:, 2].clip(max=top - 0.04)
    source = EditedSurface(FullSurface(*prop, 0.012).sampler(), Polygons(flattened, faces), 0)
    samples = source.sample(flattened.astype("f"), vertex_normals(flattened, faces).astype("f"))
    moved = vertices[:, 2] > top - 0.02
    assert samples.normals[moved, 2].min() > 0.995
    assert np.abs(samples.heights[moved]).max() < 0.002
    assert np.abs(synthetic.distance_to_prop(samples.points[moved])).max() < 0.002


def test_quads_reach_obj_and_usdz_which_passes_usds_checks(tiny_set, tiny_copy):
    settings = Settings(**TINY | {"triangles": 2000}, topology="Quads", formats="obj,usdz", lods=1, size=0.3)
    report = plenoprop.reconstruct(tiny_set, tiny_copy, settings)
    assert "material" in reused(report)
    glb = trimesh.load_mesh(tiny_copy / "prop.glb")
    lines = (tiny_copy / "export/prop.obj").read_text().splitlines()
    corners = [len(line.split()) - 1 for line in lines if line.startswith("f ")]
    assert corners.count(4) == report["stages"]["asset"]["quads"] >= 0.95 * len(corners)
    assert trimesh.load_mesh(tiny_copy / "export/prop.obj").volume == pytest.approx(glb.volume)

    stage = Usd.Stage.Open(str(tiny_copy / "export/prop.usdz"))
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    assert [error.GetMessage() for error in UsdValidation.ValidationContext(validators).Validate(stage)] == []
    mesh = UsdGeom.Mesh(stage.GetPrimAtPath("/prop/mesh"))
    assert list(mesh.GetFaceVertexCountsAttr().Get()) == corners
    np.testing.assert_allclose(np.array(mesh.GetExtentAttr().Get()), glb.bounds, atol=1e-6)


def test_an_edit_has_the_size_that_is_asked_for(tiny_set, tiny_copy, tmp_path):
    prop = trimesh.load_mesh(tiny_copy / "prop.glb")
    prop.update_faces(prop.triangles_center[:, 1] < 0.6)
    prop.export(tmp_path / "edit.glb")
    settings = Settings(**TINY, edited=str(tmp_path / "edit.glb"), size=0.3, size_of="height")
    report = plenoprop.reconstruct(tiny_set, tiny_copy, settings)
    baked = trimesh.load_mesh(tiny_copy / "prop.glb")
    assert [*baked.bounds[:, 1], report["size"][2]] == pytest.approx([0, 0.3, 0.3], abs=1e-5)
    assert trimesh.Trimesh(baked.vertices, baked.faces).is_watertight


def test_an_edit_and_a_retopology_cannot_both_be_the_prop():
    with pytest.raises(Refusal, match="Give one of them"):
        Settings(edited="a.obj", retopology="b.obj")
