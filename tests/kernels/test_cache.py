"""The disk cache of compiled kernels."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import plenoprop_kernels
from plenoprop_kernels.backends.compiling import cached_by_source

SCRIPT = """
import torch
from plenoprop_kernels.backends.cpu import Cpu, kernel, run_each
from plenoprop_kernels.tables import Camera, Ray
from plenoprop_kernels.maths.lens import picture_ray
rays = torch.zeros(1, Ray.COLUMNS)
Cpu().each(picture_ray, 1, torch.ones(Camera.COLUMNS), 0, rays)
print(len(kernel(run_each, item=picture_ray).stats.cache_hits), float(rays[0, Ray.JITTER]))
"""


def test_kernels_are_cached_until_any_source_changes(tmp_path):
    copy = shutil.copytree(Path(plenoprop_kernels.__file__).parent, tmp_path / "plenoprop_kernels")

    def run_script():
        """Run the script in a new process. Returns its cache hits and the ray's jitter."""
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True).split()

    assert run_script() == ["0", "0.5"]
    assert run_script() == ["1", "0.5"]
    lens = copy / "maths" / "lens.py"
    lens.write_text(lens.read_text().replace("ray[Ray.JITTER] = HALF", "ray[Ray.JITTER] = ONE"))
    assert run_script() == ["0", "1.0"]


def test_threads_that_compile_at_once_use_the_one_folder():
    config = SimpleNamespace(CACHE_DIR="")

    def folder_after(seconds):
        with cached_by_source(config):
            time.sleep(seconds)
            return config.CACHE_DIR

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(folder_after, [0.1, 0.2])
    assert first == second != ""
    assert config.CACHE_DIR == ""
