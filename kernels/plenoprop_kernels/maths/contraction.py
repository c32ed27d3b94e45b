"""Scene contraction: the warps of space, and where along a ray the samples fall.

- Bounded: no warp.
- 360°: the unit sphere is the foreground, unwarped. The background is shrunk into a second ball beside it on the
  lattice: linearly out to `spread`, and beyond that into concentric shells spaced by inverse distance.
- Facing forward: normalised device coordinates, (x / z, y / z, 1 - 1 / z), as in NeRF (Mildenhall et al. 2020).

A point on a ray is given by its `arc_length`, which is about the length of the warped ray up to there. Samples are
evenly spaced in arc length, so skipping empty space never moves them. Except facing forward, arc length 0 is where
the ray passes closest to the origin. A ray's `tail` is the part that runs on to infinity in a finite arc length.
"""

import math

from ..tables import BACKGROUND_OFFSET, ONE, TWO, ZERO, Array, Grid, Ray, Real, Space, Vector, f32
from .vectors import dot, read

# One ray's contraction:
#   0 offset          the distance at which arc length is 0
#   1 foreground_end  the arc length at which the foreground ends
#   2 linear_end      the arc length at which the linearly shrunk background ends
#   3 stretch         distance per unit of arc length between those two
#   4 tail_scale      the scale of distance on a tail
#   5 tail_length     a tail's warped length
Contraction = tuple[Real, Real, Real, Real, Real, Real]

ROOT_TWO = f32(math.sqrt(2))
MAX_TAIL_SPEED = f32(1.21)  # on a tail, warped length per unit of arc length is at most (1 + h²) / (1 + h⁴)
TAIL_SHARE = f32(0.999)  # of a tail, that is marched; all of it would reach infinity
UNBOUNDED: Real = f32(1e9)  # stands for infinity


def ray_contraction(space: Space, ray: Array) -> Contraction:
    origin = read(ray, Ray.ORIGIN)
    direction = read(ray, Ray.DIRECTION)
    offset = -dot(origin, direction)
    foreground_end = UNBOUNDED
    linear_end = UNBOUNDED
    stretch = ONE
    tail_scale = ONE
    tail_length = ONE
    if space.shell > ZERO:
        closest_squared = max(dot(origin, origin) - offset * offset, ZERO)
        spread_squared = space.spread * space.spread
        foreground_end = math.sqrt(max(ONE - closest_squared, ZERO))
        stretch = space.spread / space.zoom
        outer = ONE + space.shell
        half_chord = math.sqrt(max(spread_squared - closest_squared, ZERO))
        linear_end = foreground_end + (half_chord - foreground_end) / stretch
        tail_scale = ROOT_TWO * math.sqrt(max(closest_squared, spread_squared))
        tail_length = (
            ROOT_TWO
            * space.zoom
            * math.sqrt(min(closest_squared / spread_squared, ONE) * outer * outer + space.shell * space.shell)
        )
    elif space.depth > ZERO:
        tail_scale = ONE / max(direction[2], f32(1e-3))
        offset = -origin[2] * tail_scale
        x = (origin[0] + offset * direction[0]) * space.zoom
        y = (origin[1] + offset * direction[1]) * space.zoom
        linear_end = ZERO
        tail_length = math.sqrt(x * x + y * y + space.depth * space.depth)
    return offset, foreground_end, linear_end, stretch, tail_scale, tail_length


def distance_at(space: Space, contraction: Contraction, arc_length: Real) -> Real:
    offset, foreground_end, linear_end, stretch, tail_scale, tail_length = contraction
    along = abs(arc_length)
    if space.depth > ZERO:
        along = tail_scale * tail_length / (tail_length - arc_length)
    else:
        if along > foreground_end:
            beyond = along - linear_end
            along = foreground_end + (min(along, linear_end) - foreground_end) * stretch
            if beyond > ZERO:
                along += tail_scale * tail_length * beyond / (tail_length * tail_length - beyond * beyond)
        along = along if arc_length > ZERO else -along
    return offset + along


def arc_length_at(space: Space, contraction: Contraction, distance: Real) -> Real:
    """The inverse of `distance_at`."""
    offset, foreground_end, linear_end, stretch, tail_scale, tail_length = contraction
    along = abs(distance - offset)
    if space.depth > ZERO:
        along = tail_length * (ONE - tail_scale / max(distance - offset, tail_scale))
    else:
        if along > foreground_end:
            linear = foreground_end + (along - foreground_end) / stretch
            beyond = max(linear - linear_end, ZERO) * stretch / tail_scale
            along = min(linear, linear_end)
            along += tail_length * TWO * beyond / (ONE + math.sqrt(ONE + f32(4) * beyond * beyond))
        along = along if distance > offset else -along
    return along


def ray_bounds(grid: Grid, ray: Array, contraction: Contraction) -> tuple[Real, Real]:
    """The first and last arc lengths at which a ray can meet the grid."""
    offset, _, linear_end, _, _, tail_length = contraction
    near = ray[Ray.NEAR]
    far = UNBOUNDED
    last = linear_end + TAIL_SHARE * tail_length
    if grid.space.zoom == ZERO:  # a plain box: the slab test
        low = (grid.origin_x, grid.origin_y, grid.origin_z)
        sizes = (grid.size_x, grid.size_y, grid.size_z)
        for axis in range(3):
            direction = ray[Ray.DIRECTION + axis]
            inverse = ONE / (direction if abs(direction) > f32(1e-9) else f32(1e-9))
            enter = (low[axis] - ray[Ray.ORIGIN + axis]) * inverse
            leave = enter + (f32(sizes[axis]) - ONE) * grid.voxel * inverse
            near = max(near, min(enter, leave))
            far = min(far, max(enter, leave))
        last = far - offset
    elif grid.space.depth > ZERO and ray[Ray.DIRECTION + 2] < f32(0.05):  # the ray hardly goes forward
        last = ZERO
    return arc_length_at(grid.space, contraction, near), last


def warp(space: Space, point: Vector, foreground: bool) -> Vector:
    x, y, z = point
    if space.depth > ZERO:
        x = space.zoom * x / z
        y = space.zoom * y / z
        z = space.depth * (ONE - ONE / z)
    elif not foreground:
        factor = space.zoom / space.spread
        radius_squared = dot(point, point)
        if radius_squared > space.spread * space.spread:
            inverse = space.spread / math.sqrt(radius_squared)
            factor *= (ONE + space.shell * (ONE - inverse)) * inverse
        x = x * factor + (f32(BACKGROUND_OFFSET) + space.zoom * (ONE + space.shell))
        y = y * factor
        z = z * factor
    return x, y, z
