"""The graph Laplacian of a mesh. Applied twice, it is the gradient of a thin plate's bending energy."""

from ..tables import ZERO, Array, Index, Rings, f32, u32


def graph_laplacian(i: Index, rings: Rings, values: Array, result: Array) -> None:
    first = rings.starts[i]
    last = rings.starts[i + 1]
    ring_sum = ZERO
    for entry in range(first, last):
        ring_sum += values[u32(rings.neighbours[u32(entry)])]
    result[i] = f32(last - first) * values[i] - ring_sum
