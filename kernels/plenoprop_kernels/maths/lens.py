"""Between pixels and rays: a pinhole or an equidistant fisheye, with Brown-Conrady distortion, as in OpenCV."""

import math

from ..tables import HALF, ONE, TWO, ZERO, Array, Camera, Index, Ray, Real, Vector, f32, u32
from .vectors import dot, read, write

UNDISTORT_ITERATIONS = 12
UNDISTORT_TOLERANCE = f32(2e-5)  # on the ideal image plane
TINY = f32(1e-9)
SERIES_TERMS = 7


def distortion(camera: Array, x: Real, y: Real) -> Vector:
    """The lens's radial factor and tangential shift at a point of the ideal image plane."""
    r2 = x * x + y * y
    p1, p2 = camera[Camera.P1], camera[Camera.P2]
    higher_terms = camera[Camera.K3] + r2 * camera[Camera.K4]
    radial = ONE + r2 * (camera[Camera.K1] + r2 * (camera[Camera.K2] + r2 * higher_terms))
    shift_x = TWO * p1 * x * y + p2 * (r2 + TWO * x * x)
    shift_y = TWO * p2 * x * y + p1 * (r2 + TWO * y * y)
    return radial, shift_x, shift_y


def fisheye_depth(squared_angle: Real) -> Real:
    """θ cot θ, from Taylor's series, since CUDA's own sine and cosine bring in double precision."""
    cosine, sinc = ONE, ONE
    for term in range(SERIES_TERMS):
        order = f32(2 * (SERIES_TERMS - term))
        cosine = ONE - cosine * squared_angle / (order * (order - ONE))
        sinc = ONE - sinc * squared_angle / (order * (order + ONE))
    return cosine / sinc


def project(camera: Array, point: Vector) -> Vector:
    """A point's pixel and its distance. The distance is 0 where the picture does not hold the point."""
    centre = read(camera, Camera.POSITION)
    offset = (point[0] - centre[0], point[1] - centre[1], point[2] - centre[2])
    depth = dot(offset, read(camera, Camera.FORWARD))
    right = dot(offset, read(camera, Camera.RIGHT))
    down = dot(offset, read(camera, Camera.DOWN))
    to_ideal = ONE / max(depth, TINY)
    if camera[Camera.FISHEYE] > ZERO:
        radius = f32(math.sqrt(right * right + down * down)) + TINY
        to_ideal = f32(math.atan(radius * to_ideal)) / radius
    x = right * to_ideal
    y = down * to_ideal
    u, v = ZERO, ZERO
    distance = ZERO
    if depth > ZERO and x * x + y * y < camera[Camera.REACH]:  # far off axis, the polynomial folds back into view
        radial, shift_x, shift_y = distortion(camera, x, y)
        u = (x * radial + shift_x) * camera[Camera.FX] + camera[Camera.CX]
        v = (y * radial + shift_y) * camera[Camera.FY] + camera[Camera.CY]
        if min(u, v) >= HALF and u < camera[Camera.WIDTH] - HALF and v < camera[Camera.HEIGHT] - HALF:
            distance = math.sqrt(dot(offset, offset))
    return u, v, distance


def unproject(camera: Array, u: Real, v: Real, ray: Array) -> None:
    """Point a ray through a position in the picture. The distortion is undone by fixed-point iteration."""
    distorted_x = (u - camera[Camera.CX]) / camera[Camera.FX]
    distorted_y = (v - camera[Camera.CY]) / camera[Camera.FY]
    x, y = distorted_x, distorted_y
    for _ in range(UNDISTORT_ITERATIONS):
        radial, shift_x, shift_y = distortion(camera, x, y)
        next_x = (distorted_x - shift_x) / radial
        next_y = (distorted_y - shift_y) / radial
        moved = abs(next_x - x) + abs(next_y - y)
        x, y = next_x, next_y
        if moved < UNDISTORT_TOLERANCE:
            break
    z = ONE
    if camera[Camera.FISHEYE] > ZERO:
        z = fisheye_depth(x * x + y * y)
    inverse_length = ONE / math.sqrt(x * x + y * y + z * z)
    for axis in range(3):
        ray[Ray.ORIGIN + axis] = camera[Camera.POSITION + axis]
        ray[Ray.DIRECTION + axis] = inverse_length * (
            x * camera[Camera.RIGHT + axis] + y * camera[Camera.DOWN + axis] + z * camera[Camera.FORWARD + axis]
        )
    ray[Ray.NEAR] = camera[Camera.NEAR]


def picture_ray(r: Index, camera: Array, first: Index, rays: Array) -> None:
    """The ray of pixel `first + r`, in reading order, against white."""
    ray = rays[r]
    pixel = u32(first + r)
    width = u32(camera[Camera.WIDTH])
    u = f32(u32(pixel % width)) + HALF
    v = f32(u32(pixel // width)) + HALF
    unproject(camera, u, v, ray)
    ray[Ray.JITTER] = HALF
    ray[Ray.PHASE] = HALF
    write(ray, Ray.BACKDROP, (ONE, ONE, ONE))
    write(ray, Ray.GAIN, (ONE, ONE, ONE))
