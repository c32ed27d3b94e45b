"""`plenoprop render`, the PyTorch interface and svox2's checkpoints."""

import json
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import map_coordinates

import plenoprop
import synthetic
from plenoprop import Refusal, RenderSettings
from plenoprop.capture.model import Capture, Solve
from plenoprop.capture.photos import inspect
from plenoprop.capture.read import read_capture
from plenoprop.export.cameras import write_undistorted
from plenoprop.field.model import Field
from plenoprop.field.module import FieldModule
from plenoprop.geometry import OPENGL_FROM_OPENCV, Camera, look_at
from plenoprop.pictures import psnr
from plenoprop.progress import Meter
from plenoprop_kernels import reference
from plenoprop_kernels.backends.self_test import random_scene
from plenoprop_kernels.tables import Ray, Voxel
from programs import plenoprop as run


def picture(path):
    return np.array(Image.open(path))


def test_given_cameras_with_depth_and_alpha(job, photos, tmp_path):
    transforms = json.loads((job.out / "transforms.json").read_text())
    frame = {key: value for key, value in transforms["frames"][9].items() if key != "file_path"}
    (tmp_path / "cameras.json").write_text(json.dumps({"frames": [frame]}))
    run("render", job.out, "-o", tmp_path, "--views", tmp_path / "cameras.json", "--depth", "--alpha", "--foreground")
    wanted, on_prop = synthetic.trace(photos.cameras["09.jpg"])
    assert psnr(picture(tmp_path / "0000.png")[on_prop] / 255, wanted[on_prop]) > 24
    depth = picture(tmp_path / "depth" / "0000.tiff") * synthetic.HEIGHT  # the world's unit is the prop's height
    assert np.median(np.abs(depth - synthetic.depth(photos.cameras["09.jpg"]))[on_prop]) < 0.05
    alpha = picture(tmp_path / "alpha" / "0000.png")
    assert alpha[on_prop].mean() > 245
    assert alpha[:30].mean() < 5


@pytest.mark.parametrize("views", ["orbit", "spiral"])
def test_the_video_shows_what_the_frames_do(job, tmp_path, views):
    settings = RenderSettings(views=views, frames=5)
    stills = [picture(path) / 255 for path in plenoprop.render_views(job.out, tmp_path / "frames", settings)]
    (path,) = plenoprop.render_views(job.out, tmp_path / "turn.mp4", settings)
    with av.open(path) as video:
        frames = [frame.to_ndarray(format="rgb24") / 255 for frame in video.decode(video=0)]
    assert len(frames) == len(stills) == 5
    assert min(map(psnr, frames, stills)) > 28
    assert psnr(stills[0], stills[1]) < 22
    assert all((still[80:220, 170:230].mean((0, 1)) @ [1, 0, -1]) > 0.1 for still in stills)  # the reddish prop


def test_renderings_never_replace_the_photos_of_given_cameras(job, posed_set):
    with pytest.raises(Refusal, match="within the capture"):
        plenoprop.render_views(
            job.out, posed_set / "test", RenderSettings(views=str(posed_set / "transforms_test.json"))
        )


@pytest.mark.parametrize("kind", ["360", "forward", "rectified"])
def test_autograd_matches_the_reference(device, kind):
    grid, optimiser, rays = random_scene(device, kind)
    rays[:, Ray.NEAR] = 0
    rays[:, Ray.JITTER] = 0.5
    rays[:, Ray.BACKDROP : Ray.BACKDROP + 3] = 0
    rays[:, Ray.GAIN : Ray.GAIN + 3] = 1
    twin = grid._replace(density=grid.density.double().requires_grad_(), colours=grid.colours.double().requires_grad_())
    module = FieldModule(Field(device, grid, optimiser.row_cells, np.eye(4), 0.0, {}), np.eye(4))
    module.quantum = 0
    found = module(rays[:, :3].view(16, 16, 3), 3 * rays[:, 3:6].view(16, 16, 3))
    wanted = reference.render(twin, rays.double())
    for colour, alpha in ((found.colour, found.alpha), (wanted.colour, 1 - wanted.transmittance)):
        (1e-6 * (colour.sin().sum() + alpha.square().sum())).backward()
    for ours, theirs in (
        (module.density.grad, twin.density.grad[optimiser.row_cells[1:]]),
        (module.colours.grad, twin.colours.grad[1:, : Voxel.DENSITY]),
    ):
        assert (ours - theirs).norm() < 1e-3 * theirs.norm()


def test_an_optimiser_repaints_a_jobs_field(job):
    field = plenoprop.load_field(job.out)
    _, camera = read_capture(job.out).solve.cameras.popitem()
    origin = torch.tensor(camera.position)
    targets = torch.tensor([0, 0, 0.7]) + 0.05 * torch.randn(64, 3, generator=torch.Generator().manual_seed(0))
    directions = targets - origin
    first = field(origin, directions)
    assert first.alpha.min() > 0.9
    assert (directions.norm(dim=1) - first.distance.cpu()).mean() == pytest.approx(0.3 / synthetic.HEIGHT, abs=0.06)
    optimiser = torch.optim.Adam([field.colours], lr=0.08)
    for _ in range(12):
        optimiser.zero_grad()
        loss = (field(origin, directions).colour - 0.9).square().sum()
        loss.backward()
        optimiser.step()
    assert loss < 0.2 * (first.colour - 0.9).square().sum()
    with pytest.raises(ValueError, match="non-zero directions"):
        field(origin, torch.zeros(3))


def svox2_picture(saved, camera, scene_scale):
    """svox2's rule, in fine steps: cell-centred trilinear values, ReLU density, and harmonics plus a half."""
    origin = camera.position * scene_scale
    directions = synthetic.rays_of(camera)
    distances, step = np.linspace(0.5, 4, 700, retstep=True)
    points = origin + distances[:, None, None] * directions
    cells = ((points - saved["center"]) / saved["radius"] + 1) / 2 * saved["links"].shape - 0.5
    table = np.vstack([np.hstack([saved["density_data"], saved["sh_data"]]), np.zeros(28)])[saved["links"].clip(-1)]
    values = np.stack([map_coordinates(table[..., n], np.moveaxis(cells, -1, 0), order=1) for n in range(28)], -1)
    basis = np.pad(reference.harmonics(torch.tensor(directions)).numpy(), ((0, 0), (1, 0)), constant_values=0.28209479)
    colours = (np.einsum("srck,rk->src", values[..., 1:].reshape(*cells.shape, 9), basis) + 0.5).clip(0)
    transmittance = np.exp(-step * np.pad(values[..., 0].clip(0), ((1, 0), (0, 0))).cumsum(0))
    weights = transmittance[:-1] - transmittance[1:]
    return (np.einsum("sr,src->rc", weights, colours) + transmittance[-1, :, None]).clip(0, 1)


@pytest.mark.parametrize("radius", [(1, 1, 1), (0.8, 1.1, 0.9)])
def test_an_svox2_checkpoint_renders_by_svox2s_rule(tmp_path, radius):
    random = np.random.default_rng(0)
    axis = np.linspace(-1, 1, 48)
    x, y, z = np.meshgrid(axis, axis, axis, indexing="ij")
    depth = 0.6 - np.sqrt((x - 0.1) ** 2 + y**2 + (1.4 * z) ** 2)
    links = np.full(x.shape, -3, np.int32)  # svox2 keeps distances to skip in its negative links
    links[depth > -0.15] = random.permutation((depth > -0.15).sum())
    order = np.argsort(links[links >= 0])
    harmonics = 0.5 * np.sin(np.stack([x, y, z], -1)[links >= 0] @ random.normal(0, 3, (3, 27)))
    saved = {"radius": np.float32(radius), "center": np.float32([0.1, 0, -0.1]), "links": links, "basis_type": 1}
    saved |= {"density_data": np.float32(150 * depth[links >= 0][order, None]), "sh_data": np.float16(harmonics[order])}
    np.savez(tmp_path / "ckpt.npz", **saved)
    camera = Camera(synthetic.LENS.resized(32, 24), look_at(np.array([2.4, 1.5, 1.2]), np.zeros(3)))
    frame = {"w": 32, "h": 24, "fl_x": camera.lens.fx, "transform_matrix": (camera.pose @ OPENGL_FROM_OPENCV).tolist()}
    (tmp_path / "cameras.json").write_text(json.dumps({"frames": [frame]}))
    (path,) = plenoprop.render_views(
        tmp_path / "ckpt.npz", tmp_path / "a", RenderSettings(views=str(tmp_path / "cameras.json"))
    )
    wanted = svox2_picture(saved, camera, 2 / 3)
    assert (wanted < 0.9).mean() > 0.1
    assert psnr(picture(path).reshape(-1, 3) / 255, wanted) > 40
    (still,) = plenoprop.render_views(tmp_path, tmp_path / "b", RenderSettings(views="orbit", frames=1))
    assert picture(still)[400, 400].min() < 230 < picture(still)[0, 0].min()


def test_a_forward_facing_checkpoint_is_refused_by_name(tmp_path):
    voxels = {"links": np.zeros((4, 4, 4), np.int32), "density_data": np.ones((1, 1)), "sh_data": np.ones((1, 27))}
    np.savez(tmp_path / "ckpt.npz", radius=np.float32([1 + 500 / 1008, 1 + 500 / 756, 1]), center=np.zeros(3), **voxels)
    with pytest.raises(Refusal, match="forward-facing"):
        plenoprop.load_field(tmp_path / "ckpt.npz")


def test_a_checkpoint_with_a_pickle_is_refused(tmp_path):
    np.savez(tmp_path / "ckpt.npz", links=np.array([{}], object))
    with pytest.raises(Refusal, match="plain arrays"):
        plenoprop.load_field(tmp_path / "ckpt.npz")


def test_undistorted_photos_match_a_camera_with_no_distortion(tmp_path):
    pinhole = synthetic.ring(1)[0]
    distorted = replace(pinhole, lens=replace(pinhole.lens, k1=-0.2))
    synthetic.save(tmp_path / "a.png", synthetic.trace(distorted)[0])
    capture = Capture(tmp_path, [inspect("a.png", tmp_path / "a.png")])
    write_undistorted(tmp_path / "out", capture, Solve({"a.png": distorted}), {"a.png": "a"}, Meter())
    before, after = (
        np.abs(np.array(Image.open(tmp_path / name)) / 255 - synthetic.trace(pinhole)[0])[150:].mean()
        for name in ("a.png", "out/a.jpg")
    )
    assert after < before / 3
