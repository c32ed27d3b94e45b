"""pycolmap with svox2's settings, the baseline for posing. Writes each photo's rotation, as JSON."""

import argparse
import json
import tempfile
import zlib  # noqa: F401  # must come before pycolmap
from pathlib import Path

import pycolmap
from PIL import Image


def solve(photos: Path, scratch: Path) -> pycolmap.Reconstruction:
    small = scratch / "images"
    database = scratch / "database.db"
    small.mkdir()
    for file in photos.iterdir():
        with Image.open(file) as image:
            image.thumbnail((1280, 768))
            image.save(small / f"{file.stem}.png", compress_level=0)
    options = pycolmap.FeatureExtractionOptions()
    options.sift.peak_threshold = 0.004
    options.sift.edge_threshold = 16
    pycolmap.extract_features(database, small, camera_mode=pycolmap.CameraMode.SINGLE, extraction_options=options)
    pycolmap.match_exhaustive(database)
    models = pycolmap.incremental_mapping(database, small, scratch)
    return max(models.values(), key=lambda model: model.num_reg_images())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("target", type=Path)
    arguments = parser.parse_args()
    pycolmap.logging.minloglevel = 3
    with tempfile.TemporaryDirectory() as folder:
        model = solve(arguments.photos, Path(folder))
    images = [model.images[key] for key in model.reg_image_ids()]
    rotations = {Path(image.name).stem: image.cam_from_world().rotation.matrix().T.tolist() for image in images}
    arguments.target.write_text(json.dumps(rotations))
