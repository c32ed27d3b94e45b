"""What the views' depth maps say about one point: TSDF fusion (Curless and Levoy 1996)."""

from ..tables import ONE, ZERO, Array, Camera, Index, Real, Views, f32
from .lens import project
from .sampling import bilinear_taps
from .vectors import read

# A view touches a point by a triangular weight. Its peak is this far behind the surface; both are in bands.
TOUCH_DEPTH = f32(0.22)
TOUCH_RADIUS = f32(0.6)


def depth_at(depths: Views, view: Index, u: Real, v: Real, max_jump: Real) -> Real:
    """Interpolated within a surface; across a silhouette, where depths span over `max_jump`, the nearest pixel's."""
    d, w = bilinear_taps(depths, view, u, v)
    depth = w[0] * d[0] + w[1] * d[1] + w[2] * d[2] + w[3] * d[3]
    if max(d[0], d[1], d[2], d[3]) - min(d[0], d[1], d[2], d[3]) > max_jump:
        depth = depths.pixels[depths.starts[view] + int(v) * int(depths.cameras[view, Camera.WIDTH]) + int(u)]
    return depth


def fuse_point(i: Index, points: Array, depths: Views, band: Real, votes: Array) -> None:
    """Leaves the sum of truncated distances, in bands; the views that gave one; and those that had the point hidden.

    Last come those whose surface runs through the point, in part where it is only near.
    """
    point = read(points[i], 0)
    distance_sum = ZERO
    seen = ZERO
    hidden = ZERO
    touching = ZERO
    for view in range(depths.cameras.shape[0]):
        u, v, distance = project(depths.cameras[view], point)
        if distance > ZERO:
            signed_distance = (depth_at(depths, view, u, v, band) - distance) / band
            if signed_distance > -ONE:
                distance_sum += min(signed_distance, ONE)
                seen += ONE
                touching += max(ONE - abs(signed_distance + TOUCH_DEPTH) / TOUCH_RADIUS, ZERO)
            else:
                hidden += ONE
    votes[i, 0] = distance_sum
    votes[i, 1] = seen
    votes[i, 2] = hidden
    votes[i, 3] = touching
