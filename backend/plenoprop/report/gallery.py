"""The pictures in a job's report."""

from dataclasses import replace

import cv2
import numpy as np

from ..asset.building import Asset
from ..asset.viewing import Viewer, as_picture
from ..capture.cropping import crop_photo
from ..capture.model import Shot, spread_shots
from ..field.model import Field
from ..geometry import Array, Camera, Lens, fit_within, look_at, transform
from ..pictures import as_bytes, on_white
from .page import Gallery
from .pattern import facing_pixels
from .relighting import relit

COMPARED_PHOTOS = 2
VIEW_SIDE = 340  # pixels
CLOSE_UP_SIDE = 440  # pixels, each of which is one of the photo's
MAP_SIDE = 480  # pixels
DISTANT_MAP_SIDE = 768  # texels, for views of the whole prop
ORBIT_VIEWS = 4
ORBIT_ELEVATION = 0.35  # radians
ORBIT_FOCAL = 4.0  # in picture widths
BACKDROP = 0.3  # grey, from 0 to 1


def on_backdrop(covered: Array, colours: Array) -> Array:
    return as_bytes(as_picture(covered, colours, BACKDROP))


def orbit_cameras(vertices: Array, object_from_solve: Array, start: Array, side: int = VIEW_SIDE) -> list[Camera]:
    """Level cameras round a mesh, in the solve's frame. The first is at the azimuth of the point `start`."""
    points = transform(object_from_solve, vertices)
    centre = (points.min(0) + points.max(0)) / 2
    distance = 2.1 * ORBIT_FOCAL * np.linalg.norm(points - centre, axis=1).max()
    x, y, _ = transform(object_from_solve, start) - centre
    azimuths = np.arctan2(y, x) + np.arange(ORBIT_VIEWS) * 2 * np.pi / ORBIT_VIEWS
    directions = np.column_stack(
        [
            np.cos(azimuths) * np.cos(ORBIT_ELEVATION),
            np.sin(azimuths) * np.cos(ORBIT_ELEVATION),
            np.full(ORBIT_VIEWS, np.sin(ORBIT_ELEVATION)),
        ]
    )
    lens = Lens(side, side, ORBIT_FOCAL * side, ORBIT_FOCAL * side, side / 2, side / 2)
    solve_from_object = np.linalg.inv(object_from_solve)
    poses = [look_at(centre + distance * direction, centre) for direction in directions]
    return [Camera(lens, pose).moved(solve_from_object) for pose in poses]


def camera_cropped_to(shot: Shot, vertices: Array) -> Camera:
    """The shot's camera, cropped to a square round the mesh."""
    pixels = shot.camera.project(vertices)[0]
    low = pixels.min(0).clip(0, shot.photo.size)
    high = pixels.max(0).clip(0, shot.photo.size)
    side = int(min(1.1 * (high - low).max() + 16, *shot.photo.size))
    left, top = ((low + high - side) / 2).clip(0, np.subtract(shot.photo.size, side))
    return replace(shot.camera, lens=shot.camera.lens.cropped(left, top, side, side))


def comparison(shot: Shot, field: Field, viewer: Viewer | None) -> dict[str, Array]:
    """A photo beside its renderings. They are cropped to the prop, once there is one."""
    camera = camera_cropped_to(shot, viewer.mesh.vertices) if viewer else shot.camera
    camera = camera.resized(*fit_within((camera.lens.width, camera.lens.height), VIEW_SIDE))
    pictures = {"Photo": as_bytes(on_white(crop_photo(shot, camera))), "Field": as_bytes(field.layers(camera).colour)}
    if viewer:
        view = viewer.render(camera)
        pictures["Base colour"] = on_backdrop(view.covered, view.textured)
    return pictures


def orbit_strips(viewer: Viewer, cameras: list[Camera]) -> dict[str, Array]:
    views = [viewer.render(camera) for camera in cameras]
    return {
        "Under another light": np.hstack(
            [on_backdrop(view.covered, relit(view, camera)) for view, camera in zip(views, cameras, strict=True)]
        ),
        "Base colour": np.hstack([on_backdrop(view.covered, view.textured) for view in views]),
        "As clay": np.hstack([on_backdrop(view.covered, view.clay) for view in views]),
    }


def close_up(shot: Shot, viewer: Viewer) -> dict[str, Array]:
    """Of the middle of what faces the photo."""
    pixels = facing_pixels(viewer, shot.camera)
    side = min(CLOSE_UP_SIDE, *shot.photo.size)
    middle = np.median(pixels, 0) if len(pixels) else np.divide(shot.photo.size, 2)
    left, top = (middle - side / 2).clip(0, np.subtract(shot.photo.size, side)).round()
    camera = replace(shot.camera, lens=shot.camera.lens.cropped(left, top, side, side))
    view = viewer.render(camera)
    return {
        "Photo": as_bytes(on_white(crop_photo(shot, camera))),
        "Texture": on_backdrop(view.covered, view.textured),
        "Clay, with the normal map": on_backdrop(view.covered, view.clay),
    }


def shrunk(image: Array, side: int) -> Array:
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)


def map_thumbnails(asset: Asset) -> dict[str, Array]:
    maps = {"Base colour": asset.base_colour, "Normal": asset.normal_map, "Occlusion": asset.occlusion}
    maps |= {"Roughness": asset.roughness, "Metal": asset.metal}
    return {name: shrunk(image, MAP_SIDE) for name, image in maps.items()}


def illustrate(field: Field, shots: list[Shot], held_out: bool, prop: tuple[Asset, Array] | None) -> Gallery:
    """`prop` is the asset, with its `object_from_solve`."""
    gallery = Gallery()
    viewer = None
    if prop:
        asset, object_from_solve = prop
        gallery.close_up = close_up(shots[0], Viewer(asset, asset.base_colour, asset.normal_map))
        maps = asset.base_colour, asset.normal_map, asset.packed_map
        viewer = Viewer(asset, *(shrunk(image, DISTANT_MAP_SIDE) for image in maps))
        cameras = orbit_cameras(asset.vertices, object_from_solve, shots[0].camera.position)
        gallery.orbits = orbit_strips(viewer, cameras)
        gallery.maps = map_thumbnails(asset)
    role = "held out" if held_out else "trained on"
    for shot in spread_shots(shots, COMPARED_PHOTOS):
        gallery.comparisons[f"{shot.photo.name}, which was {role}"] = comparison(shot, field, viewer)
    return gallery
