"""Bad input ends with status 2, and a message that names the cause and the remedy."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import synthetic
from plenoprop_kernels.backends.cards import VISIBLE
from programs import plenoprop


def refusal(capture, *options):
    out = capture.parent / "out"
    message = plenoprop("reconstruct", capture, "-o", out, *options, status=2).stderr.splitlines()[-1]
    assert not (out / "transforms.json").exists()
    return message


def test_a_missing_folder(tmp_path):
    assert f"{tmp_path / 'nowhere'} does not exist. Give the folder" in refusal(tmp_path / "nowhere")


def test_a_lone_photo(photos, tmp_path):
    assert "not a folder or a video" in refusal(Path(shutil.copy(photos.folder / "00.jpg", tmp_path)))


def test_an_empty_folder(tmp_path):
    (tmp_path / "empty").mkdir()
    assert "empty: it holds no photos. Put the photos" in refusal(tmp_path / "empty")
    (tmp_path / "empty" / "notes.TXT").touch()
    assert "no photos, only .txt files" in refusal(tmp_path / "empty")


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


@pytest.mark.parametrize(
    "option",
    [
        "--triangles=3",
        "--holdout=1",
        "--seconds=nan",
        "--masks=nowhere",
        "--region=1,2,3",
        "--formats=fbx",
        "--floor=1,2",
    ],
)
def test_impossible_settings(photos, option):
    name, _ = option.removeprefix("--").split("=")
    assert name in refusal(photos.folder, option)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a card")
def test_cuda_without_a_card(photos, job):
    assert "CUDA cannot be used: " in refusal(photos.folder, "--device=cuda")
    assert "Running on the CPU" in job.log
    assert ", because " in job.log


@pytest.mark.long
def test_an_amd_card_is_left_alone_and_the_job_says_so_first(photos, tmp_path):
    """PyTorch's ROCm build calls such a card cuda."""
    rocm = "import torch; torch.version.cuda, torch.cuda.is_available = None, lambda: True"
    arguments = ["train", photos.folder, "-o", tmp_path, "--quality=draft", "--seconds=1"]
    command = [sys.executable, "-c", f"{rocm}; from plenoprop.cli.main import main; exit(main())", *arguments]
    environment = os.environ | {VISIBLE: "0"}
    log = subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stderr
    assert log.startswith("Running on the CPU")


def test_the_front_doors_import_nothing_heavy():
    code = "import sys, plenoprop.cli.main, plenoprop.server.serving, plenoprop.protocol.session; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "zmq" in loaded
    assert not {"torch", "pycolmap", "numpy", "numba"}.intersection(loaded)
