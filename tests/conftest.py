import shutil
from types import SimpleNamespace

import pytest
import torch

import synthetic
from plenoprop.progress import Meter
from plenoprop.segment.weights import NoModel, find_weights
from plenoprop_kernels.backends.choosing import open_device
from plenoprop_kernels.backends.cpu import Cpu
from programs import TINY, options, plenoprop, snapshot


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to one worker, so that it is made once."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("job" if "job" in item.fixturenames else item.path.stem))


@pytest.fixture(scope="session")
def cpu():
    return Cpu(threads=1)  # threads race on gradients


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request, cpu):
    if request.param == "cpu":
        return cpu
    if not torch.cuda.is_available():
        pytest.skip("no CUDA card")
    return open_device("cuda")


@pytest.fixture(scope="session")
def model():
    try:
        return find_weights(Meter())
    except NoModel as error:
        pytest.skip(f"this needs the weights. {error}")


@pytest.fixture(scope="session")
def turntable_job(model, tmp_path_factory):
    """As far as a rough field, with no masks given."""
    folder = tmp_path_factory.mktemp("turntable")
    _, covers = synthetic.turntable(folder / "photos", plain=False)
    plenoprop("train", folder / "photos", "-o", folder / "out", *options(TINY))
    return SimpleNamespace(folder=folder, out=folder / "out", covers=covers)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capture") / "café [prop] 1"
    return SimpleNamespace(folder=folder, **vars(synthetic.shoot(folder)))


@pytest.fixture(scope="session")
def posed_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("posed")
    synthetic.write_nerf_synthetic(folder)
    return folder


@pytest.fixture(scope="session")
def job(photos, tmp_path_factory):
    """One whole run from the photos alone, which many tests read and none changes."""
    out = tmp_path_factory.mktemp("job") / "out"
    before = snapshot(photos.folder)
    settings = {"quality": "draft", "holdout": 9, "triangles": 3000}
    log = plenoprop("reconstruct", photos.folder, "-o", out, *options(settings)).stderr
    return SimpleNamespace(out=out, settings=settings, options=options(settings), log=log, capture_before=before)


@pytest.fixture
def job_copy(job, tmp_path):
    return shutil.copytree(job.out, tmp_path / "out")


@pytest.fixture(scope="session")
def tiny_set(tmp_path_factory):
    """The quickest capture that still gives a prop."""
    folder = tmp_path_factory.mktemp("tiny") / "tiny"
    synthetic.write_nerf_synthetic(folder, 18, synthetic.LENS.resized(120, 90))
    return folder


@pytest.fixture(scope="session")
def tiny_job(tiny_set, tmp_path_factory):
    out = tmp_path_factory.mktemp("tiny-job") / "out"
    plenoprop("reconstruct", tiny_set, "-o", out, *options(TINY))
    return out


@pytest.fixture
def tiny_copy(tiny_job, tmp_path):
    return shutil.copytree(tiny_job, tmp_path / "tiny-out")
