"""The stages up to the verdict. They import no PyTorch unless there may be a card, so that a verdict comes quickly."""

from dataclasses import dataclass
from functools import cached_property

from ..capture import preparing
from ..capture.model import Capture, Solve
from ..capture.photos import Photo
from ..devices import CPU, list_devices
from ..geometry import Array, Camera
from ..jobfolder.storage import key_of
from ..poses.posing import pose_capture
from ..poses.setting import Setting, survey
from ..poses.verdict import Verdict, judge
from ..progress import Meter
from ..protocol.settings import Settings
from .records import pack_solve, unpack_solve
from .stages import Record, Stages


@dataclass
class Posed:
    capture: Capture
    thumbnails: dict[str, Array]
    solve: Solve
    key: str
    held_out: set[str]

    @property
    def cameras(self) -> list[Camera]:
        return list(self.solve.cameras.values())

    @property
    def cut_out(self) -> bool:
        """Whether masks leave nothing but the prop."""
        return all(photo.masked and not photo.rough_mask for photo in self.capture.photos)

    @cached_property
    def setting(self) -> Setting:
        return survey(self.cameras, self.solve.points, self.cut_out)

    def photos(self, held_out: bool) -> list[Photo]:
        posed = (photo for photo in self.capture.photos if photo.name in self.solve.cameras)
        return [photo for photo in posed if (photo.name in self.held_out) == held_out]

    def verdict(self) -> Verdict:
        unposed = {photo.name: "it shares too little with the others" for photo in self.capture.photos}
        unposed |= dict.fromkeys(self.solve.apart, "it is in a group that could not be joined to the rest")
        left_out = self.capture.left_out | {
            name: why for name, why in unposed.items() if name not in self.solve.cameras
        }
        return judge(self.solve, self.setting.stage_from_solve, self.thumbnails, left_out)


def matching_device(wanted: str) -> str:
    """A card is used only once it has passed its trial, since PyTorch also lists those that it cannot run on."""
    if wanted == CPU or list_devices() == [CPU]:
        return "numpy"
    from plenoprop_kernels.device import open_device

    return "cuda" if open_device("auto").torch.type == "cuda" else "numpy"


def prepare_photos(given: Capture, settings: Settings, stages: Stages) -> tuple[Capture, Array]:
    """With a thumbnail of each."""
    stage, cache, low = stages.begin("photos"), stages.cache.folder.cache, 0.7 * bool(given.videos)
    whole = preparing.with_frames(given, settings.masks, cache, stage.meter.part(0, low, ""))
    whole, may_mask = preparing.with_previews(whole, cache), settings.masks == "auto" and not given.solve

    def compute(meter: Meter) -> Record:
        reasons, thumbnails = preparing.screen(whole, meter.part(0, 0.2, "checking photos"))
        usable = whole.without(reasons)
        if turntable := may_mask and preparing.needs_masks(usable, thumbnails):
            meter.note("The background stays still, as behind a turntable. Making masks.")
            preparing.with_made_masks(usable, thumbnails, cache, meter.part(0.2, 1, ""))
        return {"thumbnails": thumbnails}, {"photos": len(usable.photos), "left_out": reasons, "turntable": turntable}

    thumbnails = stage.run([whole.fingerprint(), may_mask], compute, low).arrays["thumbnails"]
    capture = whole.without(stage.facts["left_out"])
    if stage.facts["turntable"]:
        capture = preparing.with_made_masks(capture, thumbnails, cache, Meter())
        capture = preparing.with_retouched_masks(capture, Meter(stages.listener))
    return capture, thumbnails


def pose_photos(capture: Capture, thumbnails: Array, settings: Settings, stages: Stages) -> Posed:
    def compute(meter: Meter) -> Record:
        solve = capture.solve or pose_capture(capture.photos, matching_device(settings.device), meter)
        return pack_solve(solve), {"posed": len(solve.cameras), "points": len(solve.points)}

    stored = stages.begin("poses").run([capture.fingerprint()], compute)
    solve = unpack_solve(stored.arrays)
    by_name = dict(zip((photo.name for photo in capture.photos), thumbnails, strict=True))
    return Posed(
        capture,
        by_name,
        solve,
        key_of(stored.key, [camera.pose.tolist() for camera in solve.cameras.values()]),
        capture.held_out(settings.holdout),
    )
