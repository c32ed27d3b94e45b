"""The warp of space, and where along a ray the samples fall.

In a 360° scene all beyond the unit sphere folds into a shell, by inverse distance. A ray is measured by its
`place`: 0 where it passes nearest the origin, true length inside the sphere, and about the folded length outside.
Samples sit at even places, so skipping empty space never moves them.
"""

import math

from ..layout import ONE, TWO, ZERO, Array, Grid, Ray, Real, Vector, f32
from .lens import dot, read

Course = tuple[Real, Real, Real, Real]  # distance to place 0, half the chord, the legs' scale and folded length

ROOT_TWO = f32(math.sqrt(2))
FOLD_SPEED = f32(1.21)  # on a leg, folded length per unit of place is at most (1 + h²) / (1 + h⁴)
HORIZON = f32(0.999)  # share of a leg that is walked; all of it would reach infinity


def plot_course(shell: Real, ray: Array) -> Course:
    origin = read(ray, Ray.ORIGIN)
    middle = -dot(origin, read(ray, Ray.DIRECTION))
    passing = max(dot(origin, origin) - middle * middle, ZERO)
    chord = math.sqrt(max(ONE - passing, ZERO)) if shell > ZERO else f32(1e9)
    leg = ROOT_TWO * math.sqrt(min(passing, ONE) * (ONE + shell) * (ONE + shell) + shell * shell)
    return middle, chord, ROOT_TWO * math.sqrt(max(passing, ONE)), leg


def distance_at(course: Course, place: Real) -> Real:
    middle, chord, scale, leg = course
    along = abs(place)
    if along > chord:
        beyond = along - chord
        along = chord + scale * leg * beyond / (leg * leg - beyond * beyond)
    return middle + (along if place > ZERO else -along)


def place_at(course: Course, distance: Real) -> Real:
    middle, chord, scale, leg = course
    along = abs(distance - middle)
    if along > chord:
        beyond = (along - chord) / scale
        along = chord + leg * TWO * beyond / (ONE + math.sqrt(ONE + f32(4) * beyond * beyond))
    return along if distance > middle else -along


def span(grid: Grid, ray: Array, course: Course) -> tuple[Real, Real]:
    """The first and last places at which a ray can meet the grid."""
    near, far = ray[Ray.NEAR], f32(1e9)
    last = course[1] + HORIZON * course[3]
    if grid.shell == ZERO:
        low, sizes = (grid.origin_x, grid.origin_y, grid.origin_z), (grid.size_x, grid.size_y, grid.size_z)
        for axis in range(3):
            heading = ray[Ray.DIRECTION + axis]
            inverse = ONE / (heading if abs(heading) > f32(1e-9) else f32(1e-9))
            enter = (low[axis] - ray[Ray.ORIGIN + axis]) * inverse
            leave = enter + (f32(sizes[axis]) - ONE) * grid.voxel * inverse
            near, far = max(near, min(enter, leave)), min(far, max(enter, leave))
        near = min(near, f32(1e3))  # a ray that runs alongside the box enters it at infinity
        last = far - course[0]
    return place_at(course, near), last


def fold(shell: Real, point: Vector) -> Vector:
    squared, factor = dot(point, point), ONE
    if shell > ZERO and squared > ONE:
        inverse = ONE / math.sqrt(squared)
        factor = (ONE + shell * (ONE - inverse)) * inverse
    return point[0] * factor, point[1] * factor, point[2] * factor
