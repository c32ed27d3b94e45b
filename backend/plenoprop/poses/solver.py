"""Incremental structure from motion, by COLMAP (Schönberger and Frahm 2016), from verified matches.

This imports pycolmap, so it runs only through `isolation`.
"""

import itertools
import zlib  # noqa: F401  # must come before pycolmap

import numpy as np
import pycolmap

from ..capture.colmap import to_colmap_camera, to_solve
from ..capture.model import Solve
from ..geometry import Lens
from ..progress import Meter
from ..protocol.events import Listener
from .problem import LensPrior, Problem

MOST_GROUPS = 4
FEWEST_INLIERS = 18  # that pose a photo against a solve; guided matching then has to bear it out
LEAST_INLIER_SHARE = 0.1


def colmap_cameras(problem: Problem) -> list[pycolmap.Camera]:
    """One for each photo. Those that share a lens have one id."""
    lenses = [problem.known_lenses.get(number, prior) for number, prior in enumerate(problem.priors)]
    cameras: dict[Lens | LensPrior, pycolmap.Camera] = {}
    for camera_id, lens in enumerate(dict.fromkeys(lenses), 1):
        if isinstance(lens, Lens):
            camera = to_colmap_camera(lens, camera_id)
        else:
            camera = pycolmap.Camera.create_from_model_name(camera_id, "SIMPLE_RADIAL", lens.focal, *lens.size)
        camera.has_prior_focal_length = isinstance(lens, Lens) or lens.from_exif
        cameras[lens] = camera
    for number, start in problem.start.items():
        if number not in problem.known_lenses:
            lens = start.lens
            cameras[lenses[number]].params = [lens.fx, lens.cx, lens.cy, lens.k1]
    return [cameras[lens] for lens in lenses]


def load_problem(problem: Problem, cameras: list[pycolmap.Camera]) -> pycolmap.DatabaseCache:
    """Photo n is image n + 1, named by its number, so that COLMAP never sees a user's file name."""
    with pycolmap.Database.open(":memory:") as database:
        for camera in {camera.camera_id: camera for camera in cameras}.values():
            database.write_camera(camera, True)
        for number, (camera, keypoints) in enumerate(zip(cameras, problem.keypoints, strict=True)):
            image = pycolmap.Image(name=str(number), camera_id=camera.camera_id, image_id=number + 1)
            database.write_image(image, True)
            database.write_keypoints(number + 1, keypoints.astype(np.float32))
        for (a, b), matches in problem.matches.items():
            geometry = pycolmap.TwoViewGeometry()
            geometry.config = pycolmap.TwoViewGeometryConfiguration.UNCALIBRATED
            geometry.inlier_matches = matches
            database.write_two_view_geometry(a + 1, b + 1, geometry)
        return pycolmap.DatabaseCache.create(database, pycolmap.DatabaseCacheOptions())


def mapping_options(problem: Problem, cameras: list[pycolmap.Camera]) -> pycolmap.IncrementalPipelineOptions:
    options = pycolmap.IncrementalPipelineOptions(
        random_seed=0,
        num_threads=1,  # more make two runs differ, and hardly speed up problems of this size
        extract_colors=False,
        min_model_size=3,
        max_num_models=MOST_GROUPS,
        multiple_models=not problem.start,
        fix_existing_frames=problem.hold_start,
        constant_cameras={cameras[number].camera_id for number in problem.known_lenses},
        ba_global_frames_ratio=1.5,
        ba_global_points_ratio=1.5,
        ba_global_max_refinements=1,
        ba_global_max_num_iterations=20,
        ba_global_function_tolerance=1e-5,
        ba_local_max_refinements=1,
        ba_local_max_num_iterations=4,
    )
    if problem.start:
        options.triangulation.ignore_two_view_tracks = problem.hold_start  # they stiffen a weak link
        options.mapper.abs_pose_min_num_inliers = FEWEST_INLIERS
        options.mapper.abs_pose_min_inlier_ratio = LEAST_INLIER_SHARE
    return options


def restart(
    model: pycolmap.Reconstruction,
    problem: Problem,
    cache: pycolmap.DatabaseCache,
    options: pycolmap.IncrementalPipelineOptions,
) -> None:
    """Give an empty model the poses to start from, and the points that all the matches make with them."""
    model.load(cache)
    start = {number: camera for number, camera in problem.start.items() if model.exists_image(number + 1)}  # matched
    for number, camera in start.items():
        frame = model.frame(model.images[number + 1].frame_id)
        frame.rig_from_world = pycolmap.Rigid3d(np.linalg.inv(camera.pose)[:3])
        model.register_frame(frame.frame_id)
    mapper = pycolmap.IncrementalMapper(cache)
    mapper.begin_reconstruction(model)
    for number in start:
        mapper.triangulate_image(options.get_triangulation(), number + 1)
    mapper.filter_points(options.get_mapper())
    adjustment = options.get_global_bundle_adjustment()
    adjustment.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
    if not problem.hold_start:
        mapper.iterative_global_refinement(1, 0, options.get_mapper(), adjustment, options.get_triangulation())
    mapper.end_reconstruction(False)


def solve_matches(problem: Problem, meter: Meter, listener: Listener) -> list[Solve]:
    """The groups that could be posed, the largest first, with photos named by their numbers."""
    pycolmap.set_random_seed(0)
    meter.listener = listener
    cameras = colmap_cameras(problem)
    cache = load_problem(problem, cameras)
    options = mapping_options(problem, cameras)
    manager = pycolmap.ReconstructionManager()
    if problem.start:
        restart(manager.get(manager.add()), problem, cache, options)

    pipeline = pycolmap.IncrementalPipeline(options, cache, manager)
    registered = itertools.count(max(len(problem.start), 2))
    pipeline.add_callback(
        pycolmap.IncrementalPipelineCallback.NEXT_IMAGE_REG_CALLBACK,
        lambda: meter.advance(0.95 * min(next(registered) / len(cameras), 1)),
    )
    pipeline.run()

    models = sorted(map(manager.get, range(manager.size())), key=lambda model: -model.num_reg_images())
    for model in models:
        model.update_point_3d_errors()
        for point in model.points3D.values():
            observation = point.track.element(point.track.length() // 2)
            point.color = problem.colours[observation.image_id - 1][observation.point2D_idx]
    return list(map(to_solve, models))
