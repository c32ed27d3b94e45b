"""Bad input ends with status 2, and a message that names the cause and the remedy."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import synthetic
from programs import plenoprop


def refusal(capture, *options):
    out = capture.parent / "out"
    message = plenoprop("reconstruct", capture, "-o", out, *options, status=2).stderr.splitlines()[-1]
    assert not (out / "transforms.json").exists()
    return message


def test_a_missing_folder(tmp_path):
    assert f"{tmp_path / 'nowhere'} does not exist. Give the folder" in refusal(tmp_path / "nowhere")


def test_an_empty_folder(tmp_path):
    (tmp_path / "empty").mkdir()
    assert "empty: it holds no photos. Put the photos" in refusal(tmp_path / "empty")
    (tmp_path / "empty" / "clip.MOV").touch()
    assert "no photos, only .mov files" in refusal(tmp_path / "empty")


def test_too_few_photos(photos, tmp_path):
    few = shutil.copytree(photos.folder, tmp_path / "few", ignore=shutil.ignore_patterns("[123]*", "0[3-9]*"))
    assert "too few photos: 3 can be used, and at least 8 are needed. Take" in refusal(few)


@pytest.mark.parametrize("contrast", [0, 4], ids=["blank", "unrelated"])
def test_photos_that_share_nothing(tmp_path, contrast):
    for number in range(9):
        blotches = gaussian_filter(np.random.default_rng(number).random((200, 260, 3)) - 0.5, (2, 2, 0))
        synthetic.save(tmp_path / "photos" / f"{number}.jpg", 0.4 + number / 50 + contrast * blotches)
    message = refusal(tmp_path / "photos")
    assert "share nothing" in message
    assert "Walk round" in message


@pytest.fixture(scope="module")
def turntable(tmp_path_factory):
    folder, cameras = tmp_path_factory.mktemp("turntable"), synthetic.ring(36)
    for number in range(32):
        height = number % 2
        colours, covered = synthetic.trace(cameras[height], turn=number * np.pi / 16)
        synthetic.save(folder / "photos" / f"{height}_{number:02}.jpg", colours)
        synthetic.save(folder / "outlines" / f"{height}_{number:02}.png", covered)
    return folder


def test_a_turntable_is_refused_and_not_solved_wrongly(turntable):
    assert "turntable" in refusal(turntable / "photos")


def test_a_turntable_is_solved_with_masks(turntable, tmp_path):
    plenoprop("poses", turntable / "photos", "-o", tmp_path, "--masks", turntable / "outlines")
    poses = np.load(tmp_path / "stages" / "poses.npz")["poses"]
    assert len(poses) == 32
    assert (poses[:, :3, 2] @ poses[0, :3, 2]).min() < -0.6  # some look back at the first


def test_a_cut_off_photo_is_named(photos, tmp_path):
    capture = shutil.copytree(photos.folder, tmp_path / "photos")
    (capture / "01.jpg").write_bytes((capture / "01.jpg").read_bytes()[:9000])
    assert "01.jpg cannot be read" in refusal(capture)


@pytest.mark.parametrize("option", ["--triangles=3", "--holdout=1", "--seconds=nan", "--masks=nowhere"])
def test_impossible_settings(photos, option):
    assert option[2:].split("=")[0] in refusal(photos.folder, option)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a card")
def test_cuda_without_a_card(photos, job):
    assert "CUDA cannot be used: " in refusal(photos.folder, "--device=cuda")
    assert "Running on the CPU" in job.log
    assert ", because " in job.log


def test_the_front_doors_import_nothing_heavy():
    code = "import sys, plenoprop.cli.main, plenoprop.server.serving, plenoprop.protocol.session; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "zmq" in loaded
    assert not {"torch", "pycolmap", "numpy", "numba"}.intersection(loaded)
