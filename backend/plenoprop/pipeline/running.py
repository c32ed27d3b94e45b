"""A job from start to end. The public files are written last, so a job that fails leaves the earlier ones."""

from collections.abc import Container
from functools import partial
from typing import Any

import numpy as np

from ..capture.model import Capture
from ..geometry import Array
from ..protocol.notation import read_floor, read_measure
from ..protocol.settings import Settings
from .publishing import Account
from .surveying import Posed, pose_photos, prepare_photos
from .typed import Typed, focus_for, region_of
from .world import Probe, length_between, photo_called, rough_outline, stood_on, world_of


def pose(given: Capture, settings: Settings, account: Account) -> Posed:
    capture, thumbnails = prepare_photos(given, settings, account.stages)
    account.report["rejected_photos"] = capture.left_out
    posed = pose_photos(capture, thumbnails, settings, account.stages)
    account.give_verdict(posed.verdict())
    return posed


def run(goal: str, given: Capture, settings: Settings, account: Account, wishes: Container[str]) -> dict[str, Any]:
    account.report["rejected_photos"] = given.left_out
    if goal != "poses":  # these import PyTorch. A device or a mesh that will not do is refused before any work
        from . import delivering, making

        device, supplied = making.choose_device(settings.device, account.meter.listener), making.read_supplied(settings)
    posed = pose(given, settings, account)
    sparse = rough_outline(posed), posed.setting.stage_from_solve
    typed = Typed(account.folder, posed, world_of(*sparse, settings, bool(given.solve), None))

    def world(outline: Array, stage_from_solve: Array, probe: Probe | None = None) -> Array:
        measure, between = read_measure(settings.size_of), None
        if measure.ends:
            solve_from_typed = np.eye(4) if measure.photo else typed.solve_from(f"size_of {measure.ends}")
            between = length_between(measure, posed.solve, solve_from_typed, probe)
        origin = None
        if floor := read_floor(settings.floor):
            stage_from_solve, origin = stood_on(floor, typed.solve_from(f"floor {floor}"), stage_from_solve)
        return world_of(outline, stage_from_solve, settings, bool(given.solve), between, origin)

    if goal == "poses":
        return account.publish(posed, world(*sparse))
    if measured_in := read_measure(settings.size_of).photo:
        photo_called(measured_in, posed.solve)  # a mistyped name is refused before training
    region = region_of(settings, posed, typed)
    maker = making.Maker(posed, settings, account.stages, device, region, focus_for(region, posed), wishes)
    if goal == "train":
        maker.field_arrays  # noqa: B018
        return account.publish(posed, world(*sparse, maker.probe), partial(maker.illustrate, None))
    asset = maker.asset((supplied, typed.solve_from(f"retopology {supplied.digest}")) if supplied else None)
    world_from_solve = world(maker.surface.vertices, maker.surface.stage_from_solve, maker.probe)
    deliver = partial(delivering.write_prop, maker.surface, asset, settings, world_from_solve, account.meter)
    return account.publish(posed, world_from_solve, partial(maker.illustrate, asset), deliver)
