"""A scene with known truth: a ball on a block on a floor, ray-traced in NumPy with a mottled paint."""

import json
from dataclasses import dataclass

import av
import numpy as np
from PIL import Image
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from plenoprop.geometry import OPENGL_FROM_OPENCV, Camera, Lens, look_at, unit

BALL, RADIUS = np.array([0.05, 0, 0.62]), 0.3
BLOCK_LOW, BLOCK_HIGH = np.array([-0.3, -0.2, 0]), np.array([0.3, 0.2, 0.38])
HEIGHT = BALL[2] + RADIUS
LENS = Lens(400, 300, 420, 420, 200, 150)
NOISE = np.random.default_rng(0).random((3, 32, 32, 32))


def distance_to_prop(points):
    beyond = np.abs(points - (BLOCK_LOW + BLOCK_HIGH) / 2) - (BLOCK_HIGH - BLOCK_LOW) / 2
    block = np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(1).clip(max=0)
    return np.minimum(block, np.linalg.norm(points - BALL, axis=1) - RADIUS)


def paint(points):
    def layer(scale):
        return np.stack([map_coordinates(plane, points.T * scale, order=1, mode="grid-wrap") for plane in NOISE], 1)

    return (0.45 + 0.7 * (layer(7.3) - 0.5) + 0.8 * (layer(23)[:, :1] - 0.5)).clip(0.03, 0.85)


def rays_of(camera):
    lens = camera.lens
    u, v = np.meshgrid(np.arange(lens.width) + 0.5, np.arange(lens.height) + 0.5)
    ideal = seen = np.stack([(u - lens.cx) / lens.fx, (v - lens.cy) / lens.fy], -1).reshape(-1, 2)
    for _ in range(20 * bool(lens.k1)):
        ideal = seen / (1 + lens.k1 * (ideal**2).sum(1, keepdims=True))
    return unit(np.pad(ideal, ((0, 0), (0, 1)), constant_values=1)) @ camera.pose[:3, :3].T


def reach_prop(eye, rays):
    with np.errstate(all="ignore"):
        middle = rays @ (BALL - eye)
        ball = middle - np.sqrt(RADIUS**2 - ((BALL - eye) ** 2).sum() + middle**2)
        sides = np.sort([(BLOCK_LOW - eye) / rays, (BLOCK_HIGH - eye) / rays], 0)
    return np.fmin(ball, np.where(sides[0].max(1) < sides[1].min(1), sides[0].max(1), np.inf))


def depth(camera):
    """Of the prop, along the camera's axis."""
    rays = rays_of(camera)
    return (reach_prop(camera.position, rays) * (rays @ camera.pose[:3, 2])).reshape(camera.lens.height, -1)


def trace(camera, turn=0.0, plain=False):
    """Colours, and whether each pixel shows the prop. `turn` spins the prop alone, as a turntable does."""
    lens, spin, rays = camera.lens, Rotation.from_euler("z", turn).as_matrix(), rays_of(camera)
    eye, turned = camera.position @ spin, rays @ spin
    prop, floor = reach_prop(eye, turned), eye[2] / np.maximum(-rays[:, 2], 1e-9)
    hit, ground = np.isfinite(prop), ~np.isfinite(prop) & (floor < 7)
    colours = np.full(rays.shape, [0.6, 0.7, 0.8])
    colours[hit] = paint(eye + prop[hit, None] * turned[hit]) * [1.1, 0.8, 0.6]
    ground &= not plain
    colours[ground] = paint(0.45 * (camera.position + floor[ground, None] * rays[ground]) + 1.7)
    return colours.reshape(lens.height, lens.width, 3), hit.reshape(lens.height, lens.width)


def ring(count, lens=LENS):
    turns, rises = np.arange(count) * 2 * np.pi / count, np.radians(np.resize([20, 32, 44, 32], count))
    away = np.stack([np.cos(turns) * np.cos(rises), np.sin(turns) * np.cos(rises), np.sin(rises)], 1)
    return [Camera(lens, look_at([0, 0, 0.45] + 2.1 * step, np.array([0, 0, 0.45]))) for step in away]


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


def spun(camera, turn):
    spin = np.eye(4)
    spin[:3, :3] = Rotation.from_euler("z", -turn).as_matrix()
    return camera.moved(spin)


def turntable(folder, plain):
    """Two rings, from a camera that shakes."""
    random, stations, true, covers = np.random.default_rng(0), ring(36), {}, {}
    for level, step in np.ndindex(2, 18):
        eye, turn, name = stations[2 * level].position, (step + level / 2) * np.pi / 9, f"{level}_{step:02}.jpg"
        camera = Camera(LENS, look_at(eye + random.normal(0, 0.002, 3), random.normal([0, 0, 0.45], 0.012)))
        colours, covers[name] = trace(camera, turn, plain)
        save(folder / name, colours * random.uniform(0.95, 1.05) + random.normal(0, 0.004, colours.shape))
        true[name] = spun(camera, turn)
    return true, covers


def write_video(path, frames, turn=0, rate=30, codec="libx264", pixels="yuv444p", mirrored=False, **tags):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, options={"crf": "8", "preset": "ultrafast"})
        for name, value in (tags | {"height": len(frames[0]), "width": frames[0].shape[1], "pix_fmt": pixels}).items():
            setattr(stream.codec_context, name, value)
        stream.set_display_rotation(turn, hflip=mirrored)
        for picture in frames:
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(picture), "rgb24" if picture.itemsize == 1 else "rgb48le"
            )
            container.mux(stream.encode(frame.reformat(format=pixels, dst_colorspace=tags.get("colorspace"))))
        container.mux(stream.encode())


def write_nerf_synthetic(folder, count=27, lens=None):
    """Masked and posed, with every ninth photo in the test split. Both splits use the same stems."""
    lens, frames = lens or LENS.resized(200, 150), {"train": [], "test": []}
    for number, camera in enumerate(ring(count, lens)):
        split = "train" if number % 9 else "test"
        name = f"./{split}/r_{len(frames[split])}"
        save(folder / f"{name}.png", *trace(camera))
        frames[split].append({"file_path": name, "transform_matrix": (camera.pose @ OPENGL_FROM_OPENCV).tolist()})
    for split, own in frames.items():
        top = {"camera_angle_x": 2 * np.arctan(lens.width / 2 / lens.fx), "frames": own}
        (folder / f"transforms_{split}.json").write_text(json.dumps(top))


def write_transforms(folder, cameras, gains):
    """Masked, with a lens in each frame."""
    frames = []
    for number, (camera, gain) in enumerate(zip(cameras, gains, strict=True)):
        (colours, covered), lens = trace(camera), camera.lens
        save(folder / f"{number:02}.png", colours * gain, covered)
        frame = {"w": lens.width, "h": lens.height, "fl_x": lens.fx, "cx": lens.cx, "cy": lens.cy, "k1": lens.k1}
        pose = (camera.pose @ OPENGL_FROM_OPENCV).tolist()
        frames.append(frame | {"file_path": f"{number:02}.png", "transform_matrix": pose})
    (folder / "transforms.json").write_text(json.dumps({"frames": frames}))


def write_llff(folder, cameras, nearest):
    """With the photos at a quarter of the size that the table states."""
    rows = []
    for number, camera in enumerate(cameras):
        save(folder / "images_4" / f"{number:02}.png", trace(camera)[0])
        (right, down, forward, position), lens = camera.pose[:3].T, camera.lens
        columns = [down, right, -forward, position, 4 * np.array([lens.height, lens.width, lens.fx])]
        rows.append([*np.column_stack(columns).ravel(), nearest, 9])
    np.save(folder / "poses_bounds.npy", rows)


def write_nsvf(folder, cameras):
    (folder / "pose").mkdir(parents=True)
    for number, camera in enumerate(cameras):
        name = f"{0 if number % 9 else 1}_{number:02}"
        save(folder / "rgb" / f"{name}.png", trace(camera)[0])
        np.savetxt(folder / "pose" / f"{name}.txt", camera.pose)
    lens = cameras[0].lens
    np.savetxt(
        folder / "intrinsics.txt", [[lens.fx, 0, lens.cx, 0], [0, lens.fy, lens.cy, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    )
