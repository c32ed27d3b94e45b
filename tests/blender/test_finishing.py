"""Repairing, measuring and delivering a prop, through the built zip in the `bpy` wheel."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import trimesh

import synthetic
from plenoprop.protocol.notation import read_clicks
from programs import leaks, until

GODOT_SCRIPT = """extends SceneTree

func describe(node, found):
    found["nodes"].append(node.get_class())
    if node is CollisionShape:
        found["shape"] = node.shape.get_class()
    if node is MeshInstance:
        var material = node.mesh.surface_get_material(0)
        found["height"] = node.get_aabb().size.y
        found["maps"] = []
        for map in [material.albedo_texture, material.normal_texture, material.roughness_texture]:
            found["maps"].append(map != null)
    for child in node.get_children():
        describe(child, found)
    return found

func _init():
    print("FOUND ", to_json(describe(load("res://prop.glb").instance(), {"nodes": []})))
    quit()
"""


def test_an_edited_prop_is_closed_and_baked_again_and_the_edit_lasts(module, tiny_copy, tmp_path):
    found = module.script("finishing.py", "edit_and_rebake", tiny_copy, tmp_path)
    assert found["quads"]["quad share"] >= 0.95
    assert found["rebaked"]["quad share"] > 0.85
    assert [found[step]["open edges"] for step in ("quads", "rebaked", "reverted")] == [0, 0, 0]
    assert [found["rebaked"]["top"], *found["parts"]] == pytest.approx([0.8] * 3, abs=0.04)
    assert found["kept"] == [True, True]
    assert "is your edit" in found["region"]
    exported = trimesh.load_mesh(tmp_path / "edited.glb")
    assert exported.visual.material.baseColorTexture.size == (2048, 2048)
    assert exported.bounds[1, 1] == pytest.approx(found["rebaked"]["top"], abs=1e-3)
    assert found["reverted"]["top"] == pytest.approx(found["quads"]["top"], abs=0.01)
    assert len(list((tiny_copy / "edits").iterdir())) == 1


def test_a_mesh_with_no_uvs_gets_them_and_the_right_colours(module, tiny_copy, tmp_path):
    world_from_truth = np.array(json.loads((tiny_copy / "report.json").read_text())["world_from_solve"])
    for found in module.script("finishing.py", "bake_without_uvs", tiny_copy, tmp_path).values():
        points = (np.array(found["points"]) - world_from_truth[:3, 3]) @ world_from_truth[:3, :3]
        expected = synthetic.paint(points)[:, 0]
        assert np.corrcoef(expected, np.array(found["colours"])[:, 0])[0, 1] > 0.5


def test_a_length_and_a_floor_are_in_the_scenes_units(module, tiny_copy, tmp_path):
    found = module.script("finishing.py", "measure_in_centimetres", tiny_copy, tmp_path)
    assert [found["imported"], found["surface"]] == pytest.approx([100 * synthetic.HEIGHT] * 2, rel=0.1)
    assert found["measured"] == pytest.approx(found["imported"] / 5, rel=1e-3)
    assert trimesh.load_mesh(tmp_path / "measured.glb").extents[1] == pytest.approx(found["measured"] / 100, rel=1e-3)
    assert "in one line" in found["in line"]
    np.testing.assert_allclose(*found["floor"], atol=0.01)
    assert (tmp_path / "sheet.pdf").read_bytes().startswith(b"%PDF")


def test_photos_are_listed_shown_and_clicked_in_a_command_line_job(module, model, job, photos, tmp_path):
    found = module.script("finishing.py", "photos_and_clicks", job.out, tmp_path)
    assert found["listed"] == [[name, "posed", 1, True] for name in photos.cameras]
    assert found["skip"] == "03"
    assert (found["photo"], found["untouched"]) == (["07", 400, 300], True)
    assert found["drop"].split()[0] in photos.cameras
    assert found["selected"][1] > 0.9
    assert read_clicks(found["pick"], "pick") == [("07.jpg", pytest.approx((200, 150), abs=5))]
    assert "nothing under the pointer" in found["miss"]
    assert found["left"] == ["", 1]


def test_a_batch_files_props_in_a_library_with_previews(module, tiny_job, tmp_path):
    module.command(tiny_job, "--library", tmp_path / "library", "--size", "30cm", "--size-of", "height")
    found = module.script("finishing.py", "read_library", tmp_path / "library" / "tiny.blend", tmp_path)
    assert (found["name"], found["packed"]) == ("tiny", True)
    assert found["height"] == pytest.approx(0.3, abs=1e-3)
    assert 0.25 < found["covered"] < 0.7
    assert found["colour"][0] > 1.3 * found["colour"][2]
    assert leaks(tmp_path / "library", tmp_path, tiny_job) == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("godot3-server"), reason="needs Debian's godot3-server")
def test_godot_imports_the_export_with_its_collision_and_material(module, tiny_job, tmp_path):
    module.command(tiny_job, "--export", tmp_path / "prop.glb", "--engine", "godot", "--collision", "--size", "2")
    (tmp_path / "project.godot").write_text("config_version=4\n")
    (tmp_path / "describe.gd").write_text(GODOT_SCRIPT)
    godot = ["godot3-server", "--path", tmp_path]
    with subprocess.Popen([*godot, "--editor"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as editor:
        try:
            until(lambda: list(tmp_path.glob(".import/*.md5")))
        finally:
            editor.kill()  # with --quit it imports, and then hangs
    printed = subprocess.run([*godot, "--script", "describe.gd"], capture_output=True, text=True, timeout=120).stdout
    found = json.loads(printed.partition("FOUND ")[2].splitlines()[0])
    assert sorted(found["nodes"]) == ["CollisionShape", "MeshInstance", "Spatial", "StaticBody"]
    assert (found["shape"], found["maps"]) == ("ConvexPolygonShape", [True] * 3)
    assert found["height"] == pytest.approx(2, abs=0.01)
