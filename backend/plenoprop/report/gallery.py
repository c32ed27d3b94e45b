"""The pictures in a job's report."""

from dataclasses import replace

import cv2
import numpy as np

from ..asset.building import Asset, spread_shots
from ..asset.viewing import Viewer
from ..capture.model import Shot
from ..field.model import Field
from ..geometry import Array, Camera, Lens, fit_within, look_at, transform
from ..pictures import as_bytes, on_white
from ..surface.silhouettes import cut_to
from .page import Gallery

COMPARED, SIDE, MAP_SIDE = 2, 340, 480
TURNS, RISE, ZOOM = 4, 0.35, 4.0
BACKDROP = 0.3


def on_backdrop(covered: Array, colours: Array) -> Array:
    picture = np.full((*covered.shape, 3), BACKDROP)
    picture[covered] = colours
    return as_bytes(picture)


def round_about(vertices: Array, object_from_solve: Array, first: Array, side: int = SIDE) -> list[Camera]:
    """Level cameras round a mesh, starting from the side of the point `first`."""
    points = transform(object_from_solve, vertices)
    centre, lens = (points.min(0) + points.max(0)) / 2, Lens(side, side, ZOOM * side, ZOOM * side, side / 2, side / 2)
    distance, (x, y, _) = (
        2.1 * ZOOM * np.linalg.norm(points - centre, axis=1).max(),
        transform(object_from_solve, first) - centre,
    )
    turns = np.arctan2(y, x) + np.arange(TURNS) * 2 * np.pi / TURNS
    ways = np.column_stack([np.cos(turns) * np.cos(RISE), np.sin(turns) * np.cos(RISE), np.full(TURNS, np.sin(RISE))])
    return [
        Camera(lens, look_at(centre + distance * way, centre)).moved(np.linalg.inv(object_from_solve)) for way in ways
    ]


def comparison(shot: Shot, field: Field, viewer: Viewer | None) -> dict[str, Array]:
    """Cut down to the prop, once there is one."""
    camera = shot.camera
    if viewer:
        pixels = camera.project(viewer.mesh.vertices)[0]
        first, last = (bound.clip(0, shot.photo.size) for bound in (pixels.min(0), pixels.max(0)))
        side = int(min(1.1 * (last - first).max() + 16, *shot.photo.size))
        left, top = ((first + last - side) / 2).clip(0, np.subtract(shot.photo.size, side))
        camera = replace(camera, lens=camera.lens.cropped(left, top, side, side))
    camera = camera.resized(*fit_within((camera.lens.width, camera.lens.height), SIDE))
    pictures = {"Photo": as_bytes(on_white(cut_to(shot, camera))), "Field": as_bytes(field.layers(camera).colour)}
    if viewer:
        sight = viewer.look(camera)
        pictures["Asset"] = on_backdrop(sight.covered, sight.textured)
    return pictures


def illustrate(field: Field, shots: list[Shot], held_out: bool, asset: tuple[Asset, Array] | None) -> Gallery:
    """`asset` comes with an upright frame."""
    gallery, viewer = Gallery(), asset and Viewer(asset[0], asset[0].base_colour)
    for shot in spread_shots(shots, COMPARED):
        title = f"{shot.photo.name}, which was {'held out' if held_out else 'trained on'}"
        gallery.comparisons[title] = comparison(shot, field, viewer)
    if asset and viewer:
        sights = [viewer.look(camera) for camera in round_about(asset[0].vertices, asset[1], shots[0].camera.position)]
        gallery.turns["Textured"] = np.hstack([on_backdrop(sight.covered, sight.textured) for sight in sights])
        gallery.turns["As clay"] = np.hstack([on_backdrop(sight.covered, sight.clay) for sight in sights])
        maps = {"Base colour": asset[0].base_colour, "Normal": asset[0].normal_map, "Occlusion": asset[0].occlusion}
        gallery.maps = {
            name: cv2.resize(own, (MAP_SIDE,) * 2, interpolation=cv2.INTER_AREA) for name, own in maps.items()
        }
    return gallery
