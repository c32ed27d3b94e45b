"""Checks the poses that came with a capture against its photos, and mends their axes and their origin."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from ..capture.model import Solve
from ..capture.photos import Photo
from ..geometry import OPENGL_FROM_OPENCV, Array, Camera, unit
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Topic
from .checks import MOST_EPIPOLAR_ERROR, MOST_INCONSISTENT, epipolar_angles
from .features import FeatureOptions
from .matching import strongest_pairs
from .surroundings import behind_turntable
from .view_graph import Effort, ViewGraph

GLANCE = FeatureOptions(pixels=80_000, most_features=500, contrast_threshold=0.02)
EFFORT = Effort(layer=0, most_features=500, ratio=0.85)
SHORTLIST = 6
PARTNERS = 3
SAMPLED_MATCHES = 20  # of a pair, which needs as many
FEWEST_PAIRS = 2  # that all contradict a photo's pose
WRONG_ERROR = 20.0  # pixels, at the features' size
FAR_ORIGIN = 1000  # times the cameras' spread: beyond it, single precision would show
AXES = np.pad(Rotation.create_group("O").as_matrix().round(), ((0, 0), (0, 1), (0, 1))) + np.diag([0, 0, 0, 1])
AFRESH = "Export them again, or pass the folder of photos alone to have them posed afresh."


@dataclass
class CheckedPoses:
    solve: Solve
    origin: Array  # in the given frame, of the solve's
    contradicted: list[str] = field(default_factory=list)  # photos that are no longer in the solve


class Evidence:
    """Matches between the photos, as rays in their cameras' frames."""

    def __init__(self, cameras: list[Camera], photos: list[Photo], device: str, meter: Meter) -> None:
        graph = ViewGraph(photos, GLANCE, device, behind_turntable, meter.part(0, 0.8, "checking the given poses"))
        scores = graph.layers[0].score_pairs(SHORTLIST, meter.part(0.8, 0.9, "checking the given poses"))
        graph.match(strongest_pairs(scores, PARTNERS, trees=1), EFFORT, meter.part(0.9, 1, "checking the given poses"))
        lenses = [camera.lens.resized(*graph.features[number].size) for number, camera in enumerate(cameras)]
        matches = {pair: own for pair, own in graph.matches().items() if len(own) >= SAMPLED_MATCHES}
        rays = [
            lenses[number].unproject(keypoints)
            for pair, own in matches.items()
            for number, keypoints in zip(pair, graph.ends(0, pair, own[:SAMPLED_MATCHES]), strict=True)
        ]
        self.pairs = np.array(list(matches), int).reshape(-1, 2)
        self.rays = np.reshape(rays, (-1, 2, SAMPLED_MATCHES, 3))
        self.focal_lengths = np.array([lens.fx for lens in lenses])
        self.pair_counts = np.bincount(self.pairs.ravel(), minlength=len(cameras))

    def errors(self, poses: Array) -> Array:
        """For each photo, how far its best pair's matches are from meeting before both cameras, in pixels."""
        ends = poses[self.pairs]
        first, second = np.einsum("peij,pemj->epmi", ends[..., :3, :3], self.rays)
        baselines = unit(ends[:, 1, :3, 3] - ends[:, 0, :3, 3])[:, None]
        divergence = ((second - first) * baselines).sum(2).clip(0)
        angles = np.median(np.hypot(epipolar_angles(baselines, first, second), divergence), 1)
        errors = np.full(len(poses), np.inf)
        np.minimum.at(errors, self.pairs, angles[:, None])
        return errors * self.focal_lengths


def best_convention(poses: Array, evidence: Evidence, tested: Array) -> tuple[Array, str]:
    """The poses with the cameras' axes that the photos bear out, and what to call those."""
    readings = {"": poses, "inverted, from the world to the camera, and ": np.linalg.inv(poses @ OPENGL_FROM_OPENCV)}
    inversion, axes = min(
        product(readings, AXES),
        key=lambda choice: np.median(evidence.errors(readings[choice[0]] @ choice[1])[tested]),
    )
    is_flip = not inversion and np.array_equal(axes, OPENGL_FROM_OPENCV)
    description = "with OpenCV's and OpenGL's axes swapped" if is_flip else "with axes of their own"
    return readings[inversion] @ axes, inversion + description


def check_given(solve: Solve, photos: list[Photo], device: str, meter: Meter) -> CheckedPoses:
    """Photos that match too few others are taken on trust."""
    cameras = [solve.cameras[photo.name] for photo in photos]
    with threadpool_limits(1, "blas"):
        evidence = Evidence(cameras, photos, device, meter)
    poses = np.array([camera.pose for camera in cameras])
    tested = evidence.pair_counts >= FEWEST_PAIRS
    errors = evidence.errors(poses)
    if tested.any() and np.median(errors[tested]) > MOST_EPIPOLAR_ERROR:
        turned, description = best_convention(poses, evidence, tested)
        turned_errors = evidence.errors(turned)
        if np.median(turned_errors[tested]) < min(WRONG_ERROR, np.median(errors[tested]) / 3):
            meter.note(f"The given poses are written {description}. They were turned to fit the photos.")
            poses, errors = turned, turned_errors

    wrong = tested & (errors > WRONG_ERROR)
    if wrong.sum() > MOST_INCONSISTENT * len(photos):
        raise Refusal(
            f"The given poses of {wrong.sum()} of the {len(photos)} photos do not fit what they show. {AFRESH}"
        )
    if tested.sum() > len(photos) / 2 and (typical := np.median(errors[tested])) > MOST_EPIPOLAR_ERROR:
        meter.caution(Topic.PHOTOS_DISAGREE, f"The given poses fit the photos only to {typical:.0f} pixels. {AFRESH}")

    origin = poses[:, :3, 3].mean(0)
    if np.linalg.norm(origin) > FAR_ORIGIN * np.linalg.norm(poses[:, :3, 3].std(0)):
        meter.note("The given poses are far from their origin, as on a map. They were moved to it.")
        poses[:, :3, 3] -= origin
    else:
        origin = np.zeros(3)
    mended = {photo.name: Camera(camera.lens, pose) for photo, camera, pose in zip(photos, cameras, poses, strict=True)}
    contradicted = [photos[number].name for number in np.flatnonzero(wrong)]
    solve = replace(solve, cameras=mended, points=solve.points - origin)
    return CheckedPoses(solve.only([name for name in mended if name not in contradicted]), origin, contradicted)
