"""How a small change of heights changes a mesh's shading, as a linear map, and that map's transpose.

A row of `lights` has the response to the heights' slope, as a vector, and then that to the height itself.
"""

from ..tables import Array, Index, Rings, Vector, u32
from .vectors import dot, read


def edge(points: Array, start: Index, end: Index) -> Vector:
    a, b = read(points[start], 0), read(points[end], 0)
    return b[0] - a[0], b[1] - a[1], b[2] - a[2]


def shade_relief(i: Index, rings: Rings, points: Array, lights: Array, heights: Array, result: Array) -> None:
    light = read(lights[i], 0)
    change = lights[i, 3] * heights[i]
    for entry in range(rings.starts[i], rings.starts[i + 1]):
        k = u32(rings.neighbours[u32(entry)])
        change += dot(light, edge(points, i, k)) * (heights[k] - heights[i])
    result[i] = change


def shade_relief_transposed(
    i: Index, rings: Rings, points: Array, lights: Array, changes: Array, result: Array
) -> None:
    light = read(lights[i], 0)
    pull = lights[i, 3] * changes[i]
    for entry in range(rings.starts[i], rings.starts[i + 1]):
        k = u32(rings.neighbours[u32(entry)])
        offset = edge(points, i, k)
        pull -= dot(light, offset) * changes[i] + dot(read(lights[k], 0), offset) * changes[k]
    result[i] = pull
