"""Every CUDA kernel compiles and runs with no card, and holds no float64, which consumer cards run very slowly."""

import importlib
import inspect
import json
import pkgutil
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from plenoprop_kernels import maths
from plenoprop_kernels.backends.choosing import open_device
from plenoprop_kernels.backends.self_test import random_scene
from plenoprop_kernels.maths import gather, lens, ray_sampling, sdf
from plenoprop_kernels.tables import LearningRates, Objective, RaySampler, SdfRegulariser, Texels, TvWeights, Views, f32
from programs import ROOT

cuda = pytest.importorskip("numba_cuda_mlir.cuda", reason="the `cuda` extra is not installed")
driver = importlib.import_module("plenoprop_kernels.backends.cuda")
typeof = importlib.import_module("numba_cuda_mlir.numba_cuda.typing.typeof").typeof


def array(rank, dtype=np.float32):
    return np.zeros((2,) * rank, dtype)


NO_CARD = ROOT.parent / "shared" / "study" / "no_card" / "run"
PHOTOS = Views(array(2), array(1, np.int64), array(1, np.int32))
DEPTHS = Views(array(2), array(1, np.int64), array(1))
LOTTERY = RaySampler(
    array(1, np.int32), array(2, np.int32), array(1), array(2), array(2), array(2), array(1), array(2, np.int32)
)
GRID, LEARNING, _ = map(open_device("cpu").bind, random_scene(open_device("cpu"), "distance"))
SCULPTING = (GRID, LEARNING, SdfRegulariser(*[f32(1)] * 8), array(2))
ITEMS = {
    lens.picture_ray: (array(1), 1, array(2)),
    ray_sampling.draw_ray: (1, 1, 1, 1, PHOTOS, LOTTERY, array(2)),
    ray_sampling.tally_ray: (LOTTERY, array(2)),
    gather.fuse_point: (array(2), DEPTHS, f32(1), array(2)),
    gather.probe_texel: (array(2), array(2), DEPTHS, DEPTHS, f32(1), array(1)),
    gather.bake_texel: (
        Texels(array(2), array(2), array(1), array(2)),
        PHOTOS,
        DEPTHS,
        DEPTHS,
        array(1),
        f32(1),
        f32(1),
    ),
    sdf.eikonal_term: SCULPTING,
    sdf.sdf_step: SCULPTING,
    sdf.redistance: (GRID, array(1, np.int32), f32(1), f32(1), array(1)),
}
STAGES = [
    function
    for function in vars(driver).values()
    if inspect.isfunction(function)
    and function is not driver.run_each
    and "cuda.grid(1)" in inspect.getsource(function)
]


@pytest.fixture(autouse=True)
def no_card_needed(monkeypatch):
    def capability(as_type=str):
        return (8, 6) if as_type is tuple else "sm_86"

    monkeypatch.setattr("numba_cuda_mlir.tools.get_gpu_compute_capability", capability)


def float64_lines(function, *arguments):
    ptx, _ = cuda.compile_ptx(function, tuple(map(typeof, arguments)), cc=(8, 6), fastmath=True)
    assert ".entry" in ptx or ".func" in ptx
    return re.findall(r".*\.f64.*", ptx)


@pytest.mark.parametrize("stage", STAGES, ids=lambda stage: stage.__name__)
def test_stage(stage, cpu):
    grid, optimiser, rays = map(cpu.bind, random_scene(cpu, "360"))
    by_name = {
        "grid": grid,
        "optimiser": optimiser,
        "rays": rays,
        "objective": Objective(),
        "tv_weights": TvWeights(*[f32(1)] * 4),
        "first": 1,
        "count": 1,
        "rates": LearningRates(*[f32(1)] * 5, np.uint32(1)),
        "min_weight": f32(1),
        "samples": array(3),
        "queue": array(2, np.int32),
        "queued": array(1, np.int32),
        "listed": array(1, np.int32),
    }
    arguments = [by_name[name] for name in inspect.signature(stage).parameters]
    assert float64_lines(driver.kernel(stage).py_func, *arguments) == []


@pytest.mark.parametrize("item", ITEMS, ids=lambda item: item.__name__)
def test_item(item):
    assert float64_lines(driver.kernel(driver.run_each, item=item).py_func, 1, ITEMS[item]) == []


def test_no_maths_is_left_out():
    for function in STAGES:
        driver.kernel(function)
    for item in ITEMS:
        driver.kernel(driver.run_each, item=item)
    modules = [
        importlib.import_module(f"{maths.__name__}.{found.name}") for found in pkgutil.iter_modules(maths.__path__)
    ]
    written = {function for module in modules for _, function in inspect.getmembers(module, inspect.isfunction)}
    assert {function for function in written if function.__module__.startswith(maths.__name__)} <= set(
        driver.compiler.compiled
    )


@pytest.mark.slow
@pytest.mark.skipif(not NO_CARD.exists() or platform.machine() != "x86_64", reason="needs shared/study/no_card")
def test_every_kernel_runs_as_on_the_cpu_and_without_a_warning(tiny_set, tmp_path):
    script = Path(__file__).with_name("shadowed_job.py")
    done = subprocess.run([NO_CARD, sys.executable, script, tiny_set, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Warning" not in done.stderr
    differences = json.loads(done.stdout.splitlines()[-1])
    assert differences.keys() == {function.__name__ for function in (*STAGES, *ITEMS)}
    assert max(differences.values()) < 1e-3, differences


def test_float64_is_caught():
    def careless(values):
        values[0] = values[1] * 0.1

    assert float64_lines(careless, array(1))
