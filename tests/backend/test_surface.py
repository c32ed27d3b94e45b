"""The surface's parts against shapes that are known, and the choices that override the search for the prop."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy import ndimage

import plenoprop
import synthetic
from plenoprop import MeshSettings, Refusal, Settings
from plenoprop.lattice import Lattice
from plenoprop.mesh.ray_casting import RayCaster
from plenoprop.progress import Meter
from plenoprop.surface import sdf_training
from plenoprop.surface.closure import inpaint_unseen
from plenoprop.surface.fusion import FAR, fuse, with_thin_parts
from plenoprop.surface.isosurface import extract_isosurface, faces_to_keep
from plenoprop.surface.narrow_band import make_band
from plenoprop.surface.pits import fill_pits, tunnels
from plenoprop.surface.silhouettes import Silhouettes
from plenoprop.surface.volume import Volume
from plenoprop.views import make_views, packed
from plenoprop_kernels import reference
from plenoprop_kernels.maths.sdf import eikonal_term, sdf_step
from plenoprop_kernels.sparse import make_optimiser_state
from plenoprop_kernels.tables import SdfRegulariser, SdfState, f32

LATTICE = Lattice(np.array([-0.47, -0.47, -0.06]), 0.015, (64, 64, 72))


def distance_from(lattice, centre):
    return np.sqrt(sum((axis - np.float32(at)) ** 2 for axis, at in zip(lattice.axes(), centre, strict=True)))


def test_blocks_follow_the_surface_and_mesh_without_seams():
    lattice = Lattice.filling(np.full(3, -1.0), np.full(3, 1.0), 0.01, 8)

    def sphere_tsdf(first, last):
        return (distance_from(lattice.part(first, last), (0, 0, 0)) - 0.9) / 0.02

    volume = Volume.build(lattice, sphere_tsdf)
    mesh = trimesh.Trimesh(*extract_isosurface(volume), process=False)
    assert volume.blocks.size < 0.3 * np.prod(lattice.shape)
    assert mesh.is_watertight
    assert mesh.euler_number == 2
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * 0.9**3, rel=1e-3)


def test_floaters_cavities_and_unseen_shells_are_dropped():
    ball = trimesh.creation.icosphere(2)
    cavity = trimesh.creation.icosphere(2, 0.8)
    cavity.invert()
    neighbour = trimesh.creation.icosphere(2, 0.5).apply_translation([3, 0, 0])
    inner_shell = trimesh.creation.icosphere(2, 0.5)
    floater = trimesh.creation.icosphere(2, 0.05).apply_translation([5, 0, 0])
    mesh = trimesh.util.concatenate([ball, cavity, neighbour, inner_shell, floater])
    seen = np.repeat([1, 1, 1, 0, 1], len(ball.vertices))
    resting = np.zeros(len(seen))
    kept = faces_to_keep(mesh.vertices, mesh.faces, seen, resting)
    assert kept.reshape(5, -1).all(1).tolist() == [True, False, True, False, False]


def test_an_unseen_back_is_closed_and_does_not_run_on():
    radius = distance_from(LATTICE, (0, 0, 0.45))
    x, y, z = LATTICE.axes()
    unseen = (radius < 0.17) | ((x < 0) & (np.hypot(y, z - 0.45) < 0.2))
    solid = inpaint_unseen(radius - 0.2, unseen, np.zeros(LATTICE.shape, bool))[:, 31, 34] < 0
    assert solid[np.abs(x.ravel() - 0.08) < 0.08].all()
    assert not solid[x.ravel() < -0.25].any()


def test_the_regularisers_gradient_matches_the_reference(device):
    noise = torch.randn(LATTICE.shape, generator=torch.Generator().manual_seed(0)) * 0.1
    raw_density = (0.3 - torch.from_numpy(distance_from(LATTICE, (0, 0, 0.45)))) / 0.005 + noise
    band = make_band(device, LATTICE, raw_density.to(device.torch), 3)
    regulariser = SdfRegulariser(*map(f32, (3, 2.2, 20, 0.1, 0, 0.7, 1.3, 1)))
    sdf_state = device.zeros(len(band.row_cells), SdfState.COLUMNS)
    for kernel in (eikonal_term, sdf_step):
        optimiser = make_optimiser_state(device, band.row_cells)
        device.each(kernel, len(band.row_cells) - 1, band.grid, optimiser, regulariser, sdf_state)
    expected = reference.sdf_regulariser_gradient(band.grid, regulariser).flatten()[band.row_cells[1:]]
    assert expected.abs().mean() > 0.01
    gradient = sdf_state[1:, SdfState.MEAN] * 10  # after one step, Adam's mean is a tenth of it
    torch.testing.assert_close(gradient, expected, atol=2e-4, rtol=1e-3)


@pytest.fixture(scope="module")
def silhouettes(device):
    """The synthetic prop in one flat colour, so that its silhouettes are all that there is to go by."""
    cameras = synthetic.ring(32, synthetic.LENS.resized(192, 144))
    grey = np.full((144, 192, 3), 180)
    pictures = [np.dstack([grey, 255 * synthetic.trace(camera)[1]]).astype(np.uint8) for camera in cameras]
    views = make_views(device, cameras, map(packed, pictures), torch.int32)
    importance = device.zeros(32 * 12 * 9) + 1
    no_points = np.zeros((0, 3))
    empty_depths = views._replace(pixels=torch.full_like(views.pixels, FAR, dtype=torch.float32))
    return Silhouettes(device, cameras, views, importance, no_points, 0.03, empty_depths)


@pytest.fixture(scope="module")
def true_sdf():
    return synthetic.distance_to_prop(LATTICE.points(np.ones(LATTICE.shape, bool))).reshape(LATTICE.shape)


def in_cells(distances, device):
    return torch.from_numpy(distances / LATTICE.cell).float().clamp(-3, 3).to(device.torch)


def test_refining_lifts_a_dent_out_of_plain_paint(silhouettes, true_sdf, device):
    from_dent = distance_from(LATTICE, synthetic.BALL + np.array([0.4, 0, 0.05]))
    dented = np.maximum(true_sdf, 0.17 - from_dent)
    over_dent = (np.abs(true_sdf) < 0.008) & (from_dent < 0.15)
    levels = sdf_training.SCHEDULES["draft"]
    refined = sdf_training.refine(in_cells(dented, device), LATTICE, silhouettes, levels, Meter()).cpu().numpy()
    assert (dented - true_sdf)[over_dent].mean() > 2 * LATTICE.cell
    assert np.abs(refined - true_sdf / LATTICE.cell)[over_dent].mean() < 0.6


def test_a_pit_is_filled_unless_sparse_points_line_it(silhouettes, true_sdf, device):
    x, y, z = LATTICE.axes()
    shaft = np.maximum(np.hypot(x - 0.05, y) - 0.07, 0.6 - z)
    drilled = in_cells(np.maximum(true_sdf, -shaft), device)
    in_shaft = 35, 31, 55
    unlined = replace(silhouettes, points=LATTICE.points((np.abs(true_sdf) < 0.004) & (shaft > 0.05)))
    assert drilled[in_shaft] > 0 > fill_pits(drilled, LATTICE, unlined)[in_shaft]
    lined = replace(silhouettes, points=LATTICE.points(np.abs(drilled.cpu().numpy()) < 0.3))
    assert fill_pits(drilled, LATTICE, lined)[in_shaft] > 0


def test_a_wire_that_fusing_loses_is_kept_and_a_ball_is_not_fattened(device):
    wire = trimesh.creation.cylinder(0.011, segment=[[-0.3, 0, 0.1], [-0.2, 0, 0.8]])
    ball = trimesh.creation.icosphere(3, 0.2).apply_translation([0.15, 0, 0.45])
    both = wire + ball
    cameras = synthetic.ring(32, synthetic.LENS.resized(160, 120))
    depth_maps = []
    for hits in map(RayCaster(both.vertices, both.faces).cast_from_camera, cameras):
        depth_map = torch.full((len(hits.hit),), FAR)
        depth_map[hits.hit] = torch.from_numpy(hits.distances).float()
        depth_maps.append(depth_map)
    depths = make_views(device, cameras, depth_maps, torch.float32)
    votes = fuse(device, depths, LATTICE.points(np.ones(LATTICE.shape, bool)), 3 * LATTICE.cell)
    fused = ndimage.gaussian_filter(votes.distances().reshape(LATTICE.shape), 0.9)
    kept = with_thin_parts(fused, votes.agreement.reshape(LATTICE.shape))
    assert not (fused[:24] < 0).any()
    assert (kept[:24, :, 13:55] < 0).any((0, 1)).all()
    assert (kept[24:] < 0).sum() == pytest.approx((fused[24:] < 0).sum(), rel=0.02)


@pytest.mark.long
def test_a_region_overrides_the_choice_and_only_meshes_again(job, job_copy, photos):
    settings = Settings(**job.settings, region="-0.45,-0.45,0.55, 0.45,0.45,1.05")
    report = plenoprop.reconstruct(photos.folder, job_copy, settings)
    assert [name for name, facts in report["stages"].items() if not facts["reused"]] == [
        "surface",
        "detail",
        "material",
        "asset",
    ]
    mesh = trimesh.load_mesh(job_copy / "surface.ply")
    assert mesh.is_watertight
    assert mesh.extents[2] / mesh.extents[:2].mean() == pytest.approx(0.45 * synthetic.HEIGHT / 0.6, abs=0.04)
    assert all(facts["reused"] for facts in plenoprop.reconstruct(photos.folder, job_copy, settings)["stages"].values())


@pytest.mark.long
def test_keeping_all_keeps_the_ground(job, job_copy, photos):
    settings = Settings(**job.settings, region="-0.5,-0.5,-0.08,0.5,0.5,0.25", keep="all")
    plenoprop.reconstruct(photos.folder, job_copy, settings)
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
    monkeypatch.setattr(synthetic, "intersect_prop", lambda eye, rays: np.full(len(rays), np.inf))
    lowering = np.eye(4)
    lowering[2, 3] = -0.45
    cameras = [camera.moved(lowering) for camera in synthetic.ring(20, synthetic.LENS.resized(160, 120))]
    synthetic.write_nsvf(tmp_path / "ground", cameras)
    with pytest.raises(Refusal, match=r"No one prop.*keep to all"):
        plenoprop.reconstruct(tmp_path / "ground", tmp_path / "out", Settings(quality="draft", seconds=4))


def test_the_dense_cloud_has_the_props_colours_and_the_underside_counts_as_guessed(tiny_job):
    report = json.loads((tiny_job / "report.json").read_text())
    cloud = trimesh.load(tiny_job / "dense.ply")
    points = trimesh.transform_points(cloud.vertices, np.linalg.inv(report["world_from_solve"]))
    assert np.abs(cloud.colors[:, :3] / 255 - synthetic.paint(points) * [1.1, 0.8, 0.6]).mean() < 0.09
    assert 0.05 < report["stages"]["surface"]["guessed_share"] < 0.3


def test_an_svox2_checkpoint_is_meshed_and_coloured_with_no_photos(tmp_path):
    radius = np.linalg.norm((np.indices((48,) * 3).T + 0.5) / 24 - 1 - [0, 0.2, 0], axis=3).T
    occupied = radius < 0.6
    links = np.where(occupied, np.cumsum(occupied).reshape(radius.shape) - 1, -1).astype(np.int32)
    density = (0.5 - radius[occupied, None]) * 2e4
    harmonics = np.zeros((links.max() + 1, 27), np.float32)
    harmonics[:, [0, 9, 18]] = (np.array([0.8, 0.3, 0.1]) - 0.5) / 0.28209479
    np.savez(tmp_path / "ckpt.npz", links=links, density_data=density, sh_data=harmonics)
    settings = MeshSettings(600, scene_scale=0.5)
    mesh = trimesh.load_mesh(plenoprop.mesh_field(tmp_path / "ckpt.npz", tmp_path / "a.ply", settings))
    assert len(mesh.faces) == 600
    assert mesh.is_watertight
    assert np.linalg.norm(mesh.vertices - [0, 0.4, 0], axis=1) == pytest.approx(1, abs=0.08)
    assert np.median(mesh.visual.vertex_colors[:, :3], 0) / 255 == pytest.approx([0.8, 0.3, 0.1], abs=0.02)


def test_a_job_is_meshed_without_its_photos(tiny_job, tmp_path):
    mesh = trimesh.load_mesh(plenoprop.mesh_field(tiny_job, tmp_path / "a.ply"))
    np.testing.assert_allclose(mesh.bounds, trimesh.load_mesh(tiny_job / "surface.ply").bounds, atol=0.06)


def test_a_hollow_is_a_tunnel_only_if_rays_through_it_come_near_all_of_it():
    tunnel, pit, cavern, crossed = np.zeros((4, 20, 40, 12), bool)
    tunnel[:, 1:6, 3:8] = True
    pit[:3, 7:9, 3:8] = True
    cavern[:, 15:38, 3:8] = True
    crossed[:, [3, 16], 5] = True
    np.testing.assert_array_equal(tunnels(tunnel | pit | cavern, crossed, 8), tunnel)
