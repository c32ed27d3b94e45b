"""What the photos say about one point: its signed distance for the surface, and its colour for the texture."""

from ..tables import HALF, ONE, ZERO, Array, Camera, Index, Real, Texels, Vector, Views, f32
from .lens import dot, project, read, unpack

SHINE = f32(0.03)  # brightness over the usual at which a photo counts for half
FEATHER = f32(0.08)  # of a photo's width
TOUCH_DEPTH, TOUCH_REACH = f32(0.22), f32(0.6)  # bands


def quad(views: Views, view: Index, u: Real, v: Real) -> tuple[tuple[Real, ...], tuple[Real, ...]]:
    """The four pixels round a position, and their bilinear weights."""
    column, line, width = int(u - HALF), int(v - HALF), int(views.cameras[view, Camera.WIDTH])
    x, y, at, pixels = (
        u - HALF - f32(column),
        v - HALF - f32(line),
        views.starts[view] + line * width + column,
        views.pixels,
    )
    return (
        (pixels[at], pixels[at + 1], pixels[at + width], pixels[at + width + 1]),
        ((ONE - x) * (ONE - y), x * (ONE - y), (ONE - x) * y, x * y),
    )


def depth_at(depths: Views, view: Index, u: Real, v: Real, jump: Real) -> Real:
    """Interpolated within a surface; across an outline, where depths differ by over `jump`, the nearest pixel's."""
    d, w = quad(depths, view, u, v)
    depth = w[0] * d[0] + w[1] * d[1] + w[2] * d[2] + w[3] * d[3]
    if max(d[0], d[1], d[2], d[3]) - min(d[0], d[1], d[2], d[3]) > jump:
        depth = depths.pixels[depths.starts[view] + int(v) * int(depths.cameras[view, Camera.WIDTH]) + int(u)]
    return depth


def fuse_point(i: Index, points: Array, depths: Views, band: Real, votes: Array) -> None:
    """Leaves the sum of truncated distances, in bands; the views that gave one; and those that had the point hidden.

    Last come those whose surface runs through the point, in part where it is only near.
    """
    point, distances, seen, hidden, touching = read(points[i], 0), ZERO, ZERO, ZERO, ZERO
    for view in range(depths.cameras.shape[0]):
        u, v, distance = project(depths.cameras[view], point)
        if distance > ZERO:
            ahead = (depth_at(depths, view, u, v, band) - distance) / band
            if ahead > -ONE:
                distances, seen = distances + min(ahead, ONE), seen + ONE
                touching += max(ONE - abs(ahead + TOUCH_DEPTH) / TOUCH_REACH, ZERO)
            else:
                hidden += ONE
    votes[i, 0], votes[i, 1], votes[i, 2], votes[i, 3] = distances, seen, hidden, touching


def sight(point: Vector, normal: Vector, depths: Views, glow: Views, slack: Real) -> Vector:
    """How squarely one view sees a point, or 0; how much that counts; and the view's glow there.

    `slack` is how far a point may lie behind the depth map.
    """
    camera, cosine, trust, level = depths.cameras[0], ZERO, ONE, ZERO
    eye = read(camera, Camera.POSITION)
    facing = dot(normal, (eye[0] - point[0], eye[1] - point[1], eye[2] - point[2]))
    if facing > ZERO:
        u, v, distance = project(camera, point)
        if distance > ZERO:
            d, w = quad(depths, 0, u, v)
            allowed = slack / max(facing / distance, f32(0.25))
            if min(d[0], d[1], d[2], d[3]) > distance - allowed:
                g, _ = quad(glow, 0, u, v)
                cosine, level = facing / distance, w[0] * g[0] + w[1] * g[1] + w[2] * g[2] + w[3] * g[3]
                if max(d[0], d[1], d[2], d[3]) > distance + allowed:  # on an outline, the background bleeds in
                    trust = f32(0.01)
    return cosine, trust, level


def probe_texel(
    i: Index, points: Array, normals: Array, depths: Views, glow: Views, slack: Real, dark_channel: Array
) -> None:
    """One view's glow at a texel, or -1 where it has no fair sight of it."""
    cosine, trust, level = sight(read(points[i], 0), read(normals[i], 0), depths, glow, slack)
    dark_channel[i] = level if cosine * trust > f32(0.3) else -ONE


def bake_texel(
    i: Index, texels: Texels, photo: Views, depths: Views, glow: Views, gain: Array, slack: Real, merit: Real
) -> None:
    """Add one photo's colour to a texel that it sees, weighted steeply by its `merit` and its pixels there.

    It counts for less where it is brighter than is usual at that texel, and it fades out towards its own edges.
    """
    point, camera = read(texels.points[i], 0), photo.cameras[0]
    cosine, trust, level = sight(point, read(texels.normals[i], 0), depths, glow, slack)
    if cosine > ZERO:
        u, v, distance = project(camera, point)
        if distance > ZERO:
            width, height = camera[Camera.WIDTH], camera[Camera.HEIGHT]
            detail, shine = (
                cosine * camera[Camera.FX] * merit / distance,
                max(level - texels.dark_channel[i], ZERO) / SHINE,
            )
            trust *= min(min(u, v, width - u, height - v) / (FEATHER * width), ONE) / (
                ONE + shine * shine * shine * shine
            )
            weight = detail * detail * detail * detail * cosine * cosine * trust
            pixels, shares = quad(photo, 0, u, v)
            for corner in range(4):
                red, green, blue, alpha = unpack(pixels[corner])
                share = weight * shares[corner] * alpha * alpha
                texels.sums[i, 0] += share * red / gain[0]
                texels.sums[i, 1] += share * green / gain[1]
                texels.sums[i, 2] += share * blue / gain[2]
                texels.sums[i, 3] += share
