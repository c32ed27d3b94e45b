"""Incremental structure from motion, by COLMAP (Schönberger and Frahm 2016), from matches.

This imports pycolmap, so it runs only through `isolation`.
"""

import itertools
import tempfile
import zlib  # noqa: F401  # must come before pycolmap
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap

from ..capture.colmap import to_solve
from ..capture.model import Solve
from ..geometry import Array
from ..progress import Meter
from ..protocol.events import Listener
from .problem import Pair, Problem

FEWEST_INLIERS = 40  # verified matches, in a pair that is checked against the poses
MOST_EPIPOLAR_ERROR = 4.0  # pixels, for a pair's median match


def write_problem(path: Path, problem: Problem) -> None:
    """Photo n is image n + 1, named by its number, so that COLMAP never sees a user's file name."""
    with pycolmap.Database.open(path) as database, pycolmap.DatabaseTransaction(database):
        camera_ids = {}
        for lens in dict.fromkeys(problem.lenses):
            camera = pycolmap.Camera.create_from_model_name(0, "SIMPLE_RADIAL", lens.focal, *lens.size)
            camera.has_prior_focal_length = lens.from_exif
            camera_ids[lens] = database.write_camera(camera)
        for number, (lens, keypoints) in enumerate(zip(problem.lenses, problem.keypoints, strict=True)):
            image = pycolmap.Image(name=str(number), camera_id=camera_ids[lens], image_id=number + 1)
            database.write_image(image, True)
            database.write_keypoints(number + 1, keypoints.astype(np.float32))
        for (a, b), matches in problem.matches.items():
            database.write_matches(a + 1, b + 1, matches)


def map_photos(database: Path, count: int, meter: Meter) -> list[pycolmap.Reconstruction]:
    """The largest model comes first."""
    options = pycolmap.IncrementalPipelineOptions(
        random_seed=0,
        num_threads=1,  # more make two runs differ, and hardly speed up problems of this size
        extract_colors=False,
        min_model_size=3,
        max_num_models=4,
        ba_global_frames_ratio=1.5,
        ba_global_points_ratio=1.5,
        ba_global_max_refinements=1,
        ba_global_max_num_iterations=20,
        ba_global_function_tolerance=1e-5,
        ba_local_max_refinements=1,
        ba_local_max_num_iterations=4,
    )
    registered = itertools.count(2)
    models = pycolmap.incremental_mapping(
        database,
        database.parent,
        database.parent,
        options,
        next_image_callback=lambda: meter.advance(0.95 * min(next(registered) / count, 1)),
    )
    return sorted(models.values(), key=lambda model: -model.num_reg_images())


def epipolar_error(first: Any, second: Any, first_keypoints: Array, second_keypoints: Array) -> float:
    """Between two registered images: the median distance from the second's keypoints to their lines, in pixels."""

    def rays(image: Any, keypoints: Array) -> Array:
        return np.pad(image.camera.cam_from_img(keypoints), ((0, 0), (0, 1)), constant_values=1)

    second_from_first = second.cam_from_world() * first.cam_from_world().inverse()
    essential = pycolmap.essential_matrix_from_pose(second_from_first)
    lines = rays(first, first_keypoints) @ essential.T
    residuals = np.abs((lines * rays(second, second_keypoints)).sum(1))
    distances = residuals / np.hypot(lines[:, 0], lines[:, 1]).clip(1e-12)
    return float(np.median(distances) * second.camera.focal_length)


def pair_consistency(model: pycolmap.Reconstruction, path: Path, problem: Problem) -> dict[Pair, bool]:
    """For each pair of posed photos that plainly match, whether the poses explain their matches."""
    registered = set(model.reg_image_ids())
    consistent = {}
    with pycolmap.Database.open(path) as database:
        for a, b in problem.matches:
            if not {a + 1, b + 1} <= registered:
                continue
            inliers: Any = database.read_two_view_geometry(a + 1, b + 1).inlier_matches
            if len(inliers) < FEWEST_INLIERS:
                continue
            in_a, in_b = np.asarray(inliers)[::4].T
            first = model.images[a + 1]
            second = model.images[b + 1]
            error = epipolar_error(first, second, problem.keypoints[a][in_a], problem.keypoints[b][in_b])
            consistent[a, b] = error < MOST_EPIPOLAR_ERROR
    return consistent


def solve_matches(problem: Problem, meter: Meter, listener: Listener) -> tuple[Solve, dict[Pair, bool]]:
    """The largest model, with photos named by their numbers; and which pairs are consistent with it."""
    pycolmap.set_random_seed(0)
    meter.listener = listener
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "database.db")
        write_problem(database, problem)
        meter.part(0, 0.15, "checking matches")
        verification = pycolmap.TwoViewGeometryOptions()
        verification.ransac.mergedict({"random_seed": 0, "max_num_trials": 500, "min_num_trials": 20})
        pycolmap.geometric_verification(database, two_view_geometry_options=verification)
        models = map_photos(database, len(problem.keypoints), meter.part(0.15, 1, "placing cameras"))
        if not models:
            return Solve({}), {}
        largest, *smaller = models
        consistent = pair_consistency(largest, database, problem)
    for point in largest.points3D.values():
        observation = point.track.element(point.track.length() // 2)
        point.color = problem.colours[observation.image_id - 1][observation.point2D_idx]
    solve = to_solve(largest)
    in_smaller = {str(image_id - 1) for model in smaller for image_id in model.reg_image_ids()}
    solve.apart = sorted(in_smaller.difference(solve.cameras))
    return solve, consistent
