"""A whole job at the default quality, as most users run it."""

import json

import numpy as np
import pytest
import trimesh
from PIL import Image

import synthetic
from plenoprop.geometry import GLTF_FROM_WORLD
from programs import cameras_in, plenoprop


@pytest.mark.slow
def test_a_standard_job_gives_a_true_closed_and_textured_prop(photos, tmp_path):
    plenoprop("reconstruct", photos.folder, "-o", tmp_path, "--formats=height")
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["settings"]["quality"], report["verdict"]) == ("standard", "done")
    assert report["stages"]["asset"]["training_photo_psnr"] > 26

    assert Image.open(tmp_path / "export" / "prop_height.png").mode == "I;16"
    assert 0 < report["height_range"] < 0.13

    prop = trimesh.load_mesh(tmp_path / "prop.glb")
    assert len(prop.faces) == 20_000
    assert prop.visual.material.baseColorTexture.size == (1024, 1024)  # the photos have no more

    solved = cameras_in(tmp_path)
    positions = [np.array([cameras[name].position for name in photos.cameras]) for cameras in (solved, photos.cameras)]
    truth_from_world = trimesh.registration.procrustes(*positions, reflection=False)[0]
    mesh = trimesh.Trimesh(prop.vertices, prop.faces).apply_transform(truth_from_world @ GLTF_FROM_WORLD.T)
    errors = np.abs(synthetic.distance_to_prop(trimesh.sample.sample_surface(mesh, 20_000, seed=0)[0]))
    assert errors.mean() < 0.004
    assert np.quantile(errors, 0.99) < 0.03
    np.testing.assert_allclose(mesh.bounds, [[-0.3, -0.3, 0], [0.35, 0.3, synthetic.HEIGHT]], atol=0.025)
    assert (mesh.is_watertight, mesh.body_count) == (True, 1)
