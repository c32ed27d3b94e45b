"""Poses the photos on the prop, however its surroundings behaved: fixed to it, still behind it, or left as it moved."""

import tempfile
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from ..capture.model import Solve
from ..capture.photos import Photo
from ..geometry import Array
from ..layout.passes import Passes, find_passes, untried_pairs
from ..layout.scene_layout import cameras_up, estimate_layout
from ..poses.posing import pose_capture
from ..poses.surroundings import RoomTest, Sightings, StillBackground, across_passes, behind_turntable, rough_mask
from ..progress import Meter
from ..protocol.events import Topic

TIGHT_MARGIN, WIDE_MARGIN = 8, 28  # pixels of a rough mask
ENOUGH_POSED = 0.9  # of the photos
MOST_TURN = np.radians(3)
LEAST_JOINED = 0.8  # of the photos that were posed on the room
NOT_JOINED = (
    "The prop was moved between {} passes, which could not be joined. "
    "Fill the picture with it, take smaller steps, and give each pass a low ring, so that they show the same sides."
)
RUNS_DISAGREE = (
    "Runs of photos from the same side of the prop do not fit each other. If it was moved between them, they could not "
    "be joined, and the result is wrong. Use one run alone, or give masks of the prop."
)
FIXED, STILL, MOVED = "fixed", "still", "moved"  # the surroundings


@dataclass
class Posing:
    solve: Solve
    surroundings: str = FIXED
    up: Array | None = None  # as in the first pass, where there are several
    fault: str | None = None  # why the solve cannot be right


def pose_within(
    photos: list[Photo], sightings: dict[str, Sightings], is_room: RoomTest, device: str, meter: Meter
) -> tuple[Solve, str | None]:
    """Features are sought round what is known of the prop, and matches on the room are dropped.

    If photos drop out, they are sought further afield.
    """

    def attempt(margin: int) -> tuple[Solve, str | None]:
        with tempfile.TemporaryDirectory() as folder:
            masked = list(photos)
            for number, photo in enumerate(photos):
                if photo.name in sightings and not photo.has_mask:
                    path = Path(folder, f"{number}.png")
                    Image.fromarray(rough_mask(sightings[photo.name], photo.size, margin)).save(path)
                    masked[number] = replace(photo, mask=path)
            return pose_capture(masked, device, meter, is_room)

    solve, fault = tight = attempt(TIGHT_MARGIN)
    if not fault and len(solve.cameras) >= ENOUGH_POSED * len(photos):
        return tight
    return max(tight, attempt(WIDE_MARGIN), key=lambda outcome: (not outcome[1], len(outcome[0].cameras)))


def sightings_in(solve: Solve, passes: Passes) -> dict[str, Sightings]:
    """The room has most of the features, so a photo is told of the prop's points by its whole pass."""
    in_pass = np.zeros((max(passes.numbers.values()) + 1, len(solve.points)), bool)
    for name, number in passes.numbers.items():
        in_pass[number, solve.track_ids[name]] = True
    sightings = {}
    for name, camera in solve.cameras.items():
        pixels, _ = camera.project(solve.points[in_pass[passes.numbers[name]] & passes.on_prop])
        sightings[name] = Sightings(pixels / [camera.lens.width, camera.lens.height], np.zeros((0, 2)))
    return sightings


def true_to_passes(joined: Solve, on_room: Solve, passes: Passes) -> Solve:
    """Within a pass, the poses on the room were right. A photo that has turned against its pass is left out."""
    astray = set()
    for number in set(passes.numbers.values()):
        names = [name for name in joined.cameras if passes.numbers.get(name) == number]
        if names:
            turns = [joined.cameras[name].pose[:3, :3] @ on_room.cameras[name].pose[:3, :3].T for name in names]
            apart = np.array([Rotation.from_matrix(np.array(turns) @ turn.T).magnitude() for turn in turns])
            from_medoid = apart[apart.sum(1).argmin()]
            astray |= set(compress(names, from_medoid > MOST_TURN))
    return joined.only([name for name in joined.cameras if name not in astray])


def join_passes(photos: list[Photo], solve: Solve, passes: Passes, device: str, meter: Meter) -> Posing:
    count = max(passes.numbers.values()) + 1
    meter.note(f"The prop was moved against its surroundings. Joining its {count} passes.")
    if passes.posed_on_room:
        is_room = across_passes(solve.cameras, passes.numbers)
        joined, fault = pose_within(photos, sightings_in(solve, passes), is_room, device, meter)
        joined = true_to_passes(joined, solve, passes)
        if fault or len(joined.cameras) < LEAST_JOINED * len(passes.numbers):
            groups = [[name for name in solve.cameras if passes.numbers[name] == number] for number in range(count)]
            return Posing(replace(solve.only(groups[0]), groups=groups[1:]), fault=NOT_JOINED.format(count))
        solve = joined
    first = min(passes.numbers[name] for name in solve.cameras if name in passes.numbers)
    upright = [camera for name, camera in solve.cameras.items() if passes.numbers.get(name) == first]
    return Posing(solve, MOVED, cameras_up(upright))


def pose_on_prop(photos: list[Photo], may_mask: bool, device: str, meter: Meter) -> Posing:
    """Without `may_mask`, a still background is refused."""
    surroundings = FIXED
    try:
        solve, fault = pose_capture(photos, device, meter, find_pairs=untried_pairs if may_mask else None)
    except StillBackground as still:
        if not may_mask:
            raise
        meter.note("The background stays still, as behind a turntable. Posing the photos on what turns.")
        surroundings = STILL
        solve, fault = pose_within(photos, still.sightings, behind_turntable, device, meter)
    if solve.cameras and may_mask and not all(photo.masked for photo in photos):
        layout = estimate_layout(list(solve.cameras.values()), solve.points, prop_only=False)
        # A prop that moved makes the matches contradict each other.
        if (passes := find_passes(solve, layout)) and (passes.posed_on_room or not fault):
            return join_passes(photos, solve, passes, device, meter)
    if not fault and surroundings == FIXED and may_mask and untried_pairs(solve):
        meter.caution(Topic.PHOTOS_DISAGREE, RUNS_DISAGREE)
    return Posing(solve, surroundings, fault=fault)
