"""Training on small posed scenes of each kind."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import plenoprop
import synthetic
from plenoprop import Refusal, Settings
from plenoprop.capture.read import read_capture
from plenoprop.field import budget, schedule, training
from plenoprop.field.schedule import Phase, Schedule
from plenoprop.field.training import Trainer
from plenoprop.geometry import Camera, look_at
from plenoprop.layout.scene_layout import estimate_layout
from plenoprop.progress import Meter
from plenoprop.protocol.events import Note, Progress
from plenoprop.report.metrics import field_psnr, on_white
from plenoprop_kernels.backends.choosing import open_device
from plenoprop_kernels.backends.cpu import Cpu

SMALL = synthetic.LENS.resized(160, 120)
BRIEF = Schedule(
    longest=1024,
    phases=(
        Phase(28, 150, 2048, 0.8, 0.1),
        Phase(56, 250, 2048, 0.6, 0.06),
        Phase(80, 400, 2048, 0.5, 0.05, final_rate_ratio=0.1),
    ),
)


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setitem(schedule.SCHEDULES, "draft", BRIEF)


def trained(folder, **settings):
    """The trainer, its facts, its notes and its mean held-out PSNR."""
    capture = read_capture(folder)
    events = []
    held_out = capture.held_out(6)
    photos = [photo for photo in capture.photos if photo.name not in held_out]
    layout = estimate_layout(list(capture.solve.cameras.values()), capture.solve.points, prop_only=False)
    settings = Settings(quality="draft", **settings)
    trainer = Trainer(open_device("auto"), photos, capture.solve, layout, settings, Meter(events.append))
    facts = trainer.train(Meter(events.append))
    cameras = capture.solve.cameras
    test_photos = [photo for photo in capture.photos if photo.name in held_out]
    scores = [field_psnr(trainer.field, photo, cameras[photo.name], 1024) for photo in test_photos]
    notes = [event.text for event in events if isinstance(event, Note)]
    return trainer, facts, notes, np.mean(scores)


def test_a_forward_facing_llff_set(tmp_path):
    shifts = np.random.default_rng(0).uniform(-0.3, 0.3, (19, 3)) * [0.2, 1, 0.7]
    shifts[::6] /= 3
    cameras = [Camera(SMALL, look_at(np.array([1.8, 0, 1.6]) + shift, [0, 0, 0.35] + 0.7 * shift)) for shift in shifts]
    synthetic.write_llff(tmp_path, cameras, nearest=1.5)
    trainer, facts, _, score = trained(tmp_path)
    assert facts["scene"] == "forward"
    assert score > 24
    layers = trainer.field.layers(cameras[1])
    _, on_prop = synthetic.trace(cameras[1])
    assert np.median(np.abs(layers.depth - synthetic.depth(cameras[1]))[on_prop]) < 0.06


def test_a_360_nsvf_set_and_its_foreground(tmp_path):
    cameras = synthetic.ring(36, SMALL)
    synthetic.write_nsvf(tmp_path, cameras)
    trainer, facts, _, score = trained(tmp_path)
    assert facts["scene"] == "360"
    assert score > 22
    whole = trainer.field.layers(cameras[1])
    foreground = trainer.field.foreground().layers(cameras[1])
    _, on_prop = synthetic.trace(cameras[1])
    assert whole.alpha.mean() > 0.97
    assert foreground.alpha[on_prop].mean() > 0.9
    assert foreground.alpha[:20, :20].mean() < 0.05
    with pytest.raises(Refusal, match="do not all face one way"):
        trained(tmp_path, scene="forward")


def test_photos_flattened_on_white_do_not_fill_with_fog(posed_set, tmp_path):
    flat = shutil.copytree(posed_set, tmp_path / "flat")
    for path in flat.rglob("*.png"):
        synthetic.save(path, on_white(np.array(Image.open(path))))
    trainer, facts, _, score = trained(flat)
    camera = read_capture(flat).solve.cameras["test/r_1.png"]
    assert facts["scene"] == "bounded"
    assert score > 26
    _, on_prop = synthetic.trace(camera)
    assert trainer.field.layers(camera).alpha[~on_prop].mean() < 0.01


def test_each_photo_may_have_its_own_size_lens_and_white_balance(tmp_path):
    random = np.random.default_rng(0)
    lenses = [
        SMALL,
        replace(SMALL, k1=-0.25, cx=70).resized(200, 150),
        replace(SMALL, width=110, height=150, cx=55, cy=70),
    ]
    cameras = [Camera(lenses[number % 3], camera.pose) for number, camera in enumerate(synthetic.ring(31))]
    gains = np.exp(random.uniform(-0.1, 0.1, (31, 3)))
    gains[::6] = 1
    synthetic.write_transforms(tmp_path, cameras, gains)
    trainer, _, _, score = trained(tmp_path)
    assert score > 25
    errors = np.log([gain / gains[int(name[:2])] for name, gain in trainer.field.gains.items()])
    assert errors.std(0).mean() < 0.45 * np.log(gains).std()


def test_voxels_are_never_finer_than_a_pixel(posed_set, monkeypatch):
    too_fine = Phase(resolution=1000, steps=30, rays=512, density_rate=0.1, colour_rate=0.01)
    monkeypatch.setitem(schedule.SCHEDULES, "draft", replace(BRIEF, phases=(*BRIEF.phases[:2], too_fine)))
    trainer, *_ = trained(posed_set)
    assert trainer.field.voxel_size == pytest.approx(2.1 / 210, rel=0.05)


def test_the_voxels_are_fitted_to_the_memory(posed_set, monkeypatch):
    monkeypatch.setattr(Cpu, "reserved_bytes", 0)
    monkeypatch.setattr(budget, "MIN_SPARE_BYTES", 0)
    trainer, _, notes, score = trained(posed_set, memory=0.012)
    tables = (*trainer.field.grid[:4], *trainer.optimiser, *trainer.training_set.views)
    assert 0.006e9 < sum(table.nbytes for table in tables) <= 0.012e9
    assert any("voxels across and not 80" in note for note in notes)
    assert score > 24


def test_too_little_memory_is_refused(posed_set):
    with pytest.raises(Refusal, match="Raise the memory setting"):
        trained(posed_set, memory=0.1)


def test_training_resumes_from_its_checkpoint(posed_set, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0.1)
    monkeypatch.setattr("plenoprop.progress.QUIET_SECONDS", 0)

    def interrupt(event):
        if isinstance(event, Progress) and event.stage == "field" and event.fraction > 0.7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        plenoprop.train_field(posed_set, tmp_path, Settings(quality="draft"), interrupt)
    assert np.load(tmp_path / "stages" / "training.npz", allow_pickle=False)["colours"].dtype == np.float16
    events = []
    field = plenoprop.train_field(posed_set, tmp_path, Settings(quality="draft"), events.append)["stages"]["field"]
    assert any(isinstance(event, Note) and event.text.startswith("Resuming") for event in events)
    assert not any(getattr(event, "detail", "").startswith("phase 1") for event in events)
    assert torch.cuda.is_available() or field["steps"] == pytest.approx(800, abs=5)
    assert min(field["held_out_psnr"].values()) > 25
    assert not (tmp_path / "stages" / "training.npz").exists()
    assert json.loads((tmp_path / "job.json").read_text())["plenoprop_format"] == 2
