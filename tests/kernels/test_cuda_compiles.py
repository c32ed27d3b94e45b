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
from plenoprop_kernels.maths import (
    baking,
    lens,
    ray_sampling,
    relief_shading,
    repainting,
    sdf,
    stereo,
    thin_plate,
    tsdf,
)
from plenoprop_kernels.tables import (
    LearningRates,
    Objective,
    PaintedTexels,
    PatchBatch,
    Patches,
    RaySampler,
    Rings,
    SdfRegulariser,
    Texels,
    TvWeights,
    Views,
    f32,
)
from programs import ROOT

cuda = pytest.importorskip("numba_cuda_mlir.cuda", reason="the `cuda` extra is not installed")
driver = importlib.import_module("plenoprop_kernels.backends.cuda")
typeof = importlib.import_module("numba_cuda_mlir.numba_cuda.typing.typeof").typeof


def array(rank, dtype=np.float32):
    return np.zeros((2,) * rank, dtype)


NO_CARD = ROOT.parent / "shared" / "study" / "no_card" / "run"
PHOTOS = Views(array(2), array(1, np.int64), array(1, np.int32))
DEPTHS = Views(array(2), array(1, np.int64), array(1))
GREYS = Views(array(2), array(1, np.int64), array(1, np.int16))
PATCHES = Patches(array(1, np.int32), array(2), array(2), array(1), array(1), array(1), array(1))
RINGS = Rings(array(1, np.int32), array(1, np.int32))
SAMPLER = RaySampler(
    inverse_cdf=array(1, np.int32),
    tiles=array(2, np.int32),
    error_map=array(1),
    sparse_depths=array(2),
    gains=array(2),
    brightness=array(2),
    backdrop=array(1),
    sources=array(2, np.int32),
)
TEXELS = Texels(points=array(2), normals=array(2), dark_channel=array(1), sums=array(2))
PAINTED = PaintedTexels(array(2), array(2, np.uint8), array(1, np.int32), array(2), array(2))
GRID, OPTIMISER, _ = map(open_device("cpu").bind, random_scene(open_device("cpu"), "distance"))
SDF_ARGUMENTS = (GRID, OPTIMISER, SdfRegulariser(*[f32(1)] * 8), array(2))
ITEMS = {
    lens.picture_ray: (array(1), 1, array(2)),
    ray_sampling.draw_ray: (1, 1, 1, 1, PHOTOS, SAMPLER, array(2)),
    ray_sampling.tally_ray: (SAMPLER, array(2)),
    tsdf.fuse_point: (array(2), DEPTHS, f32(1), array(2)),
    baking.probe_texel: (array(2), array(2), DEPTHS, DEPTHS, f32(1), array(1)),
    baking.bake_texel: (TEXELS, PHOTOS, DEPTHS, DEPTHS, array(1), f32(1), f32(1)),
    repainting.repaint_texel: (PAINTED, array(2, np.int32), array(2), f32(1), f32(1)),
    stereo.match_patch: (PATCHES, array(3), GREYS, PatchBatch(array(3), array(2), 1)),
    thin_plate.graph_laplacian: (RINGS, array(1), array(1)),
    relief_shading.shade_relief: (RINGS, array(2), array(2), array(1), array(1)),
    relief_shading.shade_relief_transposed: (RINGS, array(2), array(2), array(1), array(1)),
    sdf.eikonal_term: SDF_ARGUMENTS,
    sdf.sdf_step: SDF_ARGUMENTS,
    sdf.redistance: (GRID, array(1, np.int32), f32(1), f32(1), array(1)),
}
PASSES = [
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


@pytest.mark.parametrize("entry", PASSES, ids=lambda entry: entry.__name__)
def test_pass(entry, cpu):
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
        "rows": array(1, np.int32),
    }
    arguments = [by_name[name] for name in inspect.signature(entry).parameters]
    assert float64_lines(driver.kernel(entry).py_func, *arguments) == []


@pytest.mark.parametrize("item", ITEMS, ids=lambda item: item.__name__)
def test_item(item):
    assert float64_lines(driver.kernel(driver.run_each, item=item).py_func, 1, ITEMS[item]) == []


def test_no_maths_is_left_out():
    for function in PASSES:
        driver.kernel(function)
    for item in ITEMS:
        driver.kernel(driver.run_each, item=item)
    names = [f"{maths.__name__}.{module.name}" for module in pkgutil.iter_modules(maths.__path__)]
    modules = [importlib.import_module(name) for name in names]
    functions = {function for module in modules for _, function in inspect.getmembers(module, inspect.isfunction)}
    written = {function for function in functions if function.__module__.startswith(maths.__name__)}
    assert written <= set(driver.compiler.compiled)


@pytest.mark.slow
@pytest.mark.skipif(not NO_CARD.exists() or platform.machine() != "x86_64", reason="needs shared/study/no_card")
def test_every_kernel_runs_as_on_the_cpu_and_without_a_warning(tiny_set, tmp_path):
    script = Path(__file__).with_name("shadowed_job.py")
    result = subprocess.run([NO_CARD, sys.executable, script, tiny_set, tmp_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Warning" not in result.stderr, result.stderr
    differences = json.loads(result.stdout.splitlines()[-1])
    assert differences.keys() == {function.__name__ for function in (*PASSES, *ITEMS)}
    assert max(differences.values()) < 1e-3, differences


def test_float64_is_caught():
    def careless(values):
        values[0] = values[1] * 0.1

    assert float64_lines(careless, array(1))
