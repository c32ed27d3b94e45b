"""Projective texturing: the weighted blending of photos into a texel."""

from ..tables import ONE, ZERO, Array, Camera, Index, Real, Texels, Vector, Views, f32
from .lens import project
from .sampling import bilinear_taps
from .vectors import dot, read, unpack_rgba

HIGHLIGHT_SCALE = f32(0.03)  # dark channel over the usual at which a photo counts for half
FEATHER = f32(0.08)  # of a photo's width
SILHOUETTE_CONFIDENCE = f32(0.01)  # in a view at a silhouette, where the background bleeds in
MIN_PROBE_WEIGHT = f32(0.3)  # cosine times confidence


def visibility(point: Vector, normal: Vector, depths: Views, dark_channel: Views, depth_bias: Real) -> Vector:
    """The cosine at which one view sees a point, or 0; the confidence in that view; and its dark channel there.

    `depth_bias` is how far a point may lie behind the depth map.
    """
    camera = depths.cameras[0]
    cosine = ZERO
    confidence = ONE
    dark_level = ZERO
    centre = read(camera, Camera.POSITION)
    facing = dot(normal, (centre[0] - point[0], centre[1] - point[1], centre[2] - point[2]))
    if facing > ZERO:
        u, v, distance = project(camera, point)
        if distance > ZERO:
            d, w = bilinear_taps(depths, 0, u, v)
            tolerance = depth_bias / max(facing / distance, f32(0.25))
            if min(d[0], d[1], d[2], d[3]) > distance - tolerance:
                levels, _ = bilinear_taps(dark_channel, 0, u, v)
                cosine = facing / distance
                dark_level = w[0] * levels[0] + w[1] * levels[1] + w[2] * levels[2] + w[3] * levels[3]
                if max(d[0], d[1], d[2], d[3]) > distance + tolerance:
                    confidence = SILHOUETTE_CONFIDENCE
    return cosine, confidence, dark_level


def probe_texel(
    i: Index, points: Array, normals: Array, depths: Views, dark_channel: Views, depth_bias: Real, dark_levels: Array
) -> None:
    """Leaves one view's dark channel at a texel, or -1 where it does not see the texel well."""
    point = read(points[i], 0)
    normal = read(normals[i], 0)
    cosine, confidence, dark_level = visibility(point, normal, depths, dark_channel, depth_bias)
    dark_levels[i] = dark_level if cosine * confidence > MIN_PROBE_WEIGHT else -ONE


def bake_texel(
    i: Index,
    texels: Texels,
    photo: Views,
    depths: Views,
    dark_channel: Views,
    gain: Array,
    depth_bias: Real,
    merit: Real,
) -> None:
    """Add one photo's colour to a texel that it sees, weighted steeply by its `merit` and its pixels there.

    It counts for less where it is brighter than is usual at that texel, and it fades out towards its own edges.
    """
    point = read(texels.points[i], 0)
    camera = photo.cameras[0]
    normal = read(texels.normals[i], 0)
    cosine, confidence, dark_level = visibility(point, normal, depths, dark_channel, depth_bias)
    if cosine > ZERO:
        u, v, distance = project(camera, point)
        if distance > ZERO:
            width, height = camera[Camera.WIDTH], camera[Camera.HEIGHT]
            detail = cosine * camera[Camera.FX] * merit / distance
            highlight = max(dark_level - texels.dark_channel[i], ZERO) / HIGHLIGHT_SCALE
            feather = min(min(u, v, width - u, height - v) / (FEATHER * width), ONE)
            confidence *= feather / (ONE + highlight * highlight * highlight * highlight)
            view_weight = detail * detail * detail * detail * cosine * cosine * confidence
            pixels, tap_weights = bilinear_taps(photo, 0, u, v)
            for tap in range(4):
                red, green, blue, alpha = unpack_rgba(pixels[tap])
                weight = view_weight * tap_weights[tap] * alpha * alpha
                texels.sums[i, 0] += weight * red / gain[0]
                texels.sums[i, 1] += weight * green / gain[1]
                texels.sums[i, 2] += weight * blue / gain[2]
                texels.sums[i, 3] += weight
