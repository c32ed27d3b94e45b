"""Finishing a prop with the mouse, in a real Blender window. The screenshots stay in the test's folder."""

import json
import math

import numpy as np
import pytest

from programs import gone, until
from window import Window

pytestmark = pytest.mark.slow

# Pixels below the top of the sidebar, with no other section open.
PHOTOS, REPAIR, SIZE, DELIVER, ADVANCED = 243, 269, 295, 321, 347
LOOK_THROUGH, FIRST_PHOTO = 273, 301
CLICKS, FIRST_CLICK, REGION, REBUILD, REBAKE, BAKE_ONTO = 300, 323, 325, 371, 402, 422
MEASURE = 326
TOPOLOGY, LIBRARY, USDZ = 352, 510, 580
CUTOUTS, CLICK_IN_IMAGE = 592, 696
LEFT, RIGHT = -60, 50  # from the sidebar's middle
PANEL = "bpy.context.scene.plenoprop"
BALL = 0.05, 0, 0.62


@pytest.fixture
def window(blender, display, tiny_copy, tmp_path):
    window = Window(blender, display, tmp_path, {})
    try:
        until(lambda: window.state().get("draws"))
        window.run_python(f"bpy.ops.plenoprop.import_job(directory={str(tiny_copy)!r})")
        window.screenshot("imported")
        yield window
        backend = window.process.children(recursive=True)
    finally:
        window.process.kill()
    until(lambda: gone(backend))
    assert "Traceback" not in (tmp_path / "log").read_text()


def dimensions(window):
    return np.array(window.evaluate("[*part('prop').dimensions]"))


def test_photos_clicks_and_the_region_box(window, model):
    (_, bottom), (_, top) = window.pixel_of((0, 0, 0)), window.pixel_of((0, 0, 0.92))
    assert top - bottom > 250
    assert window.evaluate("bpy.data.objects['Cube'].hide_get()")

    window.click(REPAIR)
    window.click(CLICKS, RIGHT)
    window.click_on(BALL)
    until(lambda: "tiny drop" in window.state()["objects"])
    window.screenshot("selection")
    window.xdotool(["key", "Escape"])
    window.click(FIRST_CLICK, 95)
    assert window.evaluate(f"{PANEL}.drop") == ""

    window.click(REGION)
    box = f"{PANEL}.region_box.matrix_world"
    window.drag(f"{box}.translation + {box}.col[2].xyz", f"{box}.translation")
    window.screenshot("region")
    with window.running_a_job():
        window.click(REBUILD)
    assert dimensions(window)[2] == pytest.approx(0.46, abs=0.08)
    window.click(REPAIR)

    window.click(PHOTOS)
    window.click(FIRST_PHOTO, -113)
    assert window.evaluate(f"[photo.used for photo in {PANEL}.photos].count(False)") == 1
    window.click(LOOK_THROUGH)
    window.screenshot("photos")
    window.click(PHOTOS)
    window.click(REPAIR)
    window.click(CLICKS, LEFT)
    window.click_on((0, 0, 0.45))
    until(lambda: "tiny pick" in window.state()["objects"])
    x, y = map(int, window.evaluate(f"{PANEL}.pick").split()[-1].split(","))
    assert (x, y) == pytest.approx((60, 45), abs=4)


def test_editing_measuring_and_delivering(window, tiny_copy, tmp_path):
    window.click(REPAIR)
    window.run_python(
        "bpy.ops.object.mode_set(mode='EDIT'); bpy.ops.mesh.select_all(action='SELECT');"
        "bpy.ops.mesh.bisect(plane_co=(0, 0, 0.8), plane_no=(0, 0, 1), clear_outer=True)"
    )
    with window.running_a_job():
        window.click(REBAKE)
    window.screenshot("rebaked")
    assert dimensions(window)[2] == pytest.approx(0.8, abs=0.01)
    window.click(REPAIR)

    window.click(SIZE)
    window.click(MEASURE, LEFT)
    window.click_on(BALL)
    window.click_on((0, 0, 0.15))
    window.screenshot("measuring")
    length = math.dist(*window.state()["marks"])
    with window.running_a_job():
        window.xdotool(["key", "ctrl+a"], ["type", "20cm"], ["key", "Return"], ["key", "Return"])
    scale = 0.2 / length
    assert dimensions(window)[2] == pytest.approx(0.8 * scale, rel=0.02)

    window.run_python("bpy.context.space_data.region_3d.view_rotation = (0.7071, 0.7071, 0, 0)")
    window.click(MEASURE, RIGHT)
    with window.running_a_job():
        for x, z in ((-0.2, 0.08), (0.2, 0.08), (0, 0.3)):
            window.click_on((scale * x, scale * -0.2, scale * z))
    assert dimensions(window)[2] == pytest.approx(0.6 * scale, rel=0.15)  # it lies on the block's side
    window.click(SIZE)

    window.run_python(f"bpy.ops.preferences.asset_library_add(directory={str(tmp_path / 'assets')!r})")
    window.run_python("libraries = bpy.context.preferences.filepaths.asset_libraries")
    window.run_python("for library in libraries[:-1]: libraries.remove(library)")
    window.click(DELIVER)
    window.click(USDZ, 8)
    window.click(TOPOLOGY, RIGHT)
    window.xdotool(["key", "q"])
    window.click(LIBRARY)
    until((tmp_path / "assets" / "tiny.blend").exists)
    settings = json.loads((tiny_copy / "report.json").read_text())["settings"]
    assert settings["topology"] == "quads"
    assert "usdz" in window.evaluate(f"{PANEL}.formats")
    window.click(DELIVER)

    window.run_python(
        "bpy.ops.mesh.primitive_cube_add(calc_uvs=False); bpy.context.object.data = part('prop').data.copy()"
    )
    window.run_python("mesh = bpy.context.object.data; mesh.uv_layers.remove(mesh.uv_layers[0])")
    window.click(REPAIR)
    with window.running_a_job():
        window.click(BAKE_ONTO)
    assert window.evaluate("len(bpy.context.object.data.uv_layers)") == 1


def test_picking_cut_outs_in_an_image(window, tiny_set):
    window.run_python(f"bpy.context.scene.plenoprop_cutout.image = {str(tiny_set / 'train' / 'r_0.png')!r}")
    middle = window.pixel_of("bpy.context.space_data.region_3d.view_location")
    window.click(ADVANCED)
    window.click(CUTOUTS)
    window.screenshot("cut-outs")
    window.click(CLICK_IN_IMAGE)
    window.point_at(*middle)
    window.xdotool(["click", 1], ["key", "Escape"])
    x, y = map(int, window.evaluate("bpy.context.scene.plenoprop_cutout.pick").split(","))
    assert (x, y) == pytest.approx((60, 45), abs=20)
