"""What the photos say about one point: its signed distance for the surface, and its colour for the texture."""

from ..layout import HALF, ONE, ZERO, Array, Camera, Index, Real, Texels, Views, f32
from .lens import dot, project, read, unpack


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
    """Leaves the sum of truncated distances, in bands; the views that gave one; and those that had the point hidden."""
    point, distances, seen, hidden = read(points[i], 0), ZERO, ZERO, ZERO
    for view in range(depths.cameras.shape[0]):
        u, v, distance = project(depths.cameras[view], point)
        if distance > ZERO:
            ahead = (depth_at(depths, view, u, v, band) - distance) / band
            if ahead > -ONE:
                distances, seen = distances + min(ahead, ONE), seen + ONE
            else:
                hidden += ONE
    votes[i, 0], votes[i, 1], votes[i, 2] = distances, seen, hidden


def bake_texel(i: Index, texels: Texels, photo: Views, depths: Views, gain: Array, slack: Real, grain: Real) -> None:
    """Add one photo's colour to a texel that it sees, weighted steeply by the pixels that it spends there.

    `slack` is how far a texel may lie behind the depth map. `grain` is any length, the same for every photo.
    """
    point, camera = read(texels.points[i], 0), photo.cameras[0]
    eye = read(camera, Camera.POSITION)
    facing = dot(read(texels.normals[i], 0), (eye[0] - point[0], eye[1] - point[1], eye[2] - point[2]))
    if facing > ZERO:
        u, v, distance = project(camera, point)
        depth_u, depth_v, in_depths = project(depths.cameras[0], point)
        if min(distance, in_depths) > ZERO:
            cosine = facing / distance
            d, _ = quad(depths, 0, depth_u, depth_v)
            allowed = slack / max(cosine, f32(0.25))
            if min(d[0], d[1], d[2], d[3]) > distance - allowed:
                detail = cosine * camera[Camera.FX] * grain / distance
                weight = detail * detail * detail * detail * cosine * cosine
                if max(d[0], d[1], d[2], d[3]) > distance + allowed:  # on an outline, the background bleeds in
                    weight *= f32(0.01)
                pixels, shares = quad(photo, 0, u, v)
                for corner in range(4):
                    red, green, blue, alpha = unpack(pixels[corner])
                    share = weight * shares[corner] * alpha * alpha
                    texels.sums[i, 0] += share * red / gain[0]
                    texels.sums[i, 1] += share * green / gain[1]
                    texels.sums[i, 2] += share * blue / gain[2]
                    texels.sums[i, 3] += share
