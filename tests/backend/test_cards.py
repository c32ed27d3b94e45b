"""The first job on a card: the check of its driver, and a small memory."""

import json
import os
import tomllib

import pytest
import torch
from packaging.requirements import Requirement

import environments
import plenoprop
from plenoprop import Refusal, Settings
from plenoprop.field import budget
from plenoprop.pipeline import devices
from plenoprop.protocol.events import Progress
from plenoprop_kernels.backends.cards import card_problem
from plenoprop_kernels.backends.cpu import Cpu
from programs import ROOT, TINY, pretend_card, reused
from programs import plenoprop as run

without_card = pytest.mark.skipif(os.name == "nt" or torch.cuda.is_available(), reason="it pretends to have a card")


@without_card
@pytest.mark.parametrize(
    ("name", "driver", "capability", "remedy"),
    [
        ("NVIDIA GeForce RTX 3060", "575.64.05", "8.6", "needs 580 or later. Update NVIDIA's driver"),
        ("NVIDIA GeForce RTX 2060", "470.256.02", None, "needs 580 or later. Update NVIDIA's driver"),
        ("NVIDIA GeForce GTX 1080 Ti", "580.95.05", "6.1", "GTX 1080 Ti is too old"),
        ("NVIDIA GeForce GTX 1080 Ti", "535.1", "6.1", "GTX 1080 Ti is too old"),
        ("NVIDIA GeForce GTX 1660", "580.95.05", "7.5", None),
        ("NVIDIA GeForce RTX 5090", "591.44", "12.0", None),
    ],
)
def test_a_card_is_judged_before_any_download(tmp_path, monkeypatch, capsys, name, driver, capability, remedy):
    monkeypatch.setenv("PATH", pretend_card(tmp_path, name, driver, capability))
    assert environments.has_usable_card() == (not remedy)
    if remedy:
        assert remedy in capsys.readouterr().out
    else:
        assert card_problem() is None


@without_card
def test_a_job_and_the_doctor_name_the_remedy(tiny_set, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", pretend_card(tmp_path, "NVIDIA GeForce RTX 3060", "575.64.05", "8.6"))
    with pytest.raises(Refusal, match="Update NVIDIA's driver"):
        plenoprop.train_field(tiny_set, tmp_path / "out", Settings(device="cuda"))
    assert "Update NVIDIA's driver" in json.loads(run("doctor", "--json", status=1).stdout)["problems"][0]


def test_what_pytorch_has_cached_counts_as_free(monkeypatch):
    pytest.importorskip("numba_cuda_mlir", reason="the `cuda` extra is not installed")
    from plenoprop_kernels.backends.cuda import Cuda

    card = {"free": 1e9, "cached": 4e9}
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: card.update(free=card["free"] + card.pop("cached")))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (card["free"], 6e9))
    assert Cuda.free_memory(None) == 5e9


def test_a_job_is_not_refused_for_memory_after_its_training(tiny_set, tmp_path, monkeypatch):
    device = Cpu()
    monkeypatch.setattr(devices, "open_device", lambda name: device)

    def fill_memory(event):
        if isinstance(event, Progress) and event.stage == "field" and event.fraction == 1:
            device.free_memory = lambda: 0.1e9

    assert plenoprop.reconstruct(tiny_set, tmp_path, Settings(**TINY), fill_memory)["stages"]["asset"]["triangles"]
    assert device.free_memory() == 0.1e9


def test_more_memory_trains_again_only_a_field_that_lacked_it(tiny_set, tiny_copy, posed_set, tmp_path, monkeypatch):
    assert len(reused(plenoprop.reconstruct(tiny_set, tiny_copy, Settings(**TINY, memory=12)))) == 8
    monkeypatch.setattr(Cpu, "reserved_bytes", 0)
    monkeypatch.setattr(budget, "MIN_SPARE_BYTES", 0)

    def trains(memory):
        report = plenoprop.train_field(posed_set, tmp_path / "out", Settings(**TINY, memory=memory))
        return "field" not in reused(report)

    assert [trains(memory) for memory in (0.012, 0.012, 0.011, 4, 8)] == [True, False, False, True, False]


def test_dask_is_new_enough_to_list_all_its_workers():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    (dask,) = map(Requirement, extras["cluster"])
    assert "2025.3.0" not in dask.specifier  # its `scheduler_info` takes no count
