"""What an artist does after a first job, through the built zip in the `bpy` wheel."""

import hashlib
import json
import os
import shutil
import zipfile

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial import KDTree

import build_addon
import plenoprop
import synthetic
from plenoprop.pictures import on_white, psnr
from programs import TINY
from servers import RunningServer


def test_running_again_replaces_all_but_what_the_artist_touched(module, tiny_job, tmp_path):
    found = module.script("work.py", "import_again", tiny_job, tmp_path)
    assert found["kept"] == found["wanted"]
    assert found["out"] == ""  # another capture does not go into the imported job's folder
    assert (found["same"], found["props"], found["fresh"]) == (True, 1, True)


def test_dropped_photos_are_posed_with_their_verdict_and_gap(module, photos, tmp_path):
    capture = shutil.copytree(photos.folder, tmp_path / "half", ignore=shutil.ignore_patterns("2*", "3*"))
    (capture / "broken.jpg").touch()
    found = module.script("work.py", "pose_dropped_photos", capture, tmp_path)
    assert "back was never photographed" in found["verdict"]["advice"][0]
    assert list(found["verdict"]["rejected_photos"]) == ["broken.jpg"]
    assert found["nearest"] < 0.3
    assert found["camera"] == "19"


def test_a_region_box_and_a_placement_reach_every_output(module, tiny_copy, tmp_path):
    found = module.script("work.py", "region_and_placement", tiny_copy, tmp_path)
    assert found["cut"][1][2] == pytest.approx(synthetic.HEIGHT / 2, abs=0.06)
    np.testing.assert_allclose(found["placed"], found["wanted"], atol=1e-3)
    np.testing.assert_allclose(trimesh.load_mesh(tiny_copy / "surface.ply").bounds, found["wanted"], atol=0.05)
    assert (found["root"], found["reused"]) == ([0, 0, 0, 1, 1, 1], True)
    assert found["box"] < 1e-3


def test_baking_onto_a_mesh_where_it_stands(module, tiny_copy, tmp_path):
    found = module.script("work.py", "bake_onto_mesh", tiny_copy, tmp_path)
    assert (found["moved"], found["apart"]) == (False, True)
    assert found["difference"] < 0.01


def test_each_engine_gets_its_names(module, tiny_copy, tmp_path):
    found = module.script("work.py", "export_for_engines", tiny_copy, tmp_path)
    assert set(found["unreal.fbx"]) == {"SM_tiny", "SM_tiny_LOD0", "SM_tiny_LOD1", "UCX_SM_tiny_LOD0_00"}
    assert set(found["unity.fbx"]) == {"tiny_LOD0", "tiny_LOD1", "tiny_Collider"}
    assert set(found["godot.glb"]) == {"tiny", "tiny-convcolonly"}
    for low, high in (found["unreal.fbx"]["SM_tiny_LOD0"], found["unity.fbx"]["tiny_LOD0"], found["godot.glb"]["tiny"]):
        assert (low[2], *np.subtract(high, low)) == pytest.approx((0, *found["size"]), abs=0.01)
    unreal, unity = (
        np.array(Image.open(tmp_path / f"T_{engine}_N.png"))[..., 1].astype(int) for engine in ("unreal", "unity")
    )
    assert np.abs(unreal + unity - 255).max() <= 1
    packed = np.array(trimesh.load_mesh(tiny_copy / "prop.glb").visual.material.metallicRoughnessTexture)
    np.testing.assert_array_equal(Image.open(tmp_path / "T_unreal_ORM.png"), packed)
    np.testing.assert_array_equal(np.array(Image.open(tmp_path / "T_unity_AO.png"))[..., 1], packed[..., 0])
    metallic_smoothness = np.array(Image.open(tmp_path / "T_unity_MS.png"))
    np.testing.assert_array_equal(metallic_smoothness[..., 0], packed[..., 2])
    np.testing.assert_array_equal(metallic_smoothness[..., 3], 255 - packed[..., 1])
    assert (found["tidy"], found["packed"]) == (True, True)


def test_the_field_is_rendered_along_a_cameras_animation(module, tiny_job, tmp_path):
    found = module.script("work.py", "render_field", tiny_job, tmp_path)
    photo = on_white(np.array(Image.open(tiny_job / found["photo"])))
    first, second = (np.array(Image.open(file)) / 255 for file in sorted((tmp_path / "frames").iterdir()))
    assert psnr(first, photo) > 22
    assert psnr(second[:, :-30], first[:, 30:]) > 35


def test_a_sequence_of_cut_outs_becomes_an_animation(module, tmp_path):
    for number in (8, 9, 10):
        synthetic.save(tmp_path / "frames" / f"{number}.jpg", np.ones((100, 200, 3)) / 2)
        synthetic.save(
            tmp_path / "labels" / f"{number}.png",
            np.pad(np.ones((60, 40)), ((20, 20), (10 * number, 160 - 10 * number))),
        )
    assert np.ravel(module.script("work.py", "cutouts", tmp_path, tmp_path)) == pytest.approx([-0.2, -0.1, 0], abs=0.01)


def read_tangents(glb):
    """Of its first primitive, straight from the binary chunk."""
    data = glb.read_bytes()
    json_end = 20 + int.from_bytes(data[12:16], "little")
    gltf = json.loads(data[20:json_end])
    accessor = gltf["accessors"][gltf["meshes"][0]["primitives"][0]["attributes"]["TANGENT"]]
    view = gltf["bufferViews"][accessor["bufferView"]]
    return np.frombuffer(data, np.float32, view["byteLength"] // 4, json_end + 8 + view["byteOffset"]).reshape(-1, 4)


def test_the_normal_map_shades_like_the_full_surface(module, tiny_set, tiny_copy, tmp_path):
    plenoprop.reconstruct(tiny_set, tiny_copy, plenoprop.Settings(**TINY | {"triangles": 200}))
    loops = np.array(module.script("work.py", "render_clay", tiny_copy, tmp_path))
    mapped, bare, full = (
        np.array(Image.open(tmp_path / f"{name}.png").convert("L"), float) for name in ("mapped", "bare", "full")
    )
    lit = (mapped > 10) & (bare > 10) & (full > 10)
    assert np.abs(mapped - full)[lit].mean() < 0.6 * np.abs(bare - full)[lit].mean()

    blender_uvs = loops[:, 3:5]
    blender_tangents = loops[:, 5:]  # MikkTSpace's
    (mesh,) = trimesh.load_scene(tiny_copy / "prop.glb", process=False).geometry.values()
    _, nearest = KDTree(mesh.visual.uv).query(blender_uvs)
    tangents = read_tangents(tiny_copy / "prop.glb")[nearest]
    z_up_tangents = tangents[:, [0, 2, 1]] * [1, -1, 1]
    cosines = (z_up_tangents * blender_tangents).sum(1)
    assert np.quantile(cosines, 0.02) > 0.9999


def test_every_field_and_button_has_a_tooltip(module, tmp_path):
    found = module.script("work.py", "tooltips", tmp_path, tmp_path)
    assert found["lacking"] == []
    assert found["count"] > 25


def test_a_pasted_line_sends_jobs_to_a_server(module, photos, tmp_path):
    with RunningServer(tmp_path / "state") as server:
        (tmp_path / "line").write_text(server.line)
        assert module.script("work.py", "run_on_server", photos.folder, tmp_path) == [[400, 300]] * 36


@pytest.mark.long
def test_one_button_sets_up_a_backend_that_works(module, tiny_set, tmp_path):
    links = {"UV_FIND_LINKS": os.environ["PIP_FIND_LINKS"]} if "PIP_FIND_LINKS" in os.environ else {}
    found = module.script("work.py", "set_up_backend", tiny_set, tmp_path, **links)
    assert "Allow Online Access" in found["offline"][0]
    assert found["cancelled"] == [True, None]
    assert "Runs on" in found["lines"][1]
    assert (found["status"], "backend-" in found["program"]) == (0, True)


@pytest.mark.slow
def test_a_zip_for_every_platform_and_python_and_their_index(tmp_path):
    built = build_addon.build(tmp_path, list(build_addon.PLATFORMS), list(build_addon.BLENDERS))
    entries = json.loads((tmp_path / "index.json").read_text())["data"]
    assert len({(entry["platforms"][0], entry["blender_version_min"]) for entry in entries}) == len(built) == 6
    for entry in entries:
        archive = tmp_path / entry["archive_url"]
        names = zipfile.ZipFile(archive).namelist()
        assert entry["archive_hash"] == f"sha256:{hashlib.sha256(archive.read_bytes()).hexdigest()}"
        assert ("bin/uv.exe" if "windows" in archive.name else "bin/uv") in names
        assert sum("pyzmq" in name for name in names) == 1
