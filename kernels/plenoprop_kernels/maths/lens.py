"""Between pixels and rays, through OpenCV's lens model."""

import math

from ..tables import HALF, ONE, TWO, ZERO, Array, Camera, Index, Ray, Real, Vector, f32, u32

UNDISTORT_ROUNDS = 12


def read(row: Array, column: int) -> Vector:
    return row[column], row[column + 1], row[column + 2]


def write(row: Array, column: int, value: Vector) -> None:
    row[column], row[column + 1], row[column + 2] = value


def dot(a: Vector, b: Vector) -> Real:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def unpack(pixel: Index) -> tuple[Real, Real, Real, Real]:
    bits, byte, unit = u32(pixel), u32(255), f32(1 / 255)
    red, green = f32(u32(bits & byte)), f32(u32((bits >> u32(8)) & byte))
    blue, alpha = f32(u32((bits >> u32(16)) & byte)), f32(u32(bits >> u32(24)))
    return red * unit, green * unit, blue * unit, alpha * unit


def bend(camera: Array, x: Real, y: Real) -> Vector:
    """The lens's radial factor and tangential shift at a point of the ideal image plane."""
    squared, p1, p2 = x * x + y * y, camera[Camera.P1], camera[Camera.P2]
    radial = ONE + squared * (camera[Camera.K1] + squared * (camera[Camera.K2] + squared * camera[Camera.K3]))
    return radial, TWO * p1 * x * y + p2 * (squared + TWO * x * x), TWO * p2 * x * y + p1 * (squared + TWO * y * y)


def project(camera: Array, point: Vector) -> Vector:
    """A point's pixel and its distance. The distance is 0 where the picture does not hold the point."""
    eye = read(camera, Camera.POSITION)
    offset = (point[0] - eye[0], point[1] - eye[1], point[2] - eye[2])
    depth = dot(offset, read(camera, Camera.FORWARD))
    inverse = ONE / max(depth, f32(1e-9))
    x, y = dot(offset, read(camera, Camera.RIGHT)) * inverse, dot(offset, read(camera, Camera.DOWN)) * inverse
    u, v, distance = ZERO, ZERO, ZERO
    if depth > ZERO and x * x + y * y < camera[Camera.REACH]:  # far off axis, the polynomial folds back into view
        radial, shift_x, shift_y = bend(camera, x, y)
        u = (x * radial + shift_x) * camera[Camera.FX] + camera[Camera.CX]
        v = (y * radial + shift_y) * camera[Camera.FY] + camera[Camera.CY]
        if min(u, v) >= HALF and u < camera[Camera.WIDTH] - HALF and v < camera[Camera.HEIGHT] - HALF:
            distance = math.sqrt(dot(offset, offset))
    return u, v, distance


def aim(camera: Array, u: Real, v: Real, ray: Array) -> None:
    """Point a ray through a position in the picture."""
    seen_x, seen_y = (u - camera[Camera.CX]) / camera[Camera.FX], (v - camera[Camera.CY]) / camera[Camera.FY]
    x, y = seen_x, seen_y
    for _ in range(UNDISTORT_ROUNDS):
        radial, shift_x, shift_y = bend(camera, x, y)
        next_x, next_y = (seen_x - shift_x) / radial, (seen_y - shift_y) / radial
        moved = abs(next_x - x) + abs(next_y - y)
        x, y = next_x, next_y
        if moved < f32(2e-5):
            break
    unit = ONE / math.sqrt(x * x + y * y + ONE)
    for axis in range(3):
        ray[Ray.ORIGIN + axis] = camera[Camera.POSITION + axis]
        ray[Ray.DIRECTION + axis] = unit * (
            x * camera[Camera.RIGHT + axis] + y * camera[Camera.DOWN + axis] + camera[Camera.FORWARD + axis]
        )
    ray[Ray.NEAR] = camera[Camera.NEAR]


def picture_ray(r: Index, camera: Array, first: Index, rays: Array) -> None:
    """The ray of pixel `first + r`, in reading order, against white."""
    ray, pixel, width = rays[r], u32(first + r), u32(camera[Camera.WIDTH])
    aim(camera, f32(u32(pixel % width)) + HALF, f32(u32(pixel // width)) + HALF, ray)
    ray[Ray.JITTER], ray[Ray.PHASE] = HALF, HALF
    write(ray, Ray.BACKDROP, (ONE, ONE, ONE))
    write(ray, Ray.GAIN, (ONE, ONE, ONE))
