"""From the photographed texture and the material's samples, to base colour, roughness and metal at every texel."""

import numpy as np
from scipy.spatial import KDTree

from plenoprop_kernels.device import Device
from plenoprop_kernels.maths.repainting import repaint_texel
from plenoprop_kernels.tables import PaintedTexels, f32

from .. import srgb
from ..geometry import Array
from ..material.microfacets import ROUGHNESSES
from ..material.model import Material
from ..material.paint import DARK
from ..pictures import as_bytes
from ..views import to_device
from .texels import Atlas

PLAIN_FINISH = as_bytes(np.array([ROUGHNESSES[-1], 0]))
PROBES_PER_SAMPLE = 24  # texels
REACH = 1.6  # sample spacings
CELL = 0.75  # sample spacings: the texels in one share their list of samples
NEARBY = 16  # samples in that list
BATCH = 1 << 20  # texels
MAX_PATTERN = 0.5  # in log colour: what stands out more is paint


def log_light(colours: Array) -> Array:
    return np.log(srgb.to_linear(colours.clip(0)) + np.float32(DARK))


def probe_texture(atlas: Atlas, colours: Array, material: Material) -> tuple[Array, float]:
    """The texture's log colour round each sample; and the share of its fine normals' shading that it really shows."""
    count = len(material.points)
    probes = np.random.default_rng(0).integers(len(colours), size=PROBES_PER_SAMPLE * count)
    normals = atlas.surface_normals[probes] / np.float32(127.5) - 1
    samples = np.hstack([material.points, material.spacing * material.normals / 2])
    owners = KDTree(samples).query(np.hstack([atlas.points[probes], material.spacing * normals / 2]), workers=-1)[1]
    logs = log_light(colours[probes])
    counts = np.bincount(owners, minlength=count)
    owning = counts > 0
    means = np.column_stack([np.bincount(owners, np.exp(channel), count) for channel in logs.T])[owning]
    baked = np.log(means / counts[owning, None])[KDTree(samples[owning]).query(samples)[1]]

    shading = np.einsum("nd,nd->n", material.slopes[owners], normals).clip(-MAX_PATTERN, MAX_PATTERN)
    shading -= (np.bincount(owners, shading, count) / counts.clip(1))[owners]
    pattern = (logs - baked[owners]).mean(1).clip(-MAX_PATTERN, MAX_PATTERN)
    return baked, float(np.clip(shading @ pattern / (shading @ shading + 1e-9), 0, 1))


def nearby_samples(tree: KDTree, points: Array, cell: float) -> tuple[Array, Array]:
    """Each point's cell, and each cell's samples. Texels come in runs that share a cell."""
    indices = np.floor(points / np.float32(cell)).astype(np.int64)
    keys = indices @ [1 << 40, 1 << 20, 1]
    starts = np.flatnonzero(np.diff(keys, prepend=keys[0] - 1))
    _, firsts, run_cells = np.unique(keys[starts], return_index=True, return_inverse=True)
    nearby = tree.query((indices[starts[firsts]] + 0.5) * cell, NEARBY, workers=-1)[1]
    return np.repeat(run_cells, np.diff(starts, append=len(keys))).astype(np.int32), nearby.astype(np.int32)


def repaint(device: Device, atlas: Atlas, colours: Array, material: Material) -> tuple[Array, Array]:
    """As bytes: the base colour, and roughness with metal. `colours` are the photographed ones, in sRGB."""
    baked, relief = probe_texture(atlas, colours, material)
    geometry = material.points, material.normals
    finish = material.shadow_doubt, material.roughness, material.metal
    table = np.column_stack([*geometry, baked, np.log(material.colours + DARK), material.slopes, *finish])
    paints = to_device(device, table.astype(np.float32))
    tree = KDTree(material.points)
    spacing = float(material.spacing)

    base_colours = np.empty((len(colours), 3), np.uint8)
    finishes = np.empty((len(colours), 2), np.uint8)
    for start in range(0, len(colours), BATCH):
        batch = np.s_[start : start + BATCH]
        cells, nearby = nearby_samples(tree, atlas.points[batch], CELL * spacing)
        columns = atlas.points[batch], atlas.surface_normals[batch], cells, log_light(colours[batch])
        texels = PaintedTexels(
            *(to_device(device, column) for column in (*columns, np.empty((len(cells), 2), np.float32)))
        )
        arguments = texels, to_device(device, nearby), paints, f32(REACH * spacing), f32(relief)
        device.each(repaint_texel, len(cells), *arguments)
        base_colours[batch] = as_bytes(srgb.from_linear((texels.colours.exp() - DARK).clamp(0, 1).cpu().numpy()))
        finishes[batch] = as_bytes(texels.finishes.cpu().numpy())
    return base_colours, finishes
