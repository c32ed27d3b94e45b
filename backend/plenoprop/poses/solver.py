"""Structure from motion, from matches. This imports pycolmap, so it runs only through `isolation`."""

import tempfile
import zlib  # noqa: F401  # must come before pycolmap
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap

from ..capture.colmap import to_solve
from ..capture.model import Solve
from ..progress import Meter
from ..protocol.events import Listener
from .problem import Pair, Problem

STRONG_PAIR = 40  # verified matches
CONTRADICTED_PIXELS = 4.0


def write_problem(path: Path, problem: Problem) -> None:
    """Photo n is image n + 1, named by its number, so that COLMAP never sees a user's file name."""
    with pycolmap.Database.open(path) as database, pycolmap.DatabaseTransaction(database):
        cameras = {}
        for lens in dict.fromkeys(problem.lenses):
            camera = pycolmap.Camera.create_from_model_name(0, "SIMPLE_RADIAL", lens.focal, *lens.size)
            camera.has_prior_focal_length = lens.known
            cameras[lens] = database.write_camera(camera)
        for number, (lens, pixels) in enumerate(zip(problem.lenses, problem.pixels, strict=True)):
            database.write_image(pycolmap.Image(name=str(number), camera_id=cameras[lens], image_id=number + 1), True)
            database.write_keypoints(number + 1, pixels.astype(np.float32))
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
    placed = iter(range(2, 1 << 30))
    models = pycolmap.incremental_mapping(
        database,
        database.parent,
        database.parent,
        options,
        next_image_callback=lambda: meter.advance(0.95 * min(next(placed) / count, 1)),
    )
    return sorted(models.values(), key=lambda model: -model.num_reg_images())


def judge_pairs(model: pycolmap.Reconstruction, database: Path, problem: Problem) -> dict[Pair, bool]:
    """For each pair of posed photos that plainly match, whether the poses explain their matches."""
    posed, explained = set(model.reg_image_ids()), {}
    images: Any = model.images
    with pycolmap.Database.open(database) as opened:
        for a, b in problem.matches:
            inliers: Any = opened.read_two_view_geometry(a + 1, b + 1).inlier_matches if {a + 1, b + 1} <= posed else []
            if len(inliers) >= STRONG_PAIR:
                first, second, sample = images[a + 1], images[b + 1], np.asarray(inliers)[::4]
                essential = pycolmap.essential_matrix_from_pose(
                    second.cam_from_world() * first.cam_from_world().inverse()
                )
                one, other = (
                    np.pad(image.camera.cam_from_img(problem.pixels[n][own]), ((0, 0), (0, 1)), constant_values=1)
                    for image, n, own in ((first, a, sample[:, 0]), (second, b, sample[:, 1]))
                )
                lines = one @ essential.T
                miss = np.abs((lines * other).sum(1)) / np.hypot(lines[:, 0], lines[:, 1]).clip(1e-12)
                explained[a, b] = bool(np.median(miss) * second.camera.focal_length < CONTRADICTED_PIXELS)
    return explained


def solve_matches(problem: Problem, meter: Meter, listener: Listener) -> tuple[Solve, dict[Pair, bool]]:
    """The largest model, with photos named by their numbers; and which pairs it explains."""
    pycolmap.set_random_seed(0)
    meter.listener = listener
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "database.db")
        write_problem(database, problem)
        meter.part(0, 0.15, "checking matches")
        checks = pycolmap.TwoViewGeometryOptions()
        checks.ransac.mergedict({"random_seed": 0, "max_num_trials": 500, "min_num_trials": 20})
        pycolmap.geometric_verification(database, two_view_geometry_options=checks)
        models = map_photos(database, len(problem.pixels), meter.part(0.15, 1, "placing cameras"))
        if not models:
            return Solve({}), {}
        explained = judge_pairs(models[0], database, problem)
    for point in models[0].points3D.values():
        middle = point.track.element(point.track.length() // 2)
        point.color = problem.colours[middle.image_id - 1][middle.point2D_idx]
    solve = to_solve(models[0])
    others = {str(key - 1) for model in models[1:] for key in model.reg_image_ids()}
    solve.apart = sorted(others.difference(solve.cameras))
    return solve, explained
