"""Structure from motion. This imports pycolmap, so it runs only through `isolation`."""

import tempfile
import zlib  # noqa: F401  # must come before pycolmap
from pathlib import Path

import pycolmap
from threadpoolctl import threadpool_limits

from ..capture.colmap import to_solve
from ..capture.model import Solve
from ..capture.photos import Photo, in_threads
from ..progress import Meter
from ..protocol.events import Listener
from .checks import check_background, stands_still
from .features import Features, Recipe, find_features
from .matching import choose_pairs, match

ENOUGH_POSED = 0.95
FEWEST_MATCHES = 15
RECIPES = (Recipe(1024, 2048, 0, 8), Recipe(1024, 4096, -1, 14))


def write_photos(database: pycolmap.Database, photos: list[Photo], features: list[Features]) -> None:
    """Photo n is image n + 1, named by its number, so that COLMAP never sees a user's file name."""
    lenses: dict[tuple[str, tuple[int, int]], int] = {}
    for number, (photo, own) in enumerate(zip(photos, features, strict=True)):
        key = photo.maker, photo.size
        if key not in lenses:
            focal = photo.focal_hint * own.size[0] / photo.size[0] if photo.focal_hint else 1.2 * max(own.size)
            camera = pycolmap.Camera.create_from_model_name(0, "SIMPLE_RADIAL", focal, *own.size)
            camera.has_prior_focal_length = photo.focal_hint is not None
            lenses[key] = database.write_camera(camera)
        database.write_image(pycolmap.Image(name=str(number), camera_id=lenses[key], image_id=number + 1), True)
        database.write_keypoints(number + 1, own.pixels)


def map_photos(database: Path, count: int, meter: Meter) -> pycolmap.Reconstruction | None:
    options = pycolmap.IncrementalPipelineOptions(
        random_seed=0,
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
    return max(models.values(), key=lambda model: model.num_reg_images(), default=None)


def attempt(photos: list[Photo], recipe: Recipe, meter: Meter) -> Solve:
    features = list(meter.part(0, 0.5, "finding features").track(find_features(photos, recipe), len(photos)))
    descriptors = [own.descriptors for own in features]
    if sum(len(own) >= FEWEST_MATCHES for own in descriptors) < 2:
        return Solve({})
    pairs = choose_pairs(descriptors, recipe.partners, meter.part(0.5, 0.53, "choosing pairs"))
    with tempfile.TemporaryDirectory() as folder:
        path, still = Path(folder, "database.db"), []
        with pycolmap.Database.open(path) as database, pycolmap.DatabaseTransaction(database):
            write_photos(database, photos, features)
            matched = in_threads(lambda pair: match(descriptors[pair[0]], descriptors[pair[1]]), pairs)
            for (a, b), matches in zip(
                pairs, meter.part(0.53, 0.65, "matching").track(matched, len(pairs)), strict=True
            ):
                if len(matches) >= FEWEST_MATCHES:
                    database.write_matches(a + 1, b + 1, matches)
                    if stands_still(
                        *(features[n].pixels[own] / features[n].size for n, own in zip((a, b), matches.T, strict=True))
                    ):
                        still.append((a, b))
        check_background(still, len(photos))
        meter.part(0.65, 0.7, "checking matches")
        checks = pycolmap.TwoViewGeometryOptions()
        checks.ransac.mergedict({"random_seed": 0, "max_num_trials": 500, "min_num_trials": 20})
        pycolmap.geometric_verification(path, two_view_geometry_options=checks)
        model = map_photos(path, len(photos), meter.part(0.7, 1, "placing cameras"))
    return named(model, photos, features) if model else Solve({})


def named(model: pycolmap.Reconstruction, photos: list[Photo], features: list[Features]) -> Solve:
    """The model in terms of the photos: their names, their full sizes and their colours."""
    for point in model.points3D.values():
        colours = [features[mark.image_id - 1].colours[mark.point2D_idx] for mark in point.track.elements]
        point.color = colours[len(colours) // 2]
    solve = to_solve(model)
    posed = {key: photos[int(key)] for key in sorted(solve.cameras, key=int)}
    solve.cameras = {photo.name: solve.cameras[key].resized(*photo.size) for key, photo in posed.items()}
    solve.sightings = {photo.name: solve.sightings[key] for key, photo in posed.items()}
    return solve


def solve_photos(photos: list[Photo], stage: str, listener: Listener) -> Solve:
    """Starts fast, and tries harder while photos drop out."""
    pycolmap.set_random_seed(0)
    best = Solve({})
    with threadpool_limits(1, "blas"):  # the threads are ours
        for recipe in RECIPES:
            meter = Meter(listener, stage)
            if recipe is not RECIPES[0]:
                meter.note(f"{len(best.cameras)} of {len(photos)} photos were posed. Looking for finer features.")
            best = max(best, attempt(photos, recipe, meter), key=lambda solve: len(solve.cameras))
            if len(best.cameras) >= ENOUGH_POSED * len(photos):
                break
    return best
