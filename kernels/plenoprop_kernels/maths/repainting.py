"""Joint bilateral upsampling (Kopf et al., 2007) of the material, guided by the photographed texture."""

from ..tables import ONE, ZERO, Array, Index, Paint, PaintedTexels, Real, Vector, f32
from .vectors import dot, read

GUIDE_VARIANCE = f32(0.35)  # of the log colour: the squared difference at which a sample counts for a quarter
BACK_FACING = f32(0.3)  # the cosine between normals, negated, from which a sample is on a sheet's other side
MIN_WEIGHT = f32(1e-4)
MOST_RELIEF = f32(0.7)  # in log shading
SHADOW_TOLERANCE = f32(0.08)  # of log pattern, which is kept even at a shadow's edge
METAL_PATTERN = f32(0.7)  # the share that is kept, since much of it is reflections


def difference(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def added(total: Vector, value: Vector, weight: Real) -> Vector:
    return total[0] + weight * value[0], total[1] + weight * value[1], total[2] + weight * value[2]


def clamped(value: Real, limit: Real) -> Real:
    return min(max(value, -limit), limit)


def repaint_texel(i: Index, texels: PaintedTexels, nearby: Array, paints: Array, reach: Real, relief: Real) -> None:
    """The samples give the broad colour, and the photographed texture keeps what is finer than they are.

    From that pattern go the share `relief` of the shading of fine normals, and the edges of the sun's shadows.
    """
    point = read(texels.points[i], 0)
    colour = read(texels.colours[i], 0)
    levels = texels.normals[i]
    scale = f32(2 / 255)
    normal = (f32(levels[0]) * scale - ONE, f32(levels[1]) * scale - ONE, f32(levels[2]) * scale - ONE)

    total = ZERO
    shading = ZERO
    pattern = (ZERO, ZERO, ZERO)
    broad = (ZERO, ZERO, ZERO)
    finish = (ZERO, ZERO, ZERO)
    rows = nearby[texels.cells[i]]
    for k in range(len(rows)):
        paint = paints[rows[k]]
        offset = difference(point, read(paint, Paint.POINT))
        nearness = ONE - dot(offset, offset) / (reach * reach)
        if nearness > ZERO or k == 0:
            nearness = max(nearness, ZERO)
            facing = max(dot(normal, read(paint, Paint.NORMAL)) + BACK_FACING, ZERO)
            gap = difference(colour, read(paint, Paint.BAKED))
            likeness = ONE / (ONE + dot(gap, gap) / GUIDE_VARIANCE)
            weight = (nearness * nearness * facing + MIN_WEIGHT) * likeness * likeness
            total += weight
            shading += weight * dot(normal, read(paint, Paint.SLOPE))
            pattern = added(pattern, gap, weight)
            broad = added(broad, read(paint, Paint.COLOUR), weight)
            finish = added(finish, read(paint, Paint.SHADOW_DOUBT), weight)

    share = ONE / total
    doubt, roughness, metal = added((ZERO, ZERO, ZERO), finish, share)
    shading = clamped(relief * shading * share, MOST_RELIEF)
    for channel in range(3):
        fine = pattern[channel] * share - shading
        fine -= clamped(fine - clamped(fine, SHADOW_TOLERANCE), doubt)
        texels.colours[i, channel] = broad[channel] * share + fine * (ONE - metal * (ONE - METAL_PATTERN))
    texels.finishes[i, 0] = roughness
    texels.finishes[i, 1] = metal
