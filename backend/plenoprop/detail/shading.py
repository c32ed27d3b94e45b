"""Shape from shading, for relief that parallax finds only roughly, as on polished metal (after Wu et al., 2011).

Round each patch, the photos' pattern is regressed on the relief found so far: on its normals, and on how far it stands
out. The heights are then solved to explain the rest of the pattern. That would emboss paint as well, so it is trusted
only where parallax, which it did not fit, pulls the same way.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from plenoprop_kernels.maths.relief_shading import shade_relief, shade_relief_transposed
from plenoprop_kernels.tables import Observation

from ..geometry import Array
from ..mesh.topology import diffused
from .heights import VALENCE, HeightField, conjugate_gradients
from .patches import NO_VIEW
from .validation import ramp

POOLING_ROUNDS = 8  # over neighbouring patches, which share their light
BLEND_ROUNDS = 4  # over vertices
RIDGE = 0.02  # of the normals' variance
EXPLAINED_SHARES = 0.03, 0.23  # of the pattern, by the regression: from no weight to the full one
WEIGHT = 4.0
PARALLAX_SHARE = 0.1  # of the stereo Hessian, which holds the heights where they are
ANCHOR = 0.2
STIFFNESS = 0.04
CONJUGATE_STEPS = 15
CONFIRMED_SHARES = 0.05, 0.15  # of the relief, that parallax asks for too: from no trust to full
KEPT_SHARES = 0.6, 0.85  # of stereo's relief, by energy: likewise
SHARED_PATTERN = 0.5, 0.62  # the views' squared correlation with their consensus: likewise
FIXED_PATTERN = 0.82, 0.87  # and back to none: what all views show alike may be paint, and stereo needs no help there
MIN_EVIDENCE = 0.1  # in a patch: with less, there is too little parallax to confirm anything
RING_MOMENT = VALENCE / np.sqrt(3)  # the sum over a ring of an edge's squared reach along one axis, in spacings


def regress(field: HeightField, features: list[Tensor], pattern: Tensor) -> tuple[Array, Array]:
    """For each patch, the pattern's coefficients on the features, and the share of it that they explain."""
    columns = [*features, pattern]
    moments = np.zeros((field.patch_count, len(columns), len(columns)))
    for i, j in zip(*np.triu_indices(len(columns)), strict=True):
        moments[:, i, j] = moments[:, j, i] = field.pooled(columns[i] * columns[j], POOLING_ROUNDS)
    covariances = moments[:, :-1, -1]
    ridges = RIDGE * np.trace(moments[:, :3, :3], axis1=1, axis2=2) + 1e-6
    regularised = moments[:, :-1, :-1] + ridges[:, None, None] * np.eye(len(features))
    coefficients = np.linalg.solve(regularised, covariances[..., None])[..., 0]
    return coefficients, (coefficients * covariances).sum(1) / (moments[:, -1, -1] + 1e-6)


def shaded_relief(field: HeightField, normals: Array, prominences: Array, spacing: float, scale: int) -> Tensor:
    """The heights that shading adds. The field has just been matched, on the surface that has these features.

    A unit of height is `scale` times the vertices' spacing.
    """
    device = field.device
    features = [field.centred(field.in_patch_order(feature)) for feature in (*normals.T, prominences)]
    pattern = field.centred(field.patches.pattern)
    coefficients, explained = regress(field, features, pattern)
    responses = [field.blended(column, BLEND_ROUNDS) for column in coefficients.T]
    root_weights = field.blended(WEIGHT * ramp(explained, EXPLAINED_SHARES), BLEND_ROUNDS).clamp(min=0).sqrt()
    for feature, response in zip(features, responses, strict=True):
        pattern -= feature * response
    lights = torch.stack(responses, 1) * root_weights[:, None]
    lights[:, :3] *= -scale / (RING_MOMENT * spacing)  # a normal tilts against the slope

    def mapped(kernel: Callable[..., None], values: Tensor) -> Tensor:
        result = torch.empty_like(values)
        device.each(kernel, len(values), field.rings, field.patches.points, lights, values, result)
        return result

    diagonal = PARALLAX_SHARE * field.patches.hessian + ANCHOR

    def normal_matrix(heights: Tensor) -> Tensor:
        shading = mapped(shade_relief_transposed, mapped(shade_relief, heights))
        return shading.add_(field.bending(heights), alpha=STIFFNESS * scale**4).addcmul_(diagonal, heights)

    pull = mapped(shade_relief_transposed, root_weights * pattern)
    return conjugate_gradients(normal_matrix, pull, torch.ones_like(pull), CONJUGATE_STEPS).clamp_(-1, 1)


def parallax_trust(field: HeightField, relief: Tensor, fitted: Tensor, observations: Array) -> Tensor:
    """From 0 to 1, by the share of the relief that a Gauss-Newton step of stereo along it would take.

    Parallax is a witness only where the views show much the same, and validation kept most of what it `fitted`.
    Elsewhere it pulls as reflections do.
    """
    kept = field.patches.heights
    kept_share = field.pooled(kept * kept, POOLING_ROUNDS) / (field.pooled(fitted * fitted, POOLING_ROUNDS) + 1e-12)
    priors = observations[..., Observation.PRIOR] * (observations[..., Observation.VIEW] != NO_VIEW)
    shared = (priors * observations[..., Observation.CORRELATION].clip(0) ** 2).sum(1)
    shared_sums, prior_sums = diffused(field.patch_rings, np.column_stack([shared, priors.sum(1)]), POOLING_ROUNDS).T
    likeness = shared_sums / (prior_sums + 1e-9)
    credit = ramp(kept_share, KEPT_SHARES) * ramp(likeness, SHARED_PATTERN) * (1 - ramp(likeness, FIXED_PATTERN))
    pull = -field.pooled(relief * field.patches.gradient, POOLING_ROUNDS)
    resistance = field.pooled(relief * relief * field.patches.hessian, POOLING_ROUNDS)
    trust = ramp(pull / (resistance + MIN_EVIDENCE), CONFIRMED_SHARES) * credit
    return field.blended(trust, BLEND_ROUNDS)
