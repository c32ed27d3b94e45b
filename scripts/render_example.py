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

Triple = tuple[float, float, float]
RINGS = ((12, 16), (30, 16), (52, 12))  # degrees above the ground, photos
SIDES = 160  # of each surface of revolution


class MaterialBuilder:
    """A matte material, built from procedural patterns in the object's own space."""

    def __init__(self) -> None:
        self.material = bpy.data.materials.new("paint")
        self.material.use_nodes = True
        self.tree = self.material.node_tree
        self.coordinates = self.node("TexCoord").outputs["Object"]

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

    def noise(self, scale: float, stretch: Triple = (1, 1, 1)) -> Any:
        stretched = self.node("Mapping", {"Vector": self.coordinates, "Scale": stretch}).outputs[0]
        return self.node("TexNoise", {"Vector": stretched, "Scale": scale, "Detail": 6, "Roughness": 0.68}).outputs[0]

    def voronoi(self, scale: float, **properties: Any) -> Any:
        return self.node("TexVoronoi", {"Vector": self.coordinates, "Scale": scale}, **properties).outputs

    def mix(self, pattern: Any, low: float, high: float, below: Any, above: Any) -> Any:
        factor = self.node("MapRange", {0: pattern, 1: low, 2: high}).outputs[0]
        first, second = ((*side, 1) if isinstance(side, tuple) else side for side in (below, above))
        return self.node("MixRGB", {0: factor, 1: first, 2: second}).outputs[0]

    def finish(self, colour: Any) -> Any:
        shader = self.tree.nodes["Principled BSDF"]
        self.tree.links.new(colour, shader.inputs["Base Color"])
        shader.inputs["Roughness"].default_value = 0.8
        shader.inputs["Specular IOR Level"].default_value = 0.15
        return self.material


def cap_material() -> Any:
    nodes = MaterialBuilder()
    red = nodes.mix(nodes.noise(22), 0.38, 0.66, (0.36, 0.01, 0.008), (0.85, 0.13, 0.02))
    flecked = nodes.mix(nodes.voronoi(42)[0], 0.2, 0.26, (0.85, 0.6, 0.35), red)
    return nodes.finish(nodes.mix(nodes.voronoi(11)[0], 0.33, 0.36, (0.9, 0.84, 0.68), flecked))


def stem_material() -> Any:
    nodes = MaterialBuilder()
    return nodes.finish(nodes.mix(nodes.noise(40, (1, 1, 0.35)), 0.36, 0.58, (0.42, 0.27, 0.13), (0.9, 0.82, 0.62)))


def stump_material() -> Any:
    nodes = MaterialBuilder()
    bark = nodes.mix(nodes.noise(34, (1, 1, 0.25)), 0.38, 0.62, (0.035, 0.018, 0.01), (0.36, 0.2, 0.09))
    rings = nodes.node(
        "TexWave", {"Vector": nodes.coordinates, "Scale": 11, "Distortion": 3.5}, wave_type="RINGS", rings_direction="Z"
    )
    wood = nodes.mix(rings.outputs[1], 0.0, 0.6, (0.33, 0.17, 0.06), (0.68, 0.46, 0.22))
    height = nodes.node("SeparateXYZ", {0: nodes.coordinates}).outputs[2]
    moss = nodes.mix(nodes.noise(60), 0.35, 0.65, (0.03, 0.08, 0.01), (0.28, 0.42, 0.05))
    bare = nodes.mix(height, 0.285, 0.295, bark, wood)
    return nodes.finish(nodes.mix(nodes.noise(6), 0.53, 0.57, bare, moss))


def paving_material() -> Any:
    nodes = MaterialBuilder()
    stone = nodes.mix(nodes.voronoi(3.4, voronoi_dimensions="2D")[1], 0.2, 0.8, (0.2, 0.23, 0.27), (0.46, 0.41, 0.33))
    worn = nodes.mix(nodes.noise(11), 0.3, 0.58, (0.08, 0.085, 0.09), stone)
    joints = nodes.voronoi(3.4, voronoi_dimensions="2D", feature="DISTANCE_TO_EDGE")[0]
    return nodes.finish(nodes.mix(joints, 0.02, 0.05, (0.04, 0.055, 0.025), worn))


def lathe(
    profile: Sequence[tuple[float, float]],
    modulation: Callable[[float, float], float],
    material: Any,
    world_from_part: Matrix,
) -> None:
    """Spin a profile of (radius, height) round Z. `modulation(angle, height)` scales the radius."""
    angles = [math.tau * side / SIDES for side in range(SIDES)]
    points = []
    for radius, z in profile:
        for angle in angles:
            modulated = radius * modulation(angle, z)
            points.append(world_from_part @ Vector((modulated * math.cos(angle), modulated * math.sin(angle), z)))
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


def ring_noise(angle: float, height: float, frequency: float) -> float:
    return float(noise.noise(Vector((frequency * math.cos(angle), frequency * math.sin(angle), 4 * height))))


def build_scene() -> None:
    def roots(angle: float, height: float) -> float:
        lobes = (0.5 + 0.5 * math.sin(5 * angle + math.sin(2 * angle))) ** 2
        return 1 + 0.42 * lobes * math.exp(-height / 0.08) + 0.07 * ring_noise(angle, height, 4)

    def uneven(angle: float, height: float) -> float:
        return 1 + 0.08 * ring_noise(angle, height, 1.2)

    stump = [(0.35, -0.02), (0.33, 0.03), (0.29, 0.1), (0.275, 0.2), (0.28, 0.28), (0.275, 0.3), (0.25, 0.3), (0, 0.3)]
    lathe(stump, roots, stump_material(), Matrix())
    stem = [(0.11, -0.06), (0.115, 0.05), (0.075, 0.16), (0.06, 0.27), (0.095, 0.28), (0.058, 0.33), (0.06, 0.4)]
    gills = [(0.2, 0.395), (0.29, 0.38)]
    cap = [(0.28, 0.38), (0.315, 0.385), (0.3, 0.45), (0.21, 0.55), (0.09, 0.6), (0, 0.605)]
    pale = stem_material()
    red = cap_material()
    for x, y, tilt, size in ((-0.06, 0.02, -0.12, 1.0), (0.16, -0.09, 0.42, 0.45), (0.08, 0.18, 0.25, 0.32)):
        world_from_part = Matrix.Translation((x, y, 0.29)) @ Matrix.Rotation(tilt, 4, "Y") @ Matrix.Scale(size, 4)
        lathe(stem + gills, uneven, pale, world_from_part)
        lathe(cap, uneven, red, world_from_part)
    bpy.ops.mesh.primitive_plane_add(size=60)
    bpy.context.object.data.materials.append(paving_material())
    bpy.ops.object.light_add(type="SUN", rotation=(0.9, 0.1, 0.8))
    sun = bpy.context.object.data
    sun.energy = 1.6
    sun.angle = 0.9
    world = bpy.context.scene.world = bpy.data.worlds.new("sky")
    world.use_nodes = True
    world.node_tree.nodes["Background"].inputs[0].default_value = (0.9, 0.96, 1.05, 1)


def photograph(folder: Path, every: int) -> None:
    scene = bpy.context.scene
    jitter = random.Random(1)
    bpy.ops.object.camera_add()
    camera = scene.camera = bpy.context.object
    camera.data.lens = 42
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 10
    scene.cycles.max_bounces = 3
    scene.cycles.filter_width = 1.2
    scene.render.use_persistent_data = True
    scene.render.resolution_x, scene.render.resolution_y = 640, 480
    scene.render.image_settings.file_format = "JPEG"
    scene.render.image_settings.quality = 78
    scene.view_settings.view_transform = "Standard"
    stations = [(degrees, (step + degrees / 36) / count) for degrees, count in RINGS for step in range(count)]
    for number, (degrees, turn) in list(enumerate(stations))[::every]:
        elevation = math.radians(degrees + jitter.uniform(-3, 3))
        azimuth = math.tau * turn
        horizontal = math.cos(elevation)
        back = Vector((horizontal * math.cos(azimuth), horizontal * math.sin(azimuth), math.sin(elevation)))
        aim = Vector((jitter.gauss(0, 0.02), jitter.gauss(0, 0.02), jitter.gauss(0.4, 0.02)))
        camera.location = aim + back * jitter.uniform(2.0, 2.2)
        camera.rotation_euler = back.to_track_quat("Z", "Y").to_euler()
        camera.rotation_euler.rotate_axis("Z", jitter.gauss(0, 0.03))
        scene.view_settings.exposure = jitter.gauss(0, 0.12)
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
