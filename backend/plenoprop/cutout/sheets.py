"""Mask2Mesh: each mask is triangulated in the image plane, and its vertices are lifted through a vertex map."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy import ndimage

from ..geometry import Array
from ..protocol.errors import Refusal
from ..protocol.settings import CutoutSettings
from .depths import DISCONTINUITY, depths_of, without_spill
from .triangulation import triangulate

Box = tuple[slice, slice]
Crop = tuple[str, Array, Box | None]  # a name, a mask cropped to its padded box, and that box unless the mask is empty
BACKGROUND = "background"
MOST_MASKS = 2000
STEEPEST = 12  # a triangle's depth against its width, past which it spans a discontinuity
CARD_GAP = 1e-3  # between flat cards, so that those which overlap do not flicker
PROBES = np.array([[2, 2, 2], [3, 3, 0], [0, 3, 3], [3, 0, 3]]) / 6  # barycentric: the centroid, the edges' middles


@dataclass
class Sheet:
    name: str
    vertices: Array  # in the map's frame. Flat cards have OpenCV's axes, on a picture 1 high
    uvs: Array  # from the picture's bottom left corner
    faces: Array  # anticlockwise, as the picture shows them


@dataclass
class Cutouts:
    sheets: list[Sheet] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # name, reason


def at_positions(image: Array, positions: Array) -> Array:
    return image[positions[:, 1].astype(int), positions[:, 0].astype(int)]


def valid_faces(positions: Array, faces: Array, points: Array, depths: Array) -> Array:
    """Those that touch no missing data, and span no discontinuity."""
    x, y = (PROBES @ positions[faces]).astype(int).T
    corner_depths = at_positions(depths, positions)[faces]
    nearest = corner_depths.min(1)
    depth_spans = np.ptp(corner_depths, axis=1)
    valid = (nearest > 0) & (depths[y, x] > 0).all(0)
    doubtful = valid & (depth_spans > DISCONTINUITY * nearest)
    if doubtful.any():
        projected = points[faces[doubtful], :2] / corner_depths[doubtful, :, None]
        projected_widths = np.ptp(projected, axis=1).max(1)
        valid[doubtful] = depth_spans[doubtful] < STEEPEST * nearest[doubtful] * projected_widths
    return faces[valid]


def make_sheet(
    name: str, mask: Array, box: Box, size: Array, vertex_map: Array | None, settings: CutoutSettings
) -> Sheet | str:
    """Or the reason why there is none. `mask` and `vertex_map` are cropped to `box`; `size` is the picture's."""
    corner = np.array([box[1].start, box[0].start])
    if vertex_map is not None:
        depths = depths_of(vertex_map, settings.least_depth)
        if name != BACKGROUND:
            mask = without_spill(mask, depths)
    positions, faces = triangulate(mask, corner, settings)
    if not len(faces):
        return f"it is too thin to triangulate at {settings.outline_step} pixels"
    if vertex_map is None:
        points = np.pad((positions + corner - size / 2) / size[1], ((0, 0), (0, 1)))
    else:
        points = at_positions(vertex_map, positions)
        faces = valid_faces(positions, faces, points, depths)
        if not len(faces):
            return f"the map has no depth of {settings.least_depth:g} or more under it"
    used, faces = np.unique(faces, return_inverse=True)
    uvs = (positions[used] + corner) / size * [1, -1] + [0, 1]
    index_type = np.uint16 if len(used) < 1 << 16 else np.uint32
    return Sheet(name, points[used].astype(np.float32), uvs.astype(np.float32), faces.reshape(-1, 3).astype(index_type))


def padded(box: Box) -> Box:
    """By a pixel on each side."""
    rows, columns = box
    return slice(max(rows.start - 1, 0), rows.stop + 1), slice(max(columns.start - 1, 0), columns.stop + 1)


def crop_masks(masks: Mapping[str, Array]) -> Iterator[Crop]:
    for name, mask in masks.items():
        left, top, width, height = cv2.boundingRect((mask > 0).view(np.uint8))
        box = padded((slice(top, top + height), slice(left, left + width)))
        yield name, mask[box] > 0, box if width else None


def crop_labels(label_image: Array) -> Iterator[Crop]:
    labels = label_image.view(np.uint8) if label_image.dtype == bool else label_image
    original_values = None
    if labels.dtype.kind not in "iu" or labels.max() >= 1 << 16:
        # The added row of zeros keeps label 0 for what no mask covers.
        original_values, labels = np.unique(np.pad(labels, ((0, 1), (0, 0))).clip(0), return_inverse=True)
        labels = labels[:-1]
    boxes = {label: padded(box) for label, box in enumerate(ndimage.find_objects(labels), 1) if box}
    if len(boxes) > MOST_MASKS:
        raise Refusal(
            f"The masks hold over {MOST_MASKS:,} labels. Give each thing one exact level or colour, in a PNG."
        )
    for label, box in boxes.items():
        value = label if original_values is None else original_values[label]
        yield f"mask_{value:g}", labels[box] == label, box


def check_shapes(images: list[Array], vertex_map: Array | None) -> None:
    shapes = {image.shape for image in images}
    if vertex_map is not None:
        shapes.add(vertex_map.shape[:2])
    map_is_xyz = vertex_map is None or vertex_map.shape[2:] == (3,)
    if len(shapes) != 1 or images[0].ndim != 2 or not map_is_xyz:
        raise Refusal(
            f"The masks must be (height, width) and the map (height, width, 3). Their sizes are {sorted(shapes)}."
        )


def make_cutouts(masks: Array | Mapping[str, Array], vertices: Array | None, settings: CutoutSettings) -> Cutouts:
    """From a label image, or from masks by their names. With no vertex map, the sheets are flat cards."""
    images = list(masks.values()) if isinstance(masks, Mapping) else [masks]
    check_shapes(images, vertices)
    height, width = images[0].shape
    crops = list(crop_masks(masks) if isinstance(masks, Mapping) else crop_labels(masks))
    if settings.background:
        uncovered = ~np.any([image > 0 for image in images], 0)
        crops.append((BACKGROUND, uncovered, (slice(0, height), slice(0, width))))
    card_gap = CARD_GAP if vertices is None else 0.0
    cutouts = Cutouts()
    for number, (name, mask, box) in enumerate(crops):
        if box is None:
            cutouts.skipped[name] = "it is empty"
            continue
        vertex_map = None if vertices is None else vertices[box]
        sheet = make_sheet(name, mask, box, np.array([width, height]), vertex_map, settings)
        if isinstance(sheet, str):
            cutouts.skipped[name] = sheet
        else:
            sheet.vertices[:, 2] += card_gap * number
            cutouts.sheets.append(sheet)
    return cutouts
