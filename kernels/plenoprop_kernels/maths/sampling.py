"""Sampling a view: bilinear, and by a quadratic B-spline."""

from ..tables import HALF, LOG_LEVELS, ONE, TWO, ZERO, Array, Camera, Index, Real, Vector, Views, f32, i64, u32
from .vectors import dot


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


def spline_weights(offset: Real) -> tuple[Vector, Vector]:
    """Of three pixels, for a quadratic B-spline and its derivative. Its blur hardly varies with the offset."""
    before = HALF - offset
    after = HALF + offset
    weights = (HALF * before * before, f32(0.75) - offset * offset, HALF * after * after)
    return weights, (-before, -TWO * offset, after)


def three_pixels(pixels: Array, at: Index) -> Vector:
    return f32(pixels[u32(at)]), f32(pixels[u32(at + 1)]), f32(pixels[u32(at + 2)])


def sample_spline(
    pixels: Array, start: Index, width: Index, u: Real, v: Real, sharpening: tuple[Real, Real]
) -> tuple[Real, Real, Real, Real]:
    """Log brightness, less its second derivative along `sharpening`; its gradient; and 0 beside a mask, or else 1."""
    column = i64(u)
    row = i64(v)
    across, across_slope = spline_weights(u - f32(column) - HALF)
    down, down_slope = spline_weights(v - f32(row) - HALF)
    at = start + row * width + column - 1
    upper = three_pixels(pixels, at - width)
    middle = three_pixels(pixels, at)
    lower = three_pixels(pixels, at + width)

    second_difference = (ONE, -TWO, ONE)
    values = (dot(across, upper), dot(across, middle), dot(across, lower))
    slopes = (dot(across_slope, upper), dot(across_slope, middle), dot(across_slope, lower))
    bends = (dot(second_difference, upper), dot(second_difference, middle), dot(second_difference, lower))
    a, b = sharpening
    bend = a * a * dot(down, bends) + TWO * a * b * dot(down_slope, slopes) + b * b * dot(second_difference, values)

    unmasked = ONE if min(upper[0], upper[2], lower[0], lower[2]) >= ZERO else ZERO
    scale = f32(1 / LOG_LEVELS)
    return (dot(down, values) - bend) * scale, dot(down, slopes) * scale, dot(down_slope, values) * scale, unmasked
