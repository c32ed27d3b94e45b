"""Budgets, UVs, maps and files."""

import json
import shutil
import subprocess
from typing import NamedTuple

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial import ConvexHull

import plenoprop
import synthetic
from plenoprop import Refusal, Settings
from plenoprop.asset.building import Asset, Scan, build_asset
from plenoprop.asset.low_poly import AssetOptions
from plenoprop.asset.viewing import Viewer, check_against_photos
from plenoprop.capture.model import Shot
from plenoprop.capture.photos import inspect
from plenoprop.geometry import GLTF_FROM_WORLD, unit
from plenoprop.material.model import Material
from plenoprop.mesh.collision import collision_hull
from plenoprop.mesh.decimation import decimate, levels_of_detail
from plenoprop.mesh.polygons import Polygons
from plenoprop.mesh.ray_casting import RayCaster
from plenoprop.mesh.topology import component_labels
from plenoprop.mesh.unwrap import unwrap
from plenoprop.mesh.uv_mesh import uv_areas
from plenoprop.pictures import psnr
from plenoprop.progress import Meter
from plenoprop.protocol.errors import JobError
from programs import ROOT, TINY, cameras_in
from synthetic import mesh_of


@pytest.fixture(scope="module")
def knobbly():
    """Full of thin parts and openings."""

    def sdf(points):
        holes = 0.2 * (0.5 - synthetic.paint(points / 2)[:, 0])
        return np.maximum(holes, synthetic.distance_to_prop(points))

    return mesh_of(sdf, 0.012)


@pytest.mark.parametrize("budget", [3001, 12_000])
def test_the_budget_is_met_and_the_mesh_stays_manifold(knobbly, budget):
    full = trimesh.Trimesh(*knobbly)
    decimated = trimesh.Trimesh(*decimate(*knobbly, budget))
    assert 0.98 * budget <= len(decimated.faces) <= budget
    assert decimated.is_watertight
    assert decimated.euler_number == full.euler_number
    assert decimated.volume == pytest.approx(full.volume, rel=0.05)


def test_an_impossible_budget_says_what_is_needed(knobbly):
    with pytest.raises(Refusal, match=r"100 triangles is impossible.* need \d"):
        decimate(*knobbly, 100)


@pytest.mark.parametrize("shape", ["prop", "knobbly"])
def test_uvs_are_even_apart_and_never_mirrored(knobbly, shape):
    full = knobbly if shape == "knobbly" else mesh_of(synthetic.distance_to_prop, 0.015)
    vertices, faces = decimate(*full, 5000)
    source_vertices, uv_faces, uvs = unwrap(Polygons(vertices, faces), 2048)
    areas = uv_areas(uvs, uv_faces)
    charts = component_labels(uv_faces, len(uvs))[uv_faces[:, 0]]
    density = np.sqrt(areas / trimesh.Trimesh(vertices[source_vertices], uv_faces, process=False).area_faces)
    assert (areas > 0).all()
    assert 0 < uvs.min() < uvs.max() < 1
    assert np.quantile(density, [0.05, 0.95]) / np.median(density) == pytest.approx(1, abs=0.25)
    if shape == "prop":
        assert charts.max() < 25
        assert areas.sum() >= 0.7
    chart_map = np.zeros((2048, 2048), np.float32)
    for corners, chart in zip(uvs[uv_faces], charts, strict=True):
        cv2.fillConvexPoly(chart_map, (corners * 2048 * 16).astype(np.int32), int(chart) + 1, shift=4)
    assert np.count_nonzero(chart_map) > areas.sum() * 2048**2  # or some lie on others
    assert (cv2.dilate(chart_map, np.ones((5, 5))) == chart_map)[chart_map > 0].all()


def test_levels_of_detail_keep_their_place_in_the_texture():
    vertices, faces = decimate(*mesh_of(synthetic.distance_to_prop, 0.015), 6000)
    source_vertices, uv_faces, uvs = unwrap(Polygons(vertices, faces), 1024)
    vertices = vertices[source_vertices]
    levels = levels_of_detail(vertices, uv_faces, uvs, 2)
    assert [len(level) for level in levels] == [3000, 1500]
    coarsest = levels[-1]
    assert trimesh.Trimesh(vertices, coarsest).is_watertight
    uv_caster = RayCaster(np.pad(uvs, ((0, 0), (0, 1))), uv_faces)
    above_centres = np.pad(uvs[coarsest].mean(1), ((0, 0), (0, 1)), constant_values=1)
    hits = uv_caster.cast(above_centres, np.array([0, 0, -1]))
    assert hits.hit.mean() > 0.95
    drift = np.linalg.norm(hits.interpolate(vertices) - vertices[coarsest].mean(1)[hits.hit], axis=1)
    assert np.quantile(drift, 0.99) < 0.02


def test_the_collision_mesh_is_convex_light_and_holds_the_prop(knobbly):
    hull = collision_hull(knobbly[0])
    assert len(hull.faces) <= 255
    assert hull.volume == pytest.approx(ConvexHull(hull.vertices).volume)
    assert 1 <= hull.volume / ConvexHull(knobbly[0]).volume < 1.1
    assert ConvexHull(np.vstack([hull.vertices, knobbly[0]])).volume == pytest.approx(hull.volume, rel=1e-4)


class Baked(NamedTuple):
    asset: Asset
    shots: list[Shot]


@pytest.fixture(scope="module")
def baked(device, tmp_path_factory):
    """From the true surface, and photos that each have a different exposure and a highlight in the middle."""
    folder = tmp_path_factory.mktemp("glossy")
    y, x = np.indices((300, 400))
    highlight = 0.5 * np.exp(-((y - 110) ** 2 + (x - 200) ** 2) / 14**2)[..., None]
    shots = []
    for number, camera in enumerate(synthetic.ring(24)):
        gain = 0.8 + 0.1 * (number % 4)
        synthetic.save(folder / f"{number}.png", synthetic.trace(camera)[0] * gain + highlight)
        shots.append(Shot(inspect(str(number), folder / f"{number}.png"), camera, [gain] * 3))
    vertices, faces = mesh_of(synthetic.distance_to_prop, 0.008)
    scan = Scan(vertices, faces, 0.008, np.eye(4))
    asset, _ = build_asset(device, scan, Material.none(), shots, AssetOptions(400, 512), Meter())
    return Baked(asset, shots)


def sample_map(asset, texture):
    """Points of the mesh, a map's values there, and the mesh's normals and tangents."""
    hits = RayCaster(asset.vertices, asset.faces).cast_from_camera(synthetic.ring(7)[1])
    u, v = (hits.interpolate(asset.uvs) * 512).astype(int).T
    return (
        hits.interpolate(asset.vertices),
        texture[511 - v, u] / 255,
        hits.interpolate(asset.normals),
        hits.interpolate(asset.tangents),
    )


def test_highlights_and_exposure_stay_out_of_the_base_colour(baked):
    asset = baked.asset
    camera = synthetic.ring(7)[1]
    render = Viewer(asset, asset.base_colour).render(camera)
    truth, covered = synthetic.trace(camera)
    in_both = covered[render.covered]
    rendered = render.textured[in_both]
    expected = truth[render.covered][in_both]
    assert psnr(rendered, expected) > 28
    assert np.quantile((rendered - expected).mean(1), 0.98) < 0.09
    assert asset.base_colour.max(2).min() > 0  # no texel is left black, seen or not


def test_the_normal_map_restores_the_full_surface(baked):
    points, tangent_normals, normals, tangents = sample_map(baked.asset, baked.asset.normal_map)
    bitangents = np.cross(normals, tangents[:, :3]) * tangents[:, 3:]
    frame = np.stack([tangents[:, :3], bitangents, normals], 1)
    mapped_normals = np.einsum("nk,nkd->nd", 2 * tangent_normals - 1, frame)
    sdf = synthetic.distance_to_prop
    true_normals = unit(np.stack([sdf(points + step) - sdf(points - step) for step in 1e-3 * np.eye(3)], 1))

    def mean_error_degrees(estimates):
        cosines = (unit(estimates) * true_normals).sum(1).clip(max=1)
        return np.degrees(np.arccos(cosines)).mean()

    assert mean_error_degrees(mapped_normals) < min(2.5, mean_error_degrees(normals) / 2)


def test_occlusion_darkens_the_crease(baked):
    points, ambient_occlusion, _, _ = sample_map(baked.asset, baked.asset.occlusion)
    x, y, z = points.T
    crease = (np.abs(z - 0.39) < 0.02) & (np.hypot(x - 0.05, y) < 0.22)
    top = z > 0.75
    assert ambient_occlusion[crease].mean() < 0.6
    assert ambient_occlusion[top].mean() > 0.98


def test_a_black_blank_or_misplaced_asset_fails(baked):
    asset = baked.asset
    shots = baked.shots[:4]
    assert check_against_photos(asset, asset.base_colour, shots) > 20
    blank = np.broadcast_to(np.median(asset.base_colour, (0, 1)), (64, 64, 3)).astype(np.uint8)
    shift = np.eye(4)
    shift[0, 3] = 0.15
    for mesh, texture in ((asset, 0 * blank), (asset, blank), (asset.moved(shift), asset.base_colour)):
        with pytest.raises(JobError, match="does not look like the photos"):
            check_against_photos(mesh, texture, shots)


@pytest.fixture(scope="module")
def everything(job, photos, tmp_path_factory):
    out = shutil.copytree(job.out, tmp_path_factory.mktemp("everything") / "out")
    settings = Settings(**job.settings, lods=2, collision=True, formats="obj, PLY,stl", normals="directx")
    plenoprop.reconstruct(photos.folder, out, settings)
    return out


def test_every_format_holds_the_same_prop(everything):
    prop = trimesh.load_mesh(everything / "prop.glb")
    levels = trimesh.load_scene(everything / "lods.glb")
    triangle_counts = {name: len(level.faces) for name, level in levels.geometry.items()}
    assert triangle_counts == {"prop_LOD0": 3000, "prop_LOD1": 1500, "prop_LOD2": 750}
    assert (everything / "lods.glb").stat().st_size < 1.3 * (everything / "prop.glb").stat().st_size  # one set of maps
    for kind, frame in (("obj", np.eye(4)), ("ply", GLTF_FROM_WORLD), ("stl", GLTF_FROM_WORLD)):
        other = trimesh.load_mesh(everything / "export" / f"prop.{kind}").apply_transform(frame)
        np.testing.assert_allclose(other.bounds, prop.bounds, atol=1e-5)
    assert trimesh.load_mesh(everything / "export" / "prop_LOD2.obj").visual.material.image.size == (1024, 1024)
    opengl = np.array(prop.visual.material.normalTexture)
    directx = np.array(Image.open(everything / "export" / "prop_normal.png"))
    np.testing.assert_array_equal(directx, np.abs(opengl - np.array([0, 255, 0])))


def test_khronos_validator_finds_nothing(everything):
    if not (ROOT / ".venv-node").exists():
        pytest.skip("gltf-validator is not installed; .ci/run does that")
    script = "require('gltf-validator').validateBytes(new Uint8Array(fs.readFileSync(process.argv[1])))"
    script += ".then(r => console.log(JSON.stringify(r.issues)))"
    for name in ("prop.glb", "lods.glb", "collision.glb"):
        issues = json.loads(subprocess.check_output(["node", "-e", script, everything / name], cwd=ROOT / ".venv-node"))
        assert (issues["numErrors"], issues["numWarnings"]) == (0, 0), issues


def test_the_texture_size_only_bakes_again(tiny_set, tiny_copy):
    report = plenoprop.reconstruct(tiny_set, tiny_copy, Settings(**TINY, texture="2k"))
    assert [name for name, facts in report["stages"].items() if not facts["reused"]] == ["asset"]
    material = trimesh.load_mesh(tiny_copy / "prop.glb").visual.material
    textures = material.baseColorTexture, material.normalTexture, material.occlusionTexture
    assert {texture.size for texture in textures} == {(2048, 2048)}


def retopology(job, mirrored):
    surface = trimesh.load_mesh(job / "surface.ply")
    vertices, faces = decimate(surface.vertices, surface.faces, 300)
    source_vertices, faces, uvs = unwrap(Polygons(vertices, faces), 1024)
    visual = trimesh.visual.TextureVisuals(uvs[:, ::-1] if mirrored else 1 - uvs)
    return trimesh.Trimesh(vertices[source_vertices], faces, visual=visual, process=False)


@pytest.mark.parametrize(("kind", "frame"), [("obj", np.eye(4)), ("glb", GLTF_FROM_WORLD)])
def test_the_bake_runs_onto_a_supplied_mesh_where_it_stands(job, job_copy, photos, tmp_path, kind, frame):
    mesh = retopology(job.out, mirrored=kind == "obj")
    path = tmp_path / f"supplied.{kind}"
    mesh.copy().apply_transform(frame).export(path)
    plenoprop.reconstruct(photos.folder, job_copy, Settings(**job.settings, retopology=str(path)))
    prop = trimesh.load_mesh(job_copy / "prop.glb").apply_transform(GLTF_FROM_WORLD.T)
    np.testing.assert_allclose(prop.triangles, mesh.triangles, atol=1e-5)
    np.testing.assert_allclose(prop.visual.uv[prop.faces], mesh.visual.uv[mesh.faces], atol=1e-5)
    hits = RayCaster(prop.vertices, prop.faces).cast_from_camera(cameras_in(job_copy)["09.jpg"])
    rendered = trimesh.visual.uv_to_color(hits.interpolate(prop.visual.uv), prop.visual.material.baseColorTexture)
    expected = synthetic.trace(photos.cameras["09.jpg"])[0].reshape(-1, 3)[hits.hit]
    assert psnr(rendered[:, :3] / 255, expected) > 23


def test_a_supplied_mesh_that_will_not_do_is_told_why(tiny_job, tiny_copy, tiny_set, tmp_path):
    retopology(tiny_job, mirrored=False).apply_translation([3, 0, 0]).export(tmp_path / "far.obj")
    trimesh.PointCloud(np.eye(3)).export(tmp_path / "bare.ply")
    (tmp_path / "broken.glb").write_text("glTF")
    for name, cause in (
        ("far.obj", "far from the scan"),
        ("bare.ply", "has no faces"),
        ("broken.glb", "cannot be read"),
    ):
        with pytest.raises(Refusal, match=f"{name} .*{cause}"):
            plenoprop.reconstruct(tiny_set, tiny_copy, Settings(**TINY, retopology=str(tmp_path / name)))
    assert (tiny_copy / "prop.glb").read_bytes() == (tiny_job / "prop.glb").read_bytes()
