"""The stages up to the verdict. They import no PyTorch unless there may be a card, so that a verdict comes quickly."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..capture import preparing
from ..capture.model import Capture, Solve
from ..capture.photos import Photo
from ..geometry import Array, Camera
from ..jobfolder.storage import key_of
from ..layout.markers import Sheet, find_sheet
from ..layout.scene_layout import SceneLayout, cameras_up, estimate_layout
from ..layout.supports import LEVEL_COSINE
from ..poses.calibration import describe_lenses
from ..poses.checks import Unposed, shortfall_of
from ..poses.given import check_given
from ..poses.verdict import Verdict, judge
from ..progress import Meter
from ..protocol.errors import Refusal
from ..segment.given import judge_masks
from .devices import matching_device
from .job import Job
from .pose_stage import FIXED, MOVED, pose_on_prop
from .records import pack_solve, unpack_solve
from .runner import Record

if TYPE_CHECKING:
    from ..segment.hull import Selection

FRAMES_SHARE = 0.7  # of the photos stage's time, where there are videos
SOLVER_REVISION = 2  # raised in place of the stage's, which would cost a data set with its own poses its trained field


@dataclass
class Posed:
    capture: Capture
    thumbnails: dict[str, Array]
    solve: Solve
    key: str  # of this very solve
    held_out: set[str]
    surroundings: str = FIXED
    up: Array | None = None  # where the cameras alone would not tell
    selection: "Selection | None" = None  # where the photos have no masks of their own
    picks: Array = field(default_factory=lambda: np.zeros((0, 3)))
    selection_key: str = ""  # of that, or of the masks that were made
    sheet: Sheet | None = None

    @property
    def cameras(self) -> list[Camera]:
        return list(self.solve.cameras.values())

    @property
    def prop_only(self) -> bool:
        """Whether masks leave nothing but the prop."""
        return all(photo.masked for photo in self.capture.photos if photo.name in self.solve.cameras)

    @property
    def floor_sheet(self) -> Sheet | None:
        """The sheet, unless the prop was moved on it, or it was propped up or hung on a wall."""
        if self.sheet and self.surroundings != MOVED and self.sheet.normal @ cameras_up(self.cameras) > LEVEL_COSINE:
            return self.sheet
        return None

    def estimate_layout(self) -> SceneLayout:
        """A prop that was moved has no one floor."""
        prop_only = self.prop_only or self.surroundings == MOVED
        return estimate_layout(self.cameras, self.solve.points, prop_only, self.up, sheet=self.floor_sheet)

    def without_masks(self) -> "Posed":
        photos = [replace(photo, mask=None) for photo in self.capture.photos]
        return replace(self, capture=replace(self.capture, photos=photos))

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
    whole = preparing.without_skipped(preparing.with_shared_brightness(whole), job.settings.skipped)
    whole = preparing.with_previews(whole, cache)
    has_mask_files = any(photo.mask for photo in whole.photos)

    def compute(meter: Meter) -> Record:
        reasons, thumbnails = preparing.screen(whole, meter.part(0, 0.5, "checking photos"))
        usable = whole.without(reasons)
        facts: dict[str, Any] = {"photos": len(usable.photos), "left_out": reasons}
        if brightness := max(photo.brightness or 0 for photo in usable.photos):
            facts["raw_brightness"] = brightness
        if has_mask_files:
            facts["masks"] = judge_masks(usable.photos, meter.part(0.5, 1, "checking masks"))
        return {"thumbnails": thumbnails}, facts

    thumbnails = stage.run([whole.fingerprint(), has_mask_files], compute, frames_share).arrays["thumbnails"]
    capture = whole.without(stage.facts["left_out"])
    reading = stage.facts.get("masks", {})
    capture.photos = [replace(photo, **reading) if photo.mask else photo for photo in capture.photos]
    job.findings["rejected_photos"] = capture.left_out
    return capture, thumbnails


def sheet_facts(photos: list[Photo], solve: Solve, meter: Meter) -> dict[str, Any]:
    sheet = find_sheet(photos, solve.cameras, meter) if solve.cameras else None
    return {"sheet": sheet.as_facts()} if sheet else {}


def solve_poses(job: Job, capture: Capture, meter: Meter) -> Record:
    """A solve that cannot be right is kept too, with its fault."""
    may_mask = job.settings.masks != "none"
    posing = pose_on_prop(capture.photos, may_mask, matching_device(job.settings.device), meter)
    solve = posing.solve
    if not solve.cameras:
        raise Refusal(posing.fault)
    facts = {"posed": len(solve.cameras), "points": len(solve.points), "surroundings": posing.surroundings}
    facts |= {"lens": describe_lenses(solve), "other_groups": solve.groups, "fault": posing.fault}
    facts |= sheet_facts(capture.photos, solve, meter)
    return pack_solve(solve), facts | ({} if posing.up is None else {"up": posing.up.tolist()})


def check_poses(job: Job, given: Solve, photos: list[Photo], meter: Meter) -> Record:
    checked = check_given(given, photos, matching_device(job.settings.device), meter)
    facts = {"posed": len(checked.solve.cameras), "points": len(given.points), "surroundings": FIXED}
    facts |= sheet_facts(photos, checked.solve, meter)
    return pack_solve(checked.solve), facts | {"origin": checked.origin.tolist()}


def pose_photos(job: Job, capture: Capture, thumbnails: Array) -> Posed:
    stage = job.stages.begin("poses")
    if capture.solve:
        stored = stage.run([capture.fingerprint()], partial(check_poses, job, capture.solve, capture.photos))
    else:
        inputs = [capture.fingerprint(), job.settings.masks != "none", SOLVER_REVISION]
        stored = stage.run(inputs, partial(solve_poses, job, capture))
    solve = unpack_solve(stored.arrays)
    solve.groups = stored.facts.get("other_groups", [])
    shortfall = shortfall_of(solve, capture.photos)
    if fault := stored.facts.get("fault") or (None if job.settings.largest_group else shortfall):
        raise Unposed(fault, capture.photos, solve)
    by_name = dict(zip((photo.name for photo in capture.photos), thumbnails, strict=True))
    key = key_of(stored.key, [camera.pose.tolist() for camera in solve.cameras.values()])
    up = np.array(stored.facts["up"]) if "up" in stored.facts else None
    surroundings = stored.facts.get("surroundings", FIXED)
    sheet = Sheet.from_facts(stored.facts["sheet"]) if "sheet" in stored.facts else None
    return Posed(capture, by_name, solve, key, capture.held_out(job.settings.holdout), surroundings, up, sheet=sheet)


def judge_capture(posed: Posed, layout: SceneLayout) -> Verdict:
    reason = (
        "its given pose does not fit what it shows" if posed.capture.solve else "it shares too little with the others"
    )
    reasons = {photo.name: reason for photo in posed.capture.photos}
    reasons |= dict.fromkeys(posed.solve.apart, "it is in a group that could not be joined to the rest")
    unposed = {name: reason for name, reason in reasons.items() if name not in posed.solve.cameras}
    return judge(posed.solve, layout.object_from_solve, posed.thumbnails, posed.capture.left_out | unposed)
