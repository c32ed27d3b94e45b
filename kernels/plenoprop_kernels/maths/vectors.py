"""Three-vectors, which are tuples in the maths and three columns in a table; and packed pixels."""

from ..tables import Array, Index, Real, Vector, f32, u32


def read(row: Array, column: int) -> Vector:
    return row[column], row[column + 1], row[column + 2]


def write(row: Array, column: int, value: Vector) -> None:
    row[column], row[column + 1], row[column + 2] = value


def dot(a: Vector, b: Vector) -> Real:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def unpack_rgba(pixel: Index) -> tuple[Real, Real, Real, Real]:
    """A pixel's four bytes, lowest first, each in [0, 1]."""
    bits = u32(pixel)
    byte = u32(255)
    unit = f32(1 / 255)
    red = f32(u32(bits & byte))
    green = f32(u32((bits >> u32(8)) & byte))
    blue = f32(u32((bits >> u32(16)) & byte))
    alpha = f32(u32(bits >> u32(24)))
    return red * unit, green * unit, blue * unit, alpha * unit
