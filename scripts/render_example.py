"""Render the bundled example: a toadstool on a stump, photographed by hand on a paved yard.

Run it with the Python that has `bpy`:  .venv-blender/bin/python scripts/render_example.py examples/toadstool
"""

import argparse
import math
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import bpy
from mathutils import Matrix, Vector, noise

Colour = tuple[float, float, float]
RINGS = ((12, 16), (30, 16), (52, 12))  # degrees above the ground, photos
SIDES = 160


class Paint:
    """A matte material, built from procedural patterns in the object's own space."""

    def __init__(self) -> None:
        self.material = bpy.data.materials.new("paint")
        self.material.use_nodes = True
        self.tree = self.material.node_tree
        self.place = self.node("TexCoord").outputs["Object"]

    def node(self, kind: str, inputs: dict[Any, Any] | None = None, **properties: Any) -> Any:
        node = self.tree.nodes.new("ShaderNode" + kind)
        for name, value in properties.items():
            setattr(node, name, value)
        for name, value in (inputs or {}).items():
            if isinstance(value, bpy.types.NodeSocket):
                self.tree.links.new(value, node.inputs[name])
            else:
                node.inputs[name].default_value = value
        return node

    def noise(self, scale: float, stretch: Colour = (1, 1, 1)) -> Any:
        place = self.node("Mapping", {"Vector": self.place, "Scale": stretch}).outputs[0]
        return self.node("TexNoise", {"Vector": place, "Scale": scale, "Detail": 6, "Roughness": 0.68}).outputs[0]

    def cells(self, scale: float, **properties: Any) -> Any:
        return self.node("TexVoronoi", {"Vector": self.place, "Scale": scale}, **properties).outputs

    def blend(self, pattern: Any, low: float, high: float, below: Any, above: Any) -> Any:
        share = self.node("MapRange", {0: pattern, 1: low, 2: high}).outputs[0]
        first, second = ((*side, 1) if isinstance(side, tuple) else side for side in (below, above))
        return self.node("MixRGB", {0: share, 1: first, 2: second}).outputs[0]

    def finish(self, colour: Any) -> Any:
        shader = self.tree.nodes["Principled BSDF"]
        self.tree.links.new(colour, shader.inputs["Base Color"])
        shader.inputs["Roughness"].default_value = 0.8
        shader.inputs["Specular IOR Level"].default_value = 0.15
        return self.material


def cap_paint() -> Any:
    paint = Paint()
    red = paint.blend(paint.noise(22), 0.38, 0.66, (0.36, 0.01, 0.008), (0.85, 0.13, 0.02))
    flecked = paint.blend(paint.cells(42)[0], 0.2, 0.26, (0.85, 0.6, 0.35), red)
    return paint.finish(paint.blend(paint.cells(11)[0], 0.33, 0.36, (0.9, 0.84, 0.68), flecked))


def stem_paint() -> Any:
    paint = Paint()
    return paint.finish(paint.blend(paint.noise(40, (1, 1, 0.35)), 0.36, 0.58, (0.42, 0.27, 0.13), (0.9, 0.82, 0.62)))


def stump_paint() -> Any:
    paint = Paint()
    bark = paint.blend(paint.noise(34, (1, 1, 0.25)), 0.38, 0.62, (0.035, 0.018, 0.01), (0.36, 0.2, 0.09))
    rings = paint.node(
        "TexWave", {"Vector": paint.place, "Scale": 11, "Distortion": 3.5}, wave_type="RINGS", rings_direction="Z"
    )
    wood = paint.blend(rings.outputs[1], 0.0, 0.6, (0.33, 0.17, 0.06), (0.68, 0.46, 0.22))
    height = paint.node("SeparateXYZ", {0: paint.place}).outputs[2]
    moss = paint.blend(paint.noise(60), 0.35, 0.65, (0.03, 0.08, 0.01), (0.28, 0.42, 0.05))
    return paint.finish(paint.blend(paint.noise(6), 0.53, 0.57, paint.blend(height, 0.285, 0.295, bark, wood), moss))


def paving_paint() -> Any:
    paint = Paint()
    stone = paint.blend(paint.cells(3.4, voronoi_dimensions="2D")[1], 0.2, 0.8, (0.2, 0.23, 0.27), (0.46, 0.41, 0.33))
    worn = paint.blend(paint.noise(11), 0.3, 0.58, (0.08, 0.085, 0.09), stone)
    joints = paint.cells(3.4, voronoi_dimensions="2D", feature="DISTANCE_TO_EDGE")[0]
    return paint.finish(paint.blend(joints, 0.02, 0.05, (0.04, 0.055, 0.025), worn))


def turned(
    outline: Sequence[tuple[float, float]], swell: Callable[[float, float], float], material: Any, place: Matrix
) -> None:
    """Spin an outline of (radius, height) round Z. `swell(angle, height)` scales the radius."""
    angles = [math.tau * side / SIDES for side in range(SIDES)]
    points = [
        place @ Vector((radius * swell(a, z) * math.cos(a), radius * swell(a, z) * math.sin(a), z))
        for radius, z in outline
        for a in angles
    ]
    quads = [
        (ring + side, ring + (side + 1) % SIDES, ring + SIDES + (side + 1) % SIDES, ring + SIDES + side)
        for ring in range(0, len(points) - SIDES, SIDES)
        for side in range(SIDES)
    ]
    mesh = bpy.data.meshes.new("part")
    mesh.from_pydata(points, [], quads)
    mesh.materials.append(material)
    mesh.shade_smooth()
    part = bpy.data.objects.new("part", mesh)
    part.modifiers.new("round", "SUBSURF").render_levels = 2
    bpy.context.collection.objects.link(part)


def wobble(angle: float, height: float, frequency: float) -> float:
    return float(noise.noise(Vector((frequency * math.cos(angle), frequency * math.sin(angle), 4 * height))))


def build_scene() -> None:
    def roots(angle: float, height: float) -> float:
        lobes = (0.5 + 0.5 * math.sin(5 * angle + math.sin(2 * angle))) ** 2
        return 1 + 0.42 * lobes * math.exp(-height / 0.08) + 0.07 * wobble(angle, height, 4)

    def uneven(angle: float, height: float) -> float:
        return 1 + 0.08 * wobble(angle, height, 1.2)

    stump = [(0.35, -0.02), (0.33, 0.03), (0.29, 0.1), (0.275, 0.2), (0.28, 0.28), (0.275, 0.3), (0.25, 0.3), (0, 0.3)]
    turned(stump, roots, stump_paint(), Matrix())
    stem = [(0.11, -0.06), (0.115, 0.05), (0.075, 0.16), (0.06, 0.27), (0.095, 0.28), (0.058, 0.33), (0.06, 0.4)]
    gills = [(0.2, 0.395), (0.29, 0.38)]
    cap = [(0.28, 0.38), (0.315, 0.385), (0.3, 0.45), (0.21, 0.55), (0.09, 0.6), (0, 0.605)]
    pale, red = stem_paint(), cap_paint()
    for x, y, lean, size in ((-0.06, 0.02, -0.12, 1.0), (0.16, -0.09, 0.42, 0.45), (0.08, 0.18, 0.25, 0.32)):
        place = Matrix.Translation((x, y, 0.29)) @ Matrix.Rotation(lean, 4, "Y") @ Matrix.Scale(size, 4)
        turned(stem + gills, uneven, pale, place)
        turned(cap, uneven, red, place)
    bpy.ops.mesh.primitive_plane_add(size=60)
    bpy.context.object.data.materials.append(paving_paint())
    bpy.ops.object.light_add(type="SUN", rotation=(0.9, 0.1, 0.8))
    bpy.context.object.data.energy, bpy.context.object.data.angle = 1.6, 0.9
    world = bpy.context.scene.world = bpy.data.worlds.new("sky")
    world.use_nodes = True
    world.node_tree.nodes["Background"].inputs[0].default_value = (0.9, 0.96, 1.05, 1)


def photograph(folder: Path, every: int) -> None:
    scene, hand = bpy.context.scene, random.Random(1)
    bpy.ops.object.camera_add()
    camera = scene.camera = bpy.context.object
    camera.data.lens = 42
    scene.render.engine, scene.cycles.samples, scene.cycles.max_bounces = "CYCLES", 10, 3
    scene.cycles.filter_width, scene.render.use_persistent_data = 1.2, True
    scene.render.resolution_x, scene.render.resolution_y = 640, 480
    scene.render.image_settings.file_format, scene.render.image_settings.quality = "JPEG", 78
    scene.view_settings.view_transform = "Standard"
    stations = [(degrees, (step + degrees / 36) / count) for degrees, count in RINGS for step in range(count)]
    for number, (degrees, turn) in list(enumerate(stations))[::every]:
        rise, bearing = math.radians(degrees + hand.uniform(-3, 3)), math.tau * turn
        away = Vector((math.cos(rise) * math.cos(bearing), math.cos(rise) * math.sin(bearing), math.sin(rise)))
        aim = Vector((hand.gauss(0, 0.02), hand.gauss(0, 0.02), hand.gauss(0.4, 0.02)))
        camera.location = aim + away * hand.uniform(2.0, 2.2)
        camera.rotation_euler = away.to_track_quat("Z", "Y").to_euler()
        camera.rotation_euler.rotate_axis("Z", hand.gauss(0, 0.03))
        scene.view_settings.exposure = hand.gauss(0, 0.12)
        scene.render.filepath = str(folder.resolve() / f"{number:02}.jpg")
        bpy.ops.render.render(write_still=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="render every Nth photo, for a quick look")
    arguments = parser.parse_args()
    bpy.ops.wm.read_factory_settings(use_empty=True)
    build_scene()
    photograph(arguments.folder, arguments.every)
