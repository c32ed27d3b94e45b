"""A scene with known truth: a ball on a block on a floor, ray-traced in NumPy with a mottled paint."""

import json
from dataclasses import dataclass

import av
import numpy as np
from PIL import Image
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from plenoprop.geometry import OPENGL_FROM_OPENCV, Camera, Lens, look_at, unit
from plenoprop.lattice import Lattice
from plenoprop.surface.isosurface import extract_isosurface
from plenoprop.surface.volume import Volume

BALL = np.array([0.05, 0, 0.62])
RADIUS = 0.3
BLOCK_LOW = np.array([-0.3, -0.2, 0])
BLOCK_HIGH = np.array([0.3, 0.2, 0.38])
HEIGHT = BALL[2] + RADIUS
LENS = Lens(400, 300, 420, 420, 200, 150)
NOISE = np.random.default_rng(0).random((3, 32, 32, 32))


def distance_to_prop(points):
    """The prop's SDF."""
    beyond = np.abs(points - (BLOCK_LOW + BLOCK_HIGH) / 2) - (BLOCK_HIGH - BLOCK_LOW) / 2
    block = np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(1).clip(max=0)
    return np.minimum(block, np.linalg.norm(points - BALL, axis=1) - RADIUS)


def mesh_of(sdf, cell):
    lattice = Lattice.filling(np.array([-0.5, -0.5, -0.1]), np.array([0.5, 0.5, 1.0]), cell, 8)

    def fill(first, last):
        part = lattice.part(first, last)
        return sdf(part.points(np.ones(part.shape, bool))).reshape(part.shape) / (3 * cell)

    return extract_isosurface(Volume.build(lattice, fill))


def paint(points):
    def octave(scale):
        return np.stack([map_coordinates(plane, points.T * scale, order=1, mode="grid-wrap") for plane in NOISE], 1)

    return (0.45 + 0.7 * (octave(7.3) - 0.5) + 0.8 * (octave(23)[:, :1] - 0.5)).clip(0.03, 0.85)


def rays_of(camera):
    """A unit direction for each pixel, in the world."""
    lens = camera.lens
    u, v = np.meshgrid(np.arange(lens.width) + 0.5, np.arange(lens.height) + 0.5)
    distorted = np.stack([(u - lens.cx) / lens.fx, (v - lens.cy) / lens.fy], -1).reshape(-1, 2)
    undistorted = distorted
    if lens.k1 or lens.k2 or lens.k4:
        for _ in range(20):
            r2 = (undistorted**2).sum(1, keepdims=True)
            undistorted = distorted / (1 + lens.k1 * r2 + lens.k2 * r2**2 + lens.k4 * r2**4)
    if lens.fisheye:
        angles = np.linalg.norm(undistorted, axis=1, keepdims=True)
        undistorted = undistorted * np.tan(angles) / angles
    return unit(np.pad(undistorted, ((0, 0), (0, 1)), constant_values=1)) @ camera.pose[:3, :3].T


def intersect_prop(origin, rays):
    """The distance along each ray, which is infinite where it misses."""
    with np.errstate(all="ignore"):
        closest_approach = rays @ (BALL - origin)
        ball = closest_approach - np.sqrt(RADIUS**2 - ((BALL - origin) ** 2).sum() + closest_approach**2)
        slab_entries, slab_exits = np.sort([(BLOCK_LOW - origin) / rays, (BLOCK_HIGH - origin) / rays], 0)
    entry = slab_entries.max(1)
    block = np.where(entry < slab_exits.min(1), entry, np.inf)
    return np.fmin(ball, block)


def depth(camera):
    """Of the prop, along the camera's axis."""
    rays = rays_of(camera)
    return (intersect_prop(camera.position, rays) * (rays @ camera.pose[:3, 2])).reshape(camera.lens.height, -1)


def trace(camera, turn=0.0, plain=False):
    """Colours, and whether each pixel shows the prop. `turn` spins the prop alone, as a turntable does.

    A plain scene has no floor.
    """
    rays = rays_of(camera)
    world_from_prop = Rotation.from_euler("z", turn).as_matrix()
    prop_origin = camera.position @ world_from_prop
    prop_rays = rays @ world_from_prop
    to_prop = intersect_prop(prop_origin, prop_rays)
    on_prop = np.isfinite(to_prop)
    colours = np.full(rays.shape, [0.6, 0.7, 0.8])
    colours[on_prop] = paint(prop_origin + to_prop[on_prop, None] * prop_rays[on_prop]) * [1.1, 0.8, 0.6]
    if not plain:
        to_floor = prop_origin[2] / np.maximum(-rays[:, 2], 1e-9)
        on_floor = ~on_prop & (to_floor < 7)
        colours[on_floor] = paint(0.45 * (camera.position + to_floor[on_floor, None] * rays[on_floor]) + 1.7)
    shape = (camera.lens.height, camera.lens.width)
    return colours.reshape(*shape, 3), on_prop.reshape(shape)


def ring(count, lens=LENS):
    azimuths = np.arange(count) * 2 * np.pi / count
    elevations = np.radians(np.resize([20, 32, 44, 32], count))
    directions = np.stack(
        [np.cos(azimuths) * np.cos(elevations), np.sin(azimuths) * np.cos(elevations), np.sin(elevations)], 1
    )
    target = np.array([0, 0, 0.45])
    return [Camera(lens, look_at(target + 2.1 * direction, target)) for direction in directions]


def save(path, colours, alpha=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = colours if alpha is None else np.dstack([colours, alpha])
    Image.fromarray((picture.clip(0, 1) * 255).round().astype(np.uint8)).save(path, quality=95)


@dataclass
class Shoot:
    cameras: dict
    gains: dict


def shoot(folder, count=36):
    """Hand-held photos whose exposure drifts."""
    cameras = {f"{number:02}.jpg": camera for number, camera in enumerate(ring(count))}
    gains = dict(zip(cameras, np.exp(np.random.default_rng(1).uniform(-0.1, 0.1, count)), strict=True))
    for name, camera in cameras.items():
        save(folder / name, trace(camera)[0] * gains[name])
    return Shoot(cameras, gains)


def in_prop_frame(camera, turn):
    prop_from_world = np.eye(4)
    prop_from_world[:3, :3] = Rotation.from_euler("z", -turn).as_matrix()
    return camera.moved(prop_from_world)


def turntable(folder, plain):
    """Two rings, from a camera that shakes. Returns the true cameras, in the prop's frame, and the true masks."""
    random = np.random.default_rng(0)
    stations = ring(36)
    cameras = {}
    masks = {}
    for level, step in np.ndindex(2, 18):
        name = f"{level}_{step:02}.jpg"
        turn = (step + level / 2) * np.pi / 9
        position = stations[2 * level].position + random.normal(0, 0.002, 3)
        camera = Camera(LENS, look_at(position, random.normal([0, 0, 0.45], 0.012)))
        colours, masks[name] = trace(camera, turn, plain)
        save(folder / name, colours * random.uniform(0.95, 1.05) + random.normal(0, 0.004, colours.shape))
        cameras[name] = in_prop_frame(camera, turn)
    return cameras, masks


def write_video(path, frames, turn=0, rate=30, codec="libx264", pixels="yuv444p", mirrored=False, **tags):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, options={"crf": "8", "preset": "ultrafast"})
        height, width = frames[0].shape[:2]
        for name, value in (tags | {"height": height, "width": width, "pix_fmt": pixels}).items():
            setattr(stream.codec_context, name, value)
        stream.set_display_rotation(turn, hflip=mirrored)
        for picture in frames:
            source_format = "rgb24" if picture.itemsize == 1 else "rgb48le"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), source_format)
            container.mux(stream.encode(frame.reformat(format=pixels, dst_colorspace=tags.get("colorspace"))))
        container.mux(stream.encode())


def write_nerf_synthetic(folder, count=27, lens=None):
    """Masked and posed, with every ninth photo in the test split. Both splits use the same stems."""
    lens = lens or LENS.resized(200, 150)
    frames = {"train": [], "test": []}
    for number, camera in enumerate(ring(count, lens)):
        split = "train" if number % 9 else "test"
        name = f"./{split}/r_{len(frames[split])}"
        save(folder / f"{name}.png", *trace(camera))
        frames[split].append({"file_path": name, "transform_matrix": (camera.pose @ OPENGL_FROM_OPENCV).tolist()})
    for split, split_frames in frames.items():
        document = {"camera_angle_x": 2 * np.arctan(lens.width / 2 / lens.fx), "frames": split_frames}
        (folder / f"transforms_{split}.json").write_text(json.dumps(document))


def write_transforms(folder, cameras, gains):
    """Masked, with a lens in each frame."""
    frames = []
    for number, (camera, gain) in enumerate(zip(cameras, gains, strict=True)):
        colours, mask = trace(camera)
        save(folder / f"{number:02}.png", colours * gain, mask)
        lens = camera.lens
        frame = {"w": lens.width, "h": lens.height, "fl_x": lens.fx, "cx": lens.cx, "cy": lens.cy, "k1": lens.k1}
        pose = (camera.pose @ OPENGL_FROM_OPENCV).tolist()
        frames.append(frame | {"file_path": f"{number:02}.png", "transform_matrix": pose})
    (folder / "transforms.json").write_text(json.dumps({"frames": frames}))


def write_llff(folder, cameras, nearest):
    """With the photos at a quarter of the size that the table states."""
    rows = []
    for number, camera in enumerate(cameras):
        save(folder / "images_4" / f"{number:02}.png", trace(camera)[0])
        right, down, forward, position = camera.pose[:3].T
        lens = camera.lens
        columns = [down, right, -forward, position, 4 * np.array([lens.height, lens.width, lens.fx])]
        rows.append([*np.column_stack(columns).ravel(), nearest, 9])
    np.save(folder / "poses_bounds.npy", rows)


def write_nsvf(folder, cameras):
    (folder / "pose").mkdir(parents=True)
    for number, camera in enumerate(cameras):
        split = 0 if number % 9 else 1
        name = f"{split}_{number:02}"
        save(folder / "rgb" / f"{name}.png", trace(camera)[0])
        np.savetxt(folder / "pose" / f"{name}.txt", camera.pose)
    lens = cameras[0].lens
    intrinsics = [[lens.fx, 0, lens.cx, 0], [0, lens.fy, lens.cy, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    np.savetxt(folder / "intrinsics.txt", intrinsics)
