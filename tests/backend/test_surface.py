"""The surface's parts against shapes that are known, and the choices that override the search for the prop."""

import json

import numpy as np
import pytest
import torch
import trimesh
from scipy import ndimage

import plenoprop
import synthetic
from plenoprop import MeshSettings, Refusal, Settings
from plenoprop.mesh.ray_casting import RayCaster
from plenoprop.progress import Meter
from plenoprop.surface import sdf_training
from plenoprop.surface.closure import guess_unseen
from plenoprop.surface.fusion import FAR, fuse, with_thin_parts
from plenoprop.surface.graph_cut import SurfaceGraph, part
from plenoprop.surface.isosurface import extract_isosurface, worth_keeping
from plenoprop.surface.narrow_band import make_band
from plenoprop.surface.pits import without_pits
from plenoprop.surface.silhouettes import Silhouettes
from plenoprop.surface.volume import Lattice, Volume
from plenoprop.views import make_views, packed
from plenoprop_kernels import reference
from plenoprop_kernels.maths.sdf import eikonal_term, sdf_step
from plenoprop_kernels.sparse import make_optimiser_state
from plenoprop_kernels.tables import SdfRegulariser, Shape, f32

LATTICE = Lattice(np.array([-0.47, -0.47, -0.06]), 0.015, (64, 64, 72))


def from_point(lattice, centre):
    return np.sqrt(sum((axis - np.float32(at)) ** 2 for axis, at in zip(lattice.axes(), centre, strict=True)))


def test_blocks_follow_the_surface_and_mesh_without_seams():
    lattice = Lattice.filling(np.full(3, -1.0), np.full(3, 1.0), 0.01, 8)
    volume = Volume.build(lattice, lambda first, last: (from_point(lattice.part(first, last), (0, 0, 0)) - 0.9) / 0.02)
    mesh = trimesh.Trimesh(*extract_isosurface(volume), process=False)
    assert volume.blocks.size < 0.3 * np.prod(lattice.shape)
    assert (mesh.is_watertight, mesh.euler_number) == (True, 2)
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * 0.9**3, rel=1e-3)


def test_crumbs_hollows_and_unseen_shells_are_dropped():
    ball, hollow = trimesh.creation.icosphere(2), trimesh.creation.icosphere(2, 0.8)
    hollow.invert()
    others = [
        trimesh.creation.icosphere(2, radius).apply_translation([x, 0, 0])
        for radius, x in ((0.5, 3), (0.5, 0), (0.05, 5))
    ]
    mesh, count = trimesh.util.concatenate([ball, hollow, *others]), len(ball.vertices)
    kept = worth_keeping(mesh.vertices, mesh.faces, np.repeat([1, 1, 1, 0, 1], count), np.zeros(5 * count))
    assert kept.reshape(5, -1).all(1).tolist() == [True, False, True, False, False]


def test_an_unseen_back_is_closed_and_does_not_run_on():
    radius, (x, y, z) = from_point(LATTICE, (0, 0, 0.45)), LATTICE.axes()
    shadow = (radius < 0.17) | ((x < 0) & (np.hypot(y, z - 0.45) < 0.2))
    solid = guess_unseen(radius - 0.2, shadow, np.zeros(LATTICE.shape, bool))[:, 31, 34] < 0
    assert solid[np.abs(x.ravel() - 0.08) < 0.08].all()
    assert not solid[x.ravel() < -0.25].any()


def test_colour_parts_a_prop_from_a_cloth_that_it_lies_on():
    cells = np.argwhere(np.ones((40, 40, 1)))
    patch, middle = (np.abs(cells[:, :2] - [17, 22]) < [12, 6]).all(1), np.linalg.norm(cells[:, :2] - 20, axis=1)
    colours = np.where(patch[:, None], [0.4, 0.6, 0.8], [0.55, 0.5, 0.5]) + np.random.default_rng(0).normal(
        0, 0.01, (1600, 3)
    )
    assert (
        part(SurfaceGraph((40, 40, 1), cells, colours, np.tile([0, 0, 1.0], (1600, 1))), 2 - middle / 5) == patch
    ).all()


def test_the_priors_push_as_the_reference_does(device):
    noise = torch.randn(LATTICE.shape, generator=torch.Generator().manual_seed(0)) * 0.1
    band = make_band(
        device,
        LATTICE,
        ((0.3 - torch.from_numpy(from_point(LATTICE, (0, 0, 0.45)))) / 0.005 + noise).to(device.torch),
        3,
    )
    regulariser, shape = (
        SdfRegulariser(*map(f32, (3, 2.2, 20, 0.1, 0, 0.7, 1.3, 1))),
        device.zeros(len(band.row_cells), Shape.COLUMNS),
    )
    for item in (eikonal_term, sdf_step):
        device.each(
            item, len(band.row_cells) - 1, band.grid, make_optimiser_state(device, band.row_cells), regulariser, shape
        )
    wanted = reference.shape_push(band.grid, regulariser).flatten()[band.row_cells[1:]]
    assert wanted.abs().mean() > 0.01
    torch.testing.assert_close(shape[1:, Shape.MEAN] * 10, wanted, atol=2e-4, rtol=1e-3)


@pytest.fixture(scope="module")
def plain(device):
    """The synthetic prop in one flat colour, so that its outlines are all that there is to go by."""
    cameras, pictures = synthetic.ring(32, synthetic.LENS.resized(192, 144)), []
    for camera in cameras:
        pictures.append(np.dstack([np.full((144, 192, 3), 180), 255 * synthetic.trace(camera)[1]]).astype(np.uint8))
    views, nothing = make_views(device, cameras, map(packed, pictures), torch.int32), np.zeros((0, 3))
    blind = views._replace(pixels=torch.full_like(views.pixels, FAR, dtype=torch.float32))
    true = synthetic.distance_to_prop(LATTICE.points(np.ones(LATTICE.shape, bool))).reshape(LATTICE.shape)
    return Silhouettes(device, cameras, views, device.zeros(32 * 12 * 9) + 1, nothing, 0.03, blind), true


def in_cells(distances, device):
    return torch.from_numpy(distances / LATTICE.cell).float().clamp(-3, 3).to(device.torch)


def test_refining_lifts_a_dent_out_of_plain_paint(plain, device):
    (photos, true), at = plain, synthetic.BALL + np.array([0.4, 0, 0.05])
    dented, there = (
        np.maximum(true, 0.17 - from_point(LATTICE, at)),
        (np.abs(true) < 0.008) & (from_point(LATTICE, at) < 0.15),
    )
    refined = (
        sdf_training.refine(in_cells(dented, device), LATTICE, photos, sdf_training.PLANS["draft"], Meter())
        .cpu()
        .numpy()
    )
    assert (dented - true)[there].mean() > 2 * LATTICE.cell
    assert np.abs(refined - true / LATTICE.cell)[there].mean() < 0.6


def test_a_pit_is_filled_unless_sparse_points_line_it(plain, device):
    (photos, true), (x, y, z) = plain, LATTICE.axes()
    shaft = np.maximum(np.hypot(x - 0.05, y) - 0.07, 0.6 - z)
    drilled, inner = in_cells(np.maximum(true, -shaft), device), (35, 31, 55)
    outside = Silhouettes(**vars(photos) | {"points": LATTICE.points((np.abs(true) < 0.004) & (shaft > 0.05))})
    assert drilled[inner] > 0 > without_pits(drilled, LATTICE, outside)[inner]
    lined = Silhouettes(**vars(photos) | {"points": LATTICE.points(np.abs(drilled.cpu().numpy()) < 0.3)})
    assert without_pits(drilled, LATTICE, lined)[inner] > 0


def test_a_wire_that_fusing_loses_is_kept_and_a_ball_is_not_fattened(device):
    wire, ball = (
        trimesh.creation.cylinder(0.011, segment=[[-0.3, 0, 0.1], [-0.2, 0, 0.8]]),
        trimesh.creation.icosphere(3, 0.2),
    )
    both, cameras = wire + ball.apply_translation([0.15, 0, 0.45]), synthetic.ring(32, synthetic.LENS.resized(160, 120))
    pictures = []
    for hits in map(RayCaster(both.vertices, both.faces).look, cameras):
        pictures.append(torch.full((len(hits.hit),), FAR))
        pictures[-1][hits.hit] = torch.from_numpy(hits.distances).float()
    depths = make_views(device, cameras, pictures, torch.float32)
    votes = fuse(device, depths, LATTICE.points(np.ones(LATTICE.shape, bool)), 3 * LATTICE.cell)
    fused = ndimage.gaussian_filter(votes.distances().reshape(LATTICE.shape), 0.9)
    kept = with_thin_parts(fused, votes.agreement.reshape(LATTICE.shape))
    assert not (fused[:24] < 0).any()
    assert (kept[:24, :, 13:55] < 0).any((0, 1)).all()
    assert (kept[24:] < 0).sum() == pytest.approx((fused[24:] < 0).sum(), rel=0.02)


def test_a_region_overrides_the_choice_and_only_meshes_again(job, job_copy, photos):
    settings = Settings(**job.settings, region="-0.45,-0.45,0.55, 0.45,0.45,1.05")
    report = plenoprop.reconstruct(photos.folder, job_copy, settings)
    assert [name for name, facts in report["stages"].items() if not facts["reused"]] == ["surface", "asset"]
    mesh = trimesh.load_mesh(job_copy / "surface.ply")
    assert mesh.is_watertight
    assert mesh.extents[2] / mesh.extents[:2].mean() == pytest.approx(0.45 * synthetic.HEIGHT / 0.6, abs=0.04)
    assert all(facts["reused"] for facts in plenoprop.reconstruct(photos.folder, job_copy, settings)["stages"].values())


def test_keeping_all_keeps_the_ground(job, job_copy, photos):
    plenoprop.reconstruct(
        photos.folder, job_copy, Settings(**job.settings, region="-0.5,-0.5,-0.08,0.5,0.5,0.25", keep="all")
    )
    mesh = trimesh.load_mesh(job_copy / "surface.ply")
    assert mesh.is_watertight
    assert mesh.extents == pytest.approx([1, 1, 0.33], abs=0.03)


def test_an_empty_region_is_refused_and_the_earlier_result_stays(job, job_copy, photos):
    with pytest.raises(Refusal, match=r"region is empty.*keep to all"):
        plenoprop.reconstruct(photos.folder, job_copy, Settings(**job.settings, region="0.42,-0.05,0.55,0.5,0.05,0.7"))
    for name in json.loads((job.out / "report.json").read_text())["files"]:
        assert (job_copy / name).read_bytes() == (job.out / name).read_bytes()
    assert "region is empty" in (job_copy / "refusal.html").read_text("utf-8")


def test_a_capture_of_bare_ground_names_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setattr(synthetic, "reach_prop", lambda eye, rays: np.full(len(rays), np.inf))
    cameras = [
        camera.moved(np.eye(4) - 0.45 * np.eye(4, k=1) * [0, 0, 0, 1])
        for camera in synthetic.ring(20, synthetic.LENS.resized(160, 120))
    ]
    synthetic.write_nsvf(tmp_path / "ground", cameras)
    with pytest.raises(Refusal, match=r"No one prop.*keep to all"):
        plenoprop.reconstruct(tmp_path / "ground", tmp_path / "out", Settings(quality="draft", seconds=4))


def test_the_dense_cloud_has_the_props_colours_and_the_underside_counts_as_guessed(tiny_job):
    report, cloud = json.loads((tiny_job / "report.json").read_text()), trimesh.load(tiny_job / "dense.ply")
    points = trimesh.transform_points(cloud.vertices, np.linalg.inv(report["world_from_solve"]))
    assert np.abs(cloud.colors[:, :3] / 255 - synthetic.paint(points) * [1.1, 0.8, 0.6]).mean() < 0.09
    assert 0.05 < report["stages"]["surface"]["guessed_share"] < 0.3


def test_an_svox2_checkpoint_is_meshed_and_coloured_with_no_photos(tmp_path):
    radius = np.linalg.norm((np.indices((48,) * 3).T + 0.5) / 24 - 1 - [0, 0.2, 0], axis=3).T
    links = np.where(radius < 0.6, np.cumsum(radius < 0.6).reshape(radius.shape) - 1, -1).astype(np.int32)
    harmonics = np.zeros((links.max() + 1, 27), np.float32)
    harmonics[:, [0, 9, 18]] = (np.array([0.8, 0.3, 0.1]) - 0.5) / 0.28209479
    np.savez(
        tmp_path / "ckpt.npz", links=links, density_data=(0.5 - radius[radius < 0.6, None]) * 2e4, sh_data=harmonics
    )
    mesh = trimesh.load_mesh(
        plenoprop.mesh_field(tmp_path / "ckpt.npz", tmp_path / "a.ply", MeshSettings(600, scene_scale=0.5))
    )
    assert (len(mesh.faces), mesh.is_watertight) == (600, True)
    assert np.linalg.norm(mesh.vertices - [0, 0.4, 0], axis=1) == pytest.approx(1, abs=0.08)
    assert np.median(mesh.visual.vertex_colors[:, :3], 0) / 255 == pytest.approx([0.8, 0.3, 0.1], abs=0.02)


def test_a_job_is_meshed_without_its_photos(tiny_job, tmp_path):
    mesh = trimesh.load_mesh(plenoprop.mesh_field(tiny_job, tmp_path / "a.ply"))
    np.testing.assert_allclose(mesh.bounds, trimesh.load_mesh(tiny_job / "surface.ply").bounds, atol=0.06)
