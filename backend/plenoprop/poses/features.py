"""COLMAP's SIFT, on the pixels that every other stage sees. Runs only through `isolation`."""

import os
import tempfile
import zlib  # noqa: F401  # must come before pycolmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pycolmap
from PIL import Image

from ..capture.photos import Photo, decode, in_threads
from ..geometry import Array, unit

BYTES_PER_PIXEL = 200  # of one thread's scale space
PHOTOS_PER_THREAD = 6  # in one call, between reports of progress


@dataclass(frozen=True)
class Recipe:
    longest: int
    features: int
    first_octave: int
    partners: int


@dataclass
class Features:
    size: tuple[int, int]
    pixels: Array
    descriptors: Array  # unit length, largest feature first
    colours: Array


def find_features(photos: list[Photo], recipe: Recipe) -> Iterator[Features]:
    needed = BYTES_PER_PIXEL * (recipe.longest << -recipe.first_octave) ** 2
    threads = max(1, min(os.cpu_count() or 1, psutil.virtual_memory().available // 2 // needed))
    options = pycolmap.FeatureExtractionOptions(num_threads=threads, use_gpu=False)
    options.sift.max_num_features, options.sift.first_octave = recipe.features, recipe.first_octave
    options.sift.peak_threshold, options.sift.edge_threshold = 0.004, 16
    for first in range(0, len(photos), threads * PHOTOS_PER_THREAD):
        yield from _extract(photos[first : first + threads * PHOTOS_PER_THREAD], recipe, options)


def _extract(photos: list[Photo], recipe: Recipe, options: pycolmap.FeatureExtractionOptions) -> Iterator[Features]:
    """By way of files, because pycolmap's calls on arrays hold the interpreter's lock and so use one core."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, names = Path(scratch), [f"{number}.pgm" for number in range(len(photos))]

        def save(number: int) -> Array:
            picture = decode(photos[number], recipe.longest)
            image = Image.fromarray(picture)
            Image.composite(image.convert("L"), Image.new("L", image.size), image).save(folder / names[number])
            return picture

        pictures = list(in_threads(save, range(len(photos))))
        pycolmap.extract_features(folder / "db", folder, names, extraction_options=options, device=pycolmap.Device.cpu)
        with pycolmap.Database.open(folder / "db") as database:
            keys = {image.name: image.image_id for image in database.read_all_images()}
            for name, picture in zip(names, pictures, strict=True):
                key = keys[name]
                marks, descriptors = database.read_keypoints(key).reshape(-1, 6), database.read_descriptors(key).data
                height, width = picture.shape[:2]
                under = picture[marks[:, 1].astype(int).clip(0, height - 1), marks[:, 0].astype(int).clip(0, width - 1)]
                order = np.argsort(-np.linalg.norm(marks[:, 2:], axis=1), kind="stable")
                order = order[under[order, 3] > 127][: recipe.features]
                kept = unit(descriptors.reshape(-1, 128)[order].astype(np.float32))
                yield Features((width, height), marks[order, :2], kept, under[order, :3])
