"""The photos as the refinement sees them: cut down to the prop, with its outline for a mask.

The field gets a prop's outline right even where its depth is wrong, since it has to hide what is behind.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.tables import TILE, UNKNOWN_ALPHA, Ray, Views

from ..capture.model import Shot
from ..capture.photos import decode, in_threads
from ..field.model import Field
from ..geometry import Array, Camera
from ..pictures import as_bytes
from ..progress import Meter
from ..views import make_views, packed
from .fusion import FAR, fuse, hits_in

PATTERN, BROAD, CONTRAST, NOISE = 3.0, 0.8, 0.16, 0.012
STRAY_VIEWS = 0.02
IN_FRONT = 4  # voxels by which a thing must hide the prop for a pixel to say nothing


@dataclass
class Silhouettes:
    device: Device
    cameras: list[Camera]
    views: Views
    importance: Tensor  # for each tile, whether it is on the prop or beside it
    points: Array  # the sparse ones on the prop
    ground: float  # the height under which the prop cannot be told from its floor
    depths: Views  # the field's

    def in_hull(self, points: Array) -> Array:
        """Whether each point is within the outline of next to every photo."""
        clear = self.views._replace(pixels=torch.where(self.views.pixels >> 24 == 0, FAR, -FAR))
        return fuse(self.device, clear, points, 1).seen <= STRAY_VIEWS * len(self.cameras)


def cut_to(shot: Shot, camera: Camera) -> Array:
    """The part of the photo that `camera` frames, at its size."""
    whole, part = shot.camera.lens, camera.lens
    picture = decode(shot.photo, math.ceil(max(shot.photo.size) * part.fx / whole.fx))
    own = whole.resized(*picture.shape[1::-1])
    x, y = own.fx / part.fx, own.fy / part.fy
    source = np.array([[x, 0, (0.5 - part.cx) * x + own.cx - 0.5], [0, y, (0.5 - part.cy) * y + own.cy - 0.5]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(picture, source, (part.width, part.height), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def evened(picture: Array, gain: list[float], prop: Array) -> Array:
    """Fine pattern is brought to one contrast, however dark the paint. Broad shading and gloss are played down."""
    colours, on = picture[..., :3] / (255 * np.array(gain, np.float32)), prop.astype(np.float32)
    cover = cv2.GaussianBlur(on, (0, 0), PATTERN) + 1e-4
    broad = cv2.GaussianBlur(colours * on[..., None], (0, 0), PATTERN) / cover[..., None]
    fine = colours - broad
    energy = cv2.GaussianBlur(cv2.transform(fine * fine, np.full((1, 3), 1 / 3)) * on, (0, 0), PATTERN) / cover
    return as_bytes(0.5 + BROAD * (broad - 0.5) + fine * (CONTRAST / np.sqrt(energy + NOISE**2))[..., None])


def trace_silhouettes(
    shots: list[Shot],
    cameras: list[Camera],
    depths: Views,
    start: Field,
    in_prop: Callable[[Array], Array],
    points: Array,
    ground: float,
    meter: Meter,
) -> Silhouettes:
    """`depths` are the field's, through `cameras`. `start` is the fused prop alone."""
    device, pictures, importance = start.device, [], []
    photos = in_threads(lambda number: cut_to(shots[number], cameras[number]), range(len(shots)))
    for number, picture in enumerate(meter.track(photos, len(shots))):
        (hits, rays), photo = hits_in(device, depths, number), shots[number].photo
        prop, depth = in_prop(hits).reshape(picture.shape[:2]), rays[:, Ray.DEPTH].clone()
        device.find_depths(start.grid, rays)
        met, nothing = rays[:, Ray.DEPTH], (depth == FAR).cpu().numpy()
        sunk = (met > 0) & (rays[:, Ray.ORIGIN + 2] + met * rays[:, Ray.DIRECTION + 2] < ground)
        covered = (sunk | (met > depth + IN_FRONT * start.voxel_size)).cpu().numpy()
        if photo.masked and not photo.rough_mask:
            alpha = picture[..., 3] * (prop | nothing.reshape(prop.shape))
        else:
            alpha = cv2.GaussianBlur(prop * np.uint8(255), (3, 3), 0.6)
        picture[..., :3] = evened(picture, shots[number].gain, alpha > 127)
        picture[..., 3] = np.where(covered.reshape(prop.shape) & ~prop, UNKNOWN_ALPHA, alpha)
        near = cv2.dilate(
            (prop | (rays[:, Ray.DEPTH] > 0).cpu().numpy().reshape(prop.shape)).view(np.uint8), np.ones((5, 5))
        )
        steps = [np.arange(0, side, TILE) for side in near.shape]
        importance.append(np.maximum.reduceat(np.maximum.reduceat(near, steps[0], 0), steps[1], 1).ravel())
        pictures.append(packed(picture))
    tiles = torch.from_numpy(np.concatenate(importance)).to(device.torch, torch.float32)
    return Silhouettes(
        device, cameras, make_views(device, cameras, pictures, torch.int32), tiles, points, ground, depths
    )
