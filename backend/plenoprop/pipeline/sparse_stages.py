"""The stages up to the verdict. They import no PyTorch unless there may be a card, so that a verdict comes quickly."""

from dataclasses import dataclass, replace

from ..capture import preparing
from ..capture.model import Capture, Solve
from ..capture.photos import Photo
from ..geometry import Array, Camera
from ..jobfolder.storage import key_of
from ..layout.scene_layout import SceneLayout
from ..poses.posing import pose_capture
from ..poses.verdict import Verdict, judge
from ..progress import Meter
from .devices import matching_device
from .job import Job
from .records import pack_solve, unpack_solve
from .runner import Record

FRAMES_SHARE = 0.7  # of the photos stage's time, where there are videos


@dataclass
class Posed:
    capture: Capture
    thumbnails: dict[str, Array]
    solve: Solve
    key: str  # of this very solve
    held_out: set[str]

    @property
    def cameras(self) -> list[Camera]:
        return list(self.solve.cameras.values())

    @property
    def prop_only(self) -> bool:
        """Whether masks leave nothing but the prop."""
        return all(photo.masked and not photo.rough_mask for photo in self.capture.photos)

    def with_cameras(self, aligned: dict[str, Camera]) -> "Posed":
        """For the public files. Poses that came with the capture stay as they were given."""
        if self.capture.solve:
            return self
        return replace(self, solve=replace(self.solve, cameras=self.solve.cameras | aligned))

    def photos(self, held_out: bool) -> list[Photo]:
        posed = (photo for photo in self.capture.photos if photo.name in self.solve.cameras)
        return [photo for photo in posed if (photo.name in self.held_out) == held_out]


def prepare_photos(job: Job) -> tuple[Capture, Array]:
    """The photos that can be used, with their masks; and a thumbnail of each."""
    stage = job.stages.begin("photos")
    cache = job.folder.cache
    frames_share = FRAMES_SHARE if job.capture.videos else 0.0
    whole = preparing.with_frames(job.capture, job.settings.masks, cache, stage.meter.part(0, frames_share, ""))
    whole = preparing.with_previews(whole, cache)
    may_mask = job.settings.masks == "auto" and not job.capture.solve

    def compute(meter: Meter) -> Record:
        reasons, thumbnails = preparing.screen(whole, meter.part(0, 0.2, "checking photos"))
        usable = whole.without(reasons)
        turntable = may_mask and preparing.needs_masks(usable, thumbnails)
        if turntable:
            meter.note("The background stays still, as behind a turntable. Making masks.")
            preparing.with_made_masks(usable, thumbnails, cache, meter.part(0.2, 1, ""))
        return {"thumbnails": thumbnails}, {"photos": len(usable.photos), "left_out": reasons, "turntable": turntable}

    thumbnails = stage.run([whole.fingerprint(), may_mask], compute, frames_share).arrays["thumbnails"]
    capture = whole.without(stage.facts["left_out"])
    if stage.facts["turntable"]:
        capture = preparing.with_made_masks(capture, thumbnails, cache, Meter())
        capture = preparing.with_retouched_masks(capture, job.meter)
    job.findings["rejected_photos"] = capture.left_out
    return capture, thumbnails


def pose_photos(job: Job, capture: Capture, thumbnails: Array) -> Posed:
    def compute(meter: Meter) -> Record:
        solve = capture.solve or pose_capture(capture.photos, matching_device(job.settings.device), meter)
        return pack_solve(solve), {"posed": len(solve.cameras), "points": len(solve.points)}

    stored = job.stages.begin("poses").run([capture.fingerprint()], compute)
    solve = unpack_solve(stored.arrays)
    by_name = dict(zip((photo.name for photo in capture.photos), thumbnails, strict=True))
    key = key_of(stored.key, [camera.pose.tolist() for camera in solve.cameras.values()])
    return Posed(capture, by_name, solve, key, capture.held_out(job.settings.holdout))


def judge_capture(posed: Posed, layout: SceneLayout) -> Verdict:
    reasons = {photo.name: "it shares too little with the others" for photo in posed.capture.photos}
    reasons |= dict.fromkeys(posed.solve.apart, "it is in a group that could not be joined to the rest")
    unposed = {name: reason for name, reason in reasons.items() if name not in posed.solve.cameras}
    return judge(posed.solve, layout.object_from_solve, posed.thumbnails, posed.capture.left_out | unposed)
