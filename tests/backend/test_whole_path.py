"""From photos to the public files, against the synthetic scene's truth."""

import json

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

import plenoprop
import synthetic
from plenoprop.geometry import GLTF_FROM_WORLD, scale_of, transform
from plenoprop.mesh.ray_casting import RayCaster
from plenoprop.pictures import on_white, psnr
from plenoprop.protocol.events import Progress
from programs import cameras_in, snapshot
from programs import plenoprop as run


@pytest.fixture(scope="module")
def truth_from_world(job, photos):
    found = cameras_in(job.out)
    found_eyes = np.array([found[name].position for name in photos.cameras])
    true_eyes = np.array([camera.position for camera in photos.cameras.values()])
    return trimesh.registration.procrustes(found_eyes, true_eyes, reflection=False)[0]


def test_every_photo_is_posed_truly(job, photos, truth_from_world):
    found = cameras_in(job.out)
    assert found.keys() == photos.cameras.keys()
    for name, true in photos.cameras.items():
        rotation_error = true.pose[:3, :3].T @ found[name].moved(truth_from_world).pose[:3, :3]
        assert np.degrees(Rotation.from_matrix(rotation_error).magnitude()) < 0.5
        assert found[name].lens.fx == pytest.approx(true.lens.fx, rel=0.02)


def test_the_prop_stands_upright_at_the_origin(job, truth_from_world):
    low, high = trimesh.load_mesh(job.out / "surface.ply").bounds
    assert truth_from_world[2, 2] / scale_of(truth_from_world) > np.cos(np.radians(0.5))
    np.testing.assert_allclose([*(low + high)[:2], low[2], high[2]], [0, 0, 0, 1], atol=1e-5)
    assert abs(truth_from_world[2, 3]) < 0.01


@pytest.mark.parametrize("name", ["surface.ply", "prop.glb"])
def test_the_mesh_is_the_prop_alone_and_closed(job, truth_from_world, name):
    loaded = trimesh.load_mesh(job.out / name)
    mesh = trimesh.Trimesh(loaded.vertices, loaded.faces)
    mesh.apply_transform(truth_from_world @ (GLTF_FROM_WORLD.T if name == "prop.glb" else np.eye(4)))
    errors = np.abs(synthetic.distance_to_prop(trimesh.sample.sample_surface(mesh, 20_000, seed=0)[0]))
    assert errors.mean() < 0.006
    assert np.quantile(errors, 0.99) < 0.03
    np.testing.assert_allclose(mesh.bounds, [[-0.3, -0.3, 0], [0.35, 0.3, synthetic.HEIGHT]], atol=0.025)
    assert mesh.is_watertight
    assert mesh.body_count == 1
    assert mesh.volume == pytest.approx(0.2, rel=0.1)  # positive: its faces look outwards


def test_the_texture_shows_what_a_held_out_photo_does(job, photos):
    prop = trimesh.load_mesh(job.out / "prop.glb")
    assert 0.95 * 3000 <= len(prop.faces) <= 3000
    assert np.array(prop.visual.material.metallicRoughnessTexture)[..., 2].max() < 128  # no metal
    hits = RayCaster(transform(GLTF_FROM_WORLD.T, prop.vertices), prop.faces).cast_from_camera(
        cameras_in(job.out)["09.jpg"]
    )
    shown = (
        trimesh.visual.uv_to_color(hits.interpolate(prop.visual.uv), prop.visual.material.baseColorTexture)[:, :3] / 255
    )
    wanted, covered = synthetic.trace(photos.cameras["09.jpg"])
    silhouette_iou = (hits.hit & covered.ravel()).sum() / (hits.hit | covered.ravel()).sum()
    assert silhouette_iou > 0.95
    assert psnr(shown, wanted.reshape(-1, 3)[hits.hit]) > 26


def test_the_points_lie_on_the_scene_in_its_colours(job, truth_from_world):
    cloud = trimesh.load(job.out / "points.ply")
    points = transform(truth_from_world, cloud.vertices)
    on_prop = (np.abs(synthetic.distance_to_prop(points)) < 0.01) & (points[:, 2] > 0.02)
    assert on_prop.sum() > 100
    assert (on_prop | (np.abs(points[:, 2]) < 0.03)).mean() > 0.9
    assert np.abs(cloud.colors[on_prop, :3] / 255 - synthetic.paint(points[on_prop]) * [1.1, 0.8, 0.6]).mean() < 0.04


def test_exposure_is_fitted_for_training_photos_alone(job, photos):
    field = np.load(job.out / "stages" / "field.npz")
    assert set(photos.cameras) - set(field["photos"]) == {"00.jpg", "09.jpg", "18.jpg", "27.jpg"}
    true = np.log([photos.gains[name] for name in field["photos"]])
    assert (np.log(field["gains"]).mean(1) - true).std() < 0.3 * true.std()


def test_the_report_and_the_progress(job):
    report = json.loads((job.out / "report.json").read_text())
    assert report["verdict"] == "done"
    assert list(report["stages"]) == ["photos", "poses", "segment", "field", "surface", "detail", "material", "asset"]
    assert all(stage["seconds"] > 0 for stage in report["stages"].values())
    assert all((job.out / name).is_file() for name in report["files"])
    assert "Running on" in job.log
    assert " left " in job.log


def test_the_capture_is_never_written_to(job, photos):
    assert snapshot(photos.folder) == job.capture_before


def test_held_out_views_render(job, photos, tmp_path):
    run("render", job.out, "-o", tmp_path, "--views", "held-out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["00.png", "09.png", "18.png", "27.png"]
    assert psnr(np.array(Image.open(tmp_path / "18.png")) / 255, synthetic.trace(photos.cameras["18.jpg"])[0]) > 24


@pytest.mark.long
def test_a_posed_set_from_python(posed_set, tmp_path):
    events = []
    report = plenoprop.reconstruct(posed_set, tmp_path, plenoprop.Settings(quality="draft"), events.append)
    finished = [event.stage for event in events if isinstance(event, Progress) and event.fraction == 1]
    assert finished == ["photos", "poses", "segment", "field", "surface", "detail", "material", "asset"]
    world_from_truth = np.array(report["world_from_solve"])
    assert scale_of(world_from_truth) == pytest.approx(1)
    vertices = transform(np.linalg.inv(world_from_truth), trimesh.load_mesh(tmp_path / "surface.ply").vertices)
    assert np.abs(synthetic.distance_to_prop(vertices[vertices[:, 2] > 0.02])).mean() < 0.012
    written = plenoprop.render_views(tmp_path, tmp_path / "views")
    assert [path.name for path in written] == ["r_0.png", "r_1.png", "r_2.png"]
    wanted = on_white(np.array(Image.open(posed_set / "test" / "r_1.png")))
    assert psnr(np.array(Image.open(written[1])) / 255, wanted) > 26
