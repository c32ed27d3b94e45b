"""The stages from the surface to the asset. Each names its inputs, and packs its result for the job folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..asset.building import Asset, Scan, build_asset, fitting_texture
from ..asset.low_poly import AssetOptions
from ..asset.supplied import SuppliedMesh
from ..asset.viewing import Viewer
from ..capture.model import spread_shots
from ..detail.refinement import Detail, refine_detail
from ..field.budget import Budget
from ..field.model import Field
from ..geometry import Array
from ..material.model import Material
from ..material.solving import Evidence, solve_material
from ..mesh.normals import surface_area
from ..progress import Meter
from ..protocol.settings import TEXTURES, Settings
from ..report.gallery import illustrate
from ..report.page import Gallery
from ..report.pattern import pattern_match
from ..surface.choice import Choice
from ..surface.extraction import Surface, extract_surface
from .field_stage import SCORED_VIEWS, as_json, shots_of
from .job import Job
from .pose_stage import MOVED
from .records import pack_cameras, pack_dataclass, unpack_cameras, unpack_dataclass
from .runner import Record
from .sparse_stages import Posed
from .user_frame import UserFrames

LARGEST_TEXTURES = {"draft": "2k", "standard": "4k", "high": "8k"}  # that `auto` chooses
QUICK_SHOTS = 36  # that a draft's edit is baked from, since the artist waits for it
TEXEL_BYTES = 70  # at the peak of baking


def read_supplied(settings: Settings) -> SuppliedMesh | None:
    path = settings.edited or settings.retopology
    return SuppliedMesh.read(Path(path), is_edit=bool(settings.edited)) if path else None


def make_surface(job: Job, posed: Posed, field: Field, region: Array | None) -> Surface:
    def compute(meter: Meter) -> Record:
        choice = Choice(
            posed.prop_only,
            region,
            job.settings.keep == "all",
            posed.selection,
            posed.picks,
            posed.up,
            posed.floor_sheet,
        )
        surface, facts = extract_surface(field, shots_of(posed, field), posed.solve.points, choice, job.settings, meter)
        return pack_dataclass(surface), facts

    inputs = [job.stages.token("field"), as_json(region), job.settings.keep, job.settings.quality]
    return unpack_dataclass(Surface, job.stages.begin("surface").run(inputs, compute).arrays)


def make_detail(job: Job, posed: Posed, field: Field, surface: Surface) -> Detail:
    def compute(meter: Meter) -> Record:
        budget = Budget.after_training(field.device, job.settings.memory)
        shots = shots_of(posed, field)
        detail, facts = refine_detail(field.device, surface, shots, posed.solve, job.settings.quality, budget, meter)
        arrays = {"vertices": detail.vertices, "faces": detail.faces, "footprint": np.array(detail.footprint)}
        return arrays | pack_cameras(detail.cameras) | {"warps": detail.warps}, facts

    inputs = [job.stages.token("surface"), job.settings.quality]
    arrays = job.stages.begin("detail").run(inputs, compute).arrays
    return Detail(
        arrays["vertices"], arrays["faces"], float(arrays["footprint"]), unpack_cameras(arrays), arrays["warps"]
    )


def light_turns(job: Job, posed: Posed) -> bool | None:
    """A room that the photos go round has a still light, and one that stays behind the prop has a turning one."""
    if posed.surroundings == MOVED:
        return None
    return {"hull": False, "masks": True}.get(job.stages.begun["segment"].facts["method"])


def make_material(job: Job, posed: Posed, field: Field, surface: Surface, detail: Detail) -> tuple[Material, Detail]:
    """With the detail as it is once its dents are filled."""
    settings = job.settings

    def compute(meter: Meter) -> Record:
        if not settings.delight:
            return pack_dataclass(Material.none()), {"delit": False}
        evidence = Evidence(detail.aligned(shots_of(posed, field)), posed.solve.points, light_turns(job, posed))
        material, facts = solve_material(field.device, surface, detail, evidence, settings.quality, meter)
        return pack_dataclass(material), facts

    inputs = [job.stages.token("detail"), settings.delight]
    material = unpack_dataclass(Material, job.stages.begin("material").run(inputs, compute).arrays)
    return material, replace(detail, vertices=material.reshaped(detail.vertices))


def choose_texture(settings: Settings, field: Field, surface: Surface, detail: Detail) -> tuple[int, dict[str, float]]:
    """The side of the maps; and the memory's limit, if that made them smaller."""
    if settings.texture != "auto":
        return TEXTURES[settings.texture], {}
    area = surface_area(surface.vertices, surface.faces)
    wanted = fitting_texture(area, detail.footprint, TEXTURES[LARGEST_TEXTURES[settings.quality]])
    budget = Budget.after_training(field.device, settings.memory)
    affordable = [side for side in TEXTURES.values() if TEXEL_BYTES * side**2 <= budget.spare]
    side = min(wanted, max(affordable))
    return side, budget.as_limit() if side < wanted else {}


def make_asset(
    job: Job,
    posed: Posed,
    field: Field,
    surface: Surface,
    detail: Detail,
    material: Material,
    supplied: SuppliedMesh | None,
    user_frames: UserFrames,
) -> Asset:
    settings = job.settings
    placed = (supplied, user_frames.solve_from(f"retopology {supplied.digest}")) if supplied else None

    def compute(meter: Meter) -> Record:
        size, limit = choose_texture(settings, field, surface, detail)
        order = AssetOptions(settings.triangles, size, placed, quads=settings.topology == "quads")
        scan = Scan(detail.vertices, detail.faces, surface.cell, surface.local_from_solve)
        shots = detail.aligned(shots_of(posed, field))
        is_quick = settings.edited and settings.quality == "draft"
        baked_from = spread_shots(shots, QUICK_SHOTS) if is_quick else shots
        asset, facts = build_asset(field.device, scan, material, baked_from, order, meter)
        judges = spread_shots(shots_of(posed, field, held_out=True) or shots, SCORED_VIEWS)
        facts["pattern_match"] = pattern_match(Viewer(asset, asset.base_colour), judges)
        return pack_dataclass(asset), {"triangles": len(asset.faces), "texture_size": size, **facts, **limit}

    base = [placed[0].digest, as_json(placed[1])] if placed else None
    budget = None if settings.retopology else [settings.triangles, settings.topology]
    inputs = [job.stages.token("material"), base, budget, settings.texture]
    return unpack_dataclass(Asset, job.stages.begin("asset").run(inputs, compute).arrays)


def illustrate_job(
    posed: Posed, field: Field, asset: tuple[Asset, Array] | None = None, detail: Detail | None = None
) -> Gallery:
    """`asset` comes with its `object_from_solve`."""
    held_out = shots_of(posed, field, held_out=True)
    trained_on = shots_of(posed, field)
    return illustrate(field, held_out or (detail.aligned(trained_on) if detail else trained_on), bool(held_out), asset)
