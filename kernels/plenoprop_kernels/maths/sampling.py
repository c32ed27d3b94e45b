"""Bilinear sampling of a view."""

from ..tables import HALF, ONE, Camera, Index, Real, Views, f32


def bilinear_taps(views: Views, view: Index, u: Real, v: Real) -> tuple[tuple[Real, ...], tuple[Real, ...]]:
    """The four pixels round a position, and their bilinear weights."""
    column = int(u - HALF)
    row = int(v - HALF)
    width = int(views.cameras[view, Camera.WIDTH])
    x = u - HALF - f32(column)
    y = v - HALF - f32(row)
    at = views.starts[view] + row * width + column
    pixels = views.pixels
    return (
        (pixels[at], pixels[at + 1], pixels[at + width], pixels[at + width + 1]),
        ((ONE - x) * (ONE - y), x * (ONE - y), (ONE - x) * y, x * y),
    )
