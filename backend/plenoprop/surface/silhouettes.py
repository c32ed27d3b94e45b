"""The SDF's training set: the photos cropped to the prop and normalised in contrast, with its silhouette for a mask.

The field gets a prop's silhouette right even where its depth is wrong, since it has to hide what is behind.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.device import Device
from plenoprop_kernels.tables import TILE, UNKNOWN_ALPHA, Ray, Views

from ..capture.cropping import crop_photo
from ..capture.model import Shot
from ..capture.photos import in_threads
from ..field.model import Field
from ..geometry import Array, Camera
from ..pictures import as_bytes
from ..progress import Meter
from ..views import make_views, packed
from .fusion import FAR, fuse, unproject

DETAIL_SIGMA = 3.0  # pixels: the blur that parts fine pattern from broad shading
BASE_GAIN = 0.8  # on broad shading
DETAIL_CONTRAST = 0.16  # the RMS that fine pattern is brought to, where white is 1
NOISE_FLOOR = 0.012  # the RMS under which fine pattern is amplified no further
HULL_OUTLIERS = 0.02  # the share of the views that may see the background through a point of the visual hull
OCCLUSION_MARGIN = 4  # voxels by which a thing must hide the prop for a pixel to say nothing


@dataclass
class Silhouettes:
    device: Device
    cameras: list[Camera]
    views: Views  # packed RGBA, with the silhouette for alpha
    importance: Tensor  # for each tile, whether it is on the prop or beside it
    points: Array  # the sparse ones on the prop
    ground: float  # the height under which the prop cannot be told from its floor
    depths: Views  # the field's

    def views_through(self, points: Array) -> Array:
        """For each point, the photos that see the background through it."""
        # As depth maps that see all along a background pixel's ray, and nothing along any other.
        carving = self.views._replace(pixels=torch.where(self.views.pixels >> 24 == 0, FAR, -FAR))
        return fuse(self.device, carving, points, 1).seen

    def in_visual_hull(self, points: Array) -> Array:
        """Whether each point is within the silhouette of next to every photo."""
        return self.views_through(points) <= HULL_OUTLIERS * len(self.cameras)


def normalise_contrast(picture: Array, gain: list[float], mask: Array) -> Array:
    """Fine pattern is brought to one contrast, however dark the paint. Broad shading and gloss are played down.

    The local means are taken over the pixels in `mask` alone, by normalised convolution.
    """

    def blurred(values: Array) -> Array:
        return cv2.GaussianBlur(values, (0, 0), DETAIL_SIGMA)

    colours = picture[..., :3] / (255 * np.array(gain, np.float32))
    weights = mask.astype(np.float32)
    coverage = blurred(weights) + 1e-4
    base = blurred(colours * weights[..., None]) / coverage[..., None]
    detail = colours - base
    channel_mean = np.full((1, 3), 1 / 3)
    variance = blurred(cv2.transform(detail * detail, channel_mean) * weights) / coverage
    detail_gain = DETAIL_CONTRAST / np.sqrt(variance + NOISE_FLOOR**2)
    return as_bytes(0.5 + BASE_GAIN * (base - 0.5) + detail * detail_gain[..., None])


def tiles_near(mask: Array) -> Array:
    """For each tile of a picture, whether the mask is set in it or within two pixels."""
    dilated = cv2.dilate(mask.view(np.uint8), np.ones((5, 5)))
    tops, lefts = (np.arange(0, side, TILE) for side in dilated.shape)
    return np.maximum.reduceat(np.maximum.reduceat(dilated, tops, 0), lefts, 1).ravel()


def trace_silhouettes(
    shots: list[Shot],
    cameras: list[Camera],
    depths: Views,
    fused_prop: Field,
    in_prop: Callable[[Array], Array],
    points: Array,
    ground: float,
    meter: Meter,
) -> Silhouettes:
    """`depths` are the field's, through `cameras`. `fused_prop` is the prop alone, as a narrow band."""
    device = fused_prop.device
    pictures = []
    tile_importances = []
    crops = in_threads(lambda number: crop_photo(shots[number], cameras[number]), range(len(shots)))
    for number, picture in enumerate(meter.track(crops, len(shots))):
        shot = shots[number]
        shape = picture.shape[:2]

        hits, rays = unproject(device, depths, number)
        on_prop = in_prop(hits).reshape(shape)
        field_depth = rays[:, Ray.DEPTH].clone()
        misses_field = (field_depth == FAR).cpu().numpy().reshape(shape)

        device.find_depths(fused_prop.grid, rays)
        prop_depth = rays[:, Ray.DEPTH]
        meets_prop = prop_depth > 0
        below_ground = meets_prop & (rays[:, Ray.ORIGIN + 2] + prop_depth * rays[:, Ray.DIRECTION + 2] < ground)
        occluded = prop_depth > field_depth + OCCLUSION_MARGIN * fused_prop.voxel_size
        unknown = (below_ground | occluded).cpu().numpy().reshape(shape) & ~on_prop

        if shot.photo.masked:
            alpha = picture[..., 3] * (on_prop | misses_field)
        else:
            alpha = cv2.GaussianBlur(on_prop * np.uint8(255), (3, 3), 0.6)
            unknown |= picture[..., 3] < 128  # a mask hides a passer-by there
        picture[..., :3] = normalise_contrast(picture, shot.gain, alpha > 127)
        picture[..., 3] = np.where(unknown, UNKNOWN_ALPHA, alpha)
        tile_importances.append(tiles_near(on_prop | meets_prop.cpu().numpy().reshape(shape)))
        pictures.append(packed(picture))
    importance = torch.from_numpy(np.concatenate(tile_importances)).to(device.torch, torch.float32)
    views = make_views(device, cameras, pictures, torch.int32)
    return Silhouettes(device, cameras, views, importance, points, ground, depths)
