"""Paint without its light, with roughness and metal, on the true shape of a prop whose material is known."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image

import lit_scene
import plenoprop
import synthetic
from lit_scene import CLAY, GLAZE, GOLD
from plenoprop import Settings, srgb
from plenoprop.asset.building import Scan, build_asset
from plenoprop.asset.low_poly import AssetOptions
from plenoprop.detail.refinement import Detail
from plenoprop.export.light import write_light
from plenoprop.export.prop import write_asset
from plenoprop.geometry import transform, unit
from plenoprop.material.model import Material
from plenoprop.material.solving import Evidence, solve_material
from plenoprop.pictures import psnr
from plenoprop.progress import Meter
from plenoprop.protocol.events import Caution, Topic
from plenoprop.surface.extraction import Surface
from programs import TINY, options, reused
from programs import plenoprop as command
from synthetic import mesh_of

CELL = 0.014


def solved(device, shots, sdf=synthetic.distance_to_prop, turning=None, points=()):
    vertices, faces = mesh_of(sdf, CELL)
    surface = Surface(vertices, faces, None, None, CELL, np.eye(4))
    detail = Detail(vertices, faces, CELL, {}, None)
    events = []
    evidence = Evidence(shots, np.reshape(points, (-1, 3)), turning)
    material, facts = solve_material(device, surface, detail, evidence, "draft", Meter(events.append))
    cautions = [event.topic for event in events if isinstance(event, Caution)]
    scan = Scan(material.reshaped(vertices), faces, CELL, surface.local_from_solve)
    return SimpleNamespace(material=material, facts=facts, cautions=cautions, scan=scan)


@pytest.fixture(scope="module")
def sunlit(tmp_path_factory):
    return lit_scene.shoot(tmp_path_factory.mktemp("sunlit"), lambda camera: lit_scene.SUN)


@pytest.fixture(scope="module")
def result(device, sunlit):
    result = solved(device, sunlit)
    result.asset, _ = build_asset(device, result.scan, result.material, sunlit, AssetOptions(1500, 512), Meter())
    result.photographed, _ = build_asset(device, result.scan, Material.none(), sunlit, AssetOptions(1500, 512), Meter())
    return result


def read_maps(asset, *maps):
    """Points all over what the photos see, and the maps' values there."""
    mesh = trimesh.Trimesh(asset.vertices, asset.faces, process=False)
    points, faces = trimesh.sample.sample_surface(mesh, 20_000, seed=0)
    shares = trimesh.triangles.points_to_barycentric(mesh.triangles[faces], points)
    u, v = (512 * np.einsum("nk,nkc->cn", shares, asset.uvs[asset.faces[faces]])).astype(int)
    seen = (mesh.face_normals[faces, 2] > -0.2) & (points[:, 2] > 0.03)
    return points[seen], *(image[511 - v, u][seen] / 255 for image in maps)


def colour_psnr(points, light):
    truth = lit_scene.colour_at(points)
    return psnr(srgb.from_linear(light * np.median(truth / (light + 1e-4), 0)), srgb.from_linear(truth))


def sample_psnr(result):
    points = transform(np.linalg.inv(result.scan.local_from_solve), result.material.points)
    seen = result.material.normals[:, 2] > -0.2
    return colour_psnr(points[seen], result.material.colours[seen])


def test_the_light_leaves_the_base_colour(result):
    before, after = (read_maps(asset, asset.base_colour) for asset in (result.photographed, result.asset))
    assert (result.facts["delit"], result.facts["light"], result.cautions) == (True, "still", [])
    assert colour_psnr(before[0], srgb.to_linear(before[1])) < 19
    assert colour_psnr(after[0], srgb.to_linear(after[1])) > 25


def test_no_ghost_of_the_balls_shadow_stays_on_the_block(result):
    def unevenness(asset):
        points, colours = read_maps(asset, asset.base_colour)
        in_the_open = np.linalg.norm(points[:, :2] - synthetic.BALL[:2], axis=1) > 0.23
        on_top = (np.abs(points[:, 2] - synthetic.BLOCK_HIGH[2]) < 0.005) & in_the_open
        ratios = srgb.to_linear(colours[on_top, 0]) / lit_scene.colour_at(points[on_top])[:, 0]
        return np.divide(*np.quantile(ratios, [0.95, 0.05]))

    assert unevenness(result.photographed) > 2
    assert unevenness(result.asset) < 1.45


def test_gloss_and_metal_are_where_they_belong(result):
    points, roughness, metal = read_maps(result.asset, result.asset.roughness, result.asset.metal)
    kinds = lit_scene.kind_at(points)
    assert np.median(roughness[kinds == CLAY]) > 0.7
    assert np.median(roughness[kinds == GLAZE]) < 0.45
    assert (metal[kinds == GOLD] > 0.5).mean() > 0.6
    assert (metal[kinds != GOLD] > 0.5).mean() < 0.03


def test_the_written_light_has_its_sun_where_blender_would_put_it(result, tmp_path):
    write_light(tmp_path / "light.hdr", result.material.light, result.scan.local_from_solve)
    light = cv2.imread(str(tmp_path / "light.hdr"), cv2.IMREAD_UNCHANGED).mean(2)
    row, column = np.unravel_index(light.argmax(), light.shape)
    azimuth = 2 * np.pi * (0.5 - (column + 0.5) / light.shape[1])
    polar = np.pi * (row + 0.5) / light.shape[0]
    direction = [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    assert np.degrees(np.arccos(direction @ lit_scene.SUN)) < 5
    assert light.max() > 50 * np.median(light)


def test_the_maps_reach_the_files_in_their_channels(result, tmp_path):
    asset = result.asset
    write_asset(tmp_path, asset, Settings(formats="obj"), np.eye(4))
    material = trimesh.load_mesh(tmp_path / "prop.glb").visual.material
    assert (tmp_path / "prop.glb").read_bytes().count(b"image/png") == 3
    assert (material.roughnessFactor, material.metallicFactor) == (1, 1)
    np.testing.assert_array_equal(np.array(material.occlusionTexture)[..., 0], asset.occlusion)
    packed = np.array(material.metallicRoughnessTexture)
    np.testing.assert_array_equal(packed, Image.open(tmp_path / "export" / "prop_orm.png"))
    for channel, name, values in ((1, "roughness", asset.roughness), (2, "metallic", asset.metal)):
        np.testing.assert_array_equal(packed[..., channel], values)
        np.testing.assert_array_equal(Image.open(tmp_path / "export" / f"prop_{name}.png"), values)
        assert f"prop_{name}.png" in (tmp_path / "export" / "prop.mtl").read_text()


def test_a_lamp_that_turns_with_the_camera_is_noticed(device, tmp_path):
    result = solved(device, lit_scene.shoot(tmp_path, lit_scene.turned_sun))
    assert result.facts["light"] == "turning"
    assert result.facts["held_out_psnr"] > result.facts["photographed_psnr"] + 3
    assert sample_psnr(result) > 23


def test_a_flash_in_a_still_room_is_taken_out(cpu, tmp_path):
    result = solved(cpu, lit_scene.shoot(tmp_path, lambda camera: -camera.pose[:3, 2]), turning=False)
    assert result.facts["held_out_psnr"] > result.facts["photographed_psnr"] + 3
    assert sample_psnr(result) > 20


def test_a_light_that_moves_at_random_leaves_the_photographed_colour(cpu, tmp_path):
    random = np.random.default_rng(0)
    result = solved(cpu, lit_scene.shoot(tmp_path, lambda camera: unit(random.normal([0, 0, 0.3]))))
    assert not result.material.is_solved
    assert result.cautions == [Topic.LIGHT_KEPT]


def test_a_dent_in_metal_is_filled_and_a_hollow_in_clay_is_not(cpu, sunlit):
    dent = synthetic.BALL + (synthetic.RADIUS + 0.07) * unit(np.array([1, 0, 0.8]))
    hollow = np.array([0, -0.27, 0.2])

    def sdf(points):
        bites = 0.1 - np.minimum(*(np.linalg.norm(points - centre, axis=1) for centre in (dent, hollow)))
        return np.maximum(synthetic.distance_to_prop(points), bites)

    vertices = solved(cpu, sunlit, sdf, turning=False, points=[synthetic.BLOCK_HIGH]).scan.vertices
    depths = [
        -synthetic.distance_to_prop(vertices[np.linalg.norm(vertices - at, axis=1) < 0.11]) for at in (dent, hollow)
    ]
    assert depths[0].max() < 0.015  # of 0.03
    assert depths[1].max() > 0.027


def test_no_delight_gives_the_photographed_colour_and_a_plain_finish(tiny_set, tiny_job, tiny_copy):
    assert (tiny_job / "light.hdr").is_file()
    command("reconstruct", tiny_set, "-o", tiny_copy, *options(TINY), "--no-delight")
    report = plenoprop.reconstruct(tiny_set, tiny_copy, Settings(**TINY, delight=False))
    assert len(reused(report)) == len(report["stages"])
    assert not report["stages"]["material"]["delit"]
    assert not (tiny_copy / "light.hdr").exists()
    packed = np.array(trimesh.load_mesh(tiny_copy / "prop.glb").visual.material.metallicRoughnessTexture)
    assert (packed[..., 1:] == [217, 0]).all()
