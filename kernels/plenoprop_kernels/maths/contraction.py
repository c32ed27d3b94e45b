"""The warps of space, and where along a ray the samples fall.

- Bounded: no warp.
- 360°: the unit sphere is the foreground, unwarped. The background is shrunk into a second ball beside it on the
  lattice: evenly out to `spread`, and beyond that into concentric shells spaced by inverse distance.
- Facing forward: normalised device coordinates, (x / z, y / z, 1 - 1 / z).

A ray is measured by its `place`, which is about its warped length. Samples sit at even places, so skipping empty
space never moves them. Except facing forward, place 0 is where the ray passes nearest the origin.
"""

import math

from ..tables import APART, ONE, TWO, ZERO, Array, Grid, Ray, Real, Space, Vector, f32
from .lens import dot, read

# The distance to place 0; the places at which the foreground and the unfolded background end; distance per place
# between those; and the scale and warped length of the legs that run on to infinity.
Contraction = tuple[Real, Real, Real, Real, Real, Real]

ROOT_TWO = f32(math.sqrt(2))
FOLD_SPEED = f32(1.21)  # on a leg, warped length per unit of place is at most (1 + h²) / (1 + h⁴)
HORIZON = f32(0.999)  # share of a leg that is walked; all of it would reach infinity
ENDLESS: Real = f32(1e9)


def ray_contraction(space: Space, ray: Array) -> Contraction:
    origin, heading = read(ray, Ray.ORIGIN), read(ray, Ray.DIRECTION)
    middle, chord, bend, stretch, scale, leg = -dot(origin, heading), ENDLESS, ENDLESS, ONE, ONE, ONE
    if space.shell > ZERO:
        passing, rim = max(dot(origin, origin) - middle * middle, ZERO), space.spread * space.spread
        chord, stretch, outer = math.sqrt(max(ONE - passing, ZERO)), space.spread / space.zoom, ONE + space.shell
        bend = chord + (math.sqrt(max(rim - passing, ZERO)) - chord) / stretch
        scale = ROOT_TWO * math.sqrt(max(passing, rim))
        leg = ROOT_TWO * space.zoom * math.sqrt(min(passing / rim, ONE) * outer * outer + space.shell * space.shell)
    elif space.depth > ZERO:
        scale = ONE / max(heading[2], f32(1e-3))
        middle = -origin[2] * scale
        x, y = (origin[0] + middle * heading[0]) * space.zoom, (origin[1] + middle * heading[1]) * space.zoom
        bend, leg = ZERO, math.sqrt(x * x + y * y + space.depth * space.depth)
    return middle, chord, bend, stretch, scale, leg


def distance_at(space: Space, contraction: Contraction, place: Real) -> Real:
    middle, chord, bend, stretch, scale, leg = contraction
    along = abs(place)
    if space.depth > ZERO:
        along = scale * leg / (leg - place)
    else:
        if along > chord:
            beyond = along - bend
            along = chord + (min(along, bend) - chord) * stretch
            if beyond > ZERO:
                along += scale * leg * beyond / (leg * leg - beyond * beyond)
        along = along if place > ZERO else -along
    return middle + along


def place_at(space: Space, contraction: Contraction, distance: Real) -> Real:
    middle, chord, bend, stretch, scale, leg = contraction
    along = abs(distance - middle)
    if space.depth > ZERO:
        along = leg * (ONE - scale / max(distance - middle, scale))
    else:
        if along > chord:
            even = chord + (along - chord) / stretch
            beyond = max(even - bend, ZERO) * stretch / scale
            along = min(even, bend) + leg * TWO * beyond / (ONE + math.sqrt(ONE + f32(4) * beyond * beyond))
        along = along if distance > middle else -along
    return along


def span(grid: Grid, ray: Array, contraction: Contraction) -> tuple[Real, Real]:
    """The first and last places at which a ray can meet the grid."""
    near, far, last = ray[Ray.NEAR], ENDLESS, contraction[2] + HORIZON * contraction[5]
    if grid.space.zoom == ZERO:
        low, sizes = (grid.origin_x, grid.origin_y, grid.origin_z), (grid.size_x, grid.size_y, grid.size_z)
        for axis in range(3):
            heading = ray[Ray.DIRECTION + axis]
            inverse = ONE / (heading if abs(heading) > f32(1e-9) else f32(1e-9))
            enter = (low[axis] - ray[Ray.ORIGIN + axis]) * inverse
            leave = enter + (f32(sizes[axis]) - ONE) * grid.voxel * inverse
            near, far = max(near, min(enter, leave)), min(far, max(enter, leave))
        last = far - contraction[0]
    elif grid.space.depth > ZERO and ray[Ray.DIRECTION + 2] < f32(0.05):
        last = ZERO
    return place_at(grid.space, contraction, near), last


def warp(space: Space, point: Vector, foreground: bool) -> Vector:
    x, y, z = point
    if space.depth > ZERO:
        x, y, z = space.zoom * x / z, space.zoom * y / z, space.depth * (ONE - ONE / z)
    elif not foreground:
        factor, squared = space.zoom / space.spread, dot(point, point)
        if squared > space.spread * space.spread:
            inverse = space.spread / math.sqrt(squared)
            factor *= (ONE + space.shell * (ONE - inverse)) * inverse
        x, y, z = x * factor + (f32(APART) + space.zoom * (ONE + space.shell)), y * factor, z * factor
    return x, y, z
