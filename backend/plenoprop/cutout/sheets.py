"""Triangulates masks, and lifts them through a vertex map."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy import ndimage

from ..geometry import Array
from ..protocol.errors import Refusal
from ..protocol.settings import CutoutSettings
from .depths import CLIFF, depths_of, without_spill

Box = tuple[slice, slice]
BACKGROUND = "background"
MOST_MASKS = 2000
STEEPEST = 12  # a triangle's depth against its width, past which it spans a cliff
CARD_GAP = 1e-3  # between flat cards, so that those which overlap do not flicker
PROBES = np.array([[2, 2, 2], [3, 3, 0], [0, 3, 3], [3, 0, 3]]) / 6  # a triangle's centroid, and its sides' middles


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


def sample_outlines(mask: Array, step: float) -> tuple[Array, Array]:
    """Pixels evenly along every outline, holes' too; and for each, the way out to the mask's true edge."""
    pixels, ways = [np.zeros((0, 2), np.int32)], [np.zeros((0, 2))]
    for contour in cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        chain = contour[:, 0]
        travel = np.hypot(*np.diff(chain, axis=0, append=chain[:1]).T).cumsum()
        if travel[-1] >= step:
            count = max(4, round(travel[-1] / step))
            chosen = np.searchsorted(travel, np.arange(count) * (travel[-1] / count), "right")
            pixels.append(chain[chosen])
            ways.append(chain[chosen - 2] - chain[(chosen + 2) % len(chain)])
    along = np.concatenate(ways)
    return np.concatenate(pixels), along[:, ::-1] * [0.49, -0.49] / np.abs(along).max(1, keepdims=True).clip(1)


def triangulate(mask: Array, corner: Array, settings: CutoutSettings) -> tuple[Array, Array]:
    """Positions in the mask's pixels, and faces. The grid is the whole picture's, where the mask is at `corner`."""
    rim, outwards = sample_outlines(mask, settings.outline_step)
    step, (left, top) = settings.grid_step, (settings.grid_step // 2 - corner) % settings.grid_step
    core = cv2.erode(mask.view(np.uint8), np.ones((step // 4 * 2 + 1,) * 2), borderValue=(0,))
    inner = np.argwhere(core[top::step, left::step])[:, ::-1] * step + [left, top]
    pixels, numbers = np.concatenate([inner, rim]), np.empty(mask.shape, np.int32)
    numbers[pixels[:, 1], pixels[:, 0]] = np.arange(len(pixels))
    reach = 30 * max(mask.shape)  # its three helper points must be far away, or faces at the hull go missing
    delaunay = cv2.Subdiv2D((-reach, -reach, 2 * reach, 2 * reach))
    if len(pixels):
        delaunay.insert(pixels.astype(float).tolist())
    corners = np.reshape(delaunay.getTriangleList(), (-1, 3, 2)).astype(np.int32)
    corners = corners[((corners >= 0) & (corners < mask.shape[::-1])).all((1, 2))]
    places = pixels + 0.5
    places[len(inner) :] += outwards
    faces, first, second = (
        numbers[corners[..., 1], corners[..., 0]],
        corners[:, 1] - corners[:, 0],
        corners[:, 2] - corners[:, 0],
    )
    turns = first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]
    x, y = (corners.sum(1) / 3 + 0.5).astype(int).T
    return places, np.where(turns[:, None] < 0, faces, faces[:, ::-1])[mask[y, x] & (turns != 0)]


def sound_faces(places: Array, faces: Array, points: Array, depths: Array) -> Array:
    """Those that touch no missing data, and span no cliff."""
    x, y = (PROBES @ places[faces]).astype(int).T
    own = depths[places[:, 1].astype(int), places[:, 0].astype(int)][faces]
    nearest, span = own.min(1), np.ptp(own, axis=1)
    whole = (nearest > 0) & (depths[y, x] > 0).all(0)
    if (doubtful := whole & (span > CLIFF * nearest)).any():
        slopes = points[faces[doubtful], :2] / own[doubtful, :, None]
        whole[doubtful] = span[doubtful] < STEEPEST * nearest[doubtful] * np.ptp(slopes, axis=1).max(1)
    return faces[whole]


def make_sheet(
    name: str, mask: Array, box: Box, size: Array, lifted: Array | None, settings: CutoutSettings
) -> Sheet | str:
    """Or the reason why there is none. `mask` and `lifted` are cut down to `box`."""
    corner = np.array([box[1].start, box[0].start])
    if lifted is not None:
        depths = depths_of(lifted, settings.least_depth)
        mask = mask if name == BACKGROUND else without_spill(mask, depths)
    places, faces = triangulate(mask, corner, settings)
    if not len(faces):
        return f"it is too thin to triangulate at {settings.outline_step} pixels"
    if lifted is None:
        points = np.pad((places + corner - size / 2) / size[1], ((0, 0), (0, 1)))
    else:
        points = lifted[places[:, 1].astype(int), places[:, 0].astype(int)]
        if not len(faces := sound_faces(places, faces, points, depths)):
            return f"the map has no depth of {settings.least_depth:g} or more under it"
    used, faces = np.unique(faces, return_inverse=True)
    uvs = (places[used] + corner) / size * [1, -1] + [0, 1]
    index = np.uint16 if len(used) < 1 << 16 else np.uint32
    return Sheet(name, points[used].astype(np.float32), uvs.astype(np.float32), faces.reshape(-1, 3).astype(index))


def boxed(masks: Array | Mapping[str, Array]) -> Iterator[tuple[str, Array, Box | None]]:
    """Each mask, cut down to its box and a pixel more."""

    def grown(box: Box) -> Box:
        return slice(max(box[0].start - 1, 0), box[0].stop + 1), slice(max(box[1].start - 1, 0), box[1].stop + 1)

    if isinstance(masks, Mapping):
        for name, mask in masks.items():
            left, top, width, height = cv2.boundingRect((mask > 0).view(np.uint8))
            box = grown((slice(top, top + height), slice(left, left + width)))
            yield name, mask[box] > 0, box if width else None
        return
    labels, values = masks.view(np.uint8) if masks.dtype == bool else masks, None
    if labels.dtype.kind not in "iu" or labels.max() >= 1 << 16:
        values, labels = np.unique(np.pad(labels, ((0, 1), (0, 0))).clip(0), return_inverse=True)
        labels = labels[:-1]
    boxes = {label: grown(box) for label, box in enumerate(ndimage.find_objects(labels), 1) if box}
    if len(boxes) > MOST_MASKS:
        raise Refusal(
            f"The masks hold over {MOST_MASKS:,} labels. Give each thing one exact level or colour, in a PNG."
        )
    for label, box in boxes.items():
        yield f"mask_{label if values is None else values[label]:g}", labels[box] == label, box


def make_cutouts(masks: Array | Mapping[str, Array], vertices: Array | None, settings: CutoutSettings) -> Cutouts:
    planes = list(masks.values()) if isinstance(masks, Mapping) else [masks]
    shapes = {plane.shape for plane in planes} | ({vertices.shape[:2]} if vertices is not None else set())
    if len(shapes) != 1 or planes[0].ndim != 2 or (vertices is not None and vertices.shape[2:] != (3,)):
        raise Refusal(
            f"The masks must be (height, width) and the map (height, width, 3). Their sizes are {sorted(shapes)}."
        )
    (height, width), cutouts, parts = planes[0].shape, Cutouts(), list(boxed(masks))
    if settings.background:
        parts.append((BACKGROUND, ~np.any([plane > 0 for plane in planes], 0), (slice(0, height), slice(0, width))))
    for number, (name, mask, box) in enumerate(parts):
        lifted = None if vertices is None or box is None else vertices[box]
        sheet = make_sheet(name, mask, box, np.array([width, height]), lifted, settings) if box else "it is empty"
        if isinstance(sheet, str):
            cutouts.skipped[name] = sheet
        else:
            sheet.vertices[:, 2] += CARD_GAP * number * (vertices is None)
            cutouts.sheets.append(sheet)
    return cutouts
