"""Each stage's revision and stored layout, and the stages that each goal runs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class StageKind:
    revision: int  # raise it when the same inputs would give a different result: the next job computes it afresh
    layout: int  # raise it when the arrays or the facts change their form, and add a step to `migrations`
    arrays: str  # their names


CHECKPOINT = "training"  # of a field that is not finished
FIELD_REVISION = 1
CAMERA_ARRAYS = "names lenses poses"
GRID_ARRAYS = "shape origin voxel space near field_from_solve row_cells density colours photos gains"
MAP_ARRAYS = "base_colour normal_map occlusion roughness metal height_map"
KINDS = {
    "photos": StageKind(revision=1, layout=2, arrays="thumbnails"),
    "poses": StageKind(
        revision=1,
        layout=2,
        arrays=f"{CAMERA_ARRAYS} nearest points colours track_ids keypoints apart reprojection_error track_ends",
    ),
    "segment": StageKind(
        revision=1, layout=2, arrays=f"distances dropped low cell object_from_solve picks masks {CAMERA_ARRAYS}"
    ),
    CHECKPOINT: StageKind(
        revision=FIELD_REVISION,
        layout=2,
        arrays=f"{GRID_ARRAYS} max_weight importance exposures error_map applied_gains position longest curve",
    ),
    "field": StageKind(revision=FIELD_REVISION, layout=2, arrays=f"{GRID_ARRAYS} {CAMERA_ARRAYS} solve_key"),
    "surface": StageKind(revision=3, layout=2, arrays="vertices faces colours seen cell object_from_solve"),
    "detail": StageKind(revision=1, layout=2, arrays=f"vertices faces footprint {CAMERA_ARRAYS} warps"),
    "material": StageKind(
        revision=1,
        layout=2,
        arrays="points normals spacing colours roughness metal slopes shadow_doubt light moved_rows moved_vertices",
    ),
    "asset": StageKind(
        revision=5,
        layout=5,
        arrays=f"vertices normals tangents uvs faces {MAP_ARRAYS} height_range quads",
    ),
}
STAGE_NAMES = tuple(name for name in KINDS if name != CHECKPOINT)
LAST_STAGES = {"poses": "poses", "train": "field", "reconstruct": "asset"}  # by goal


def stages_of(goal: str) -> tuple[str, ...]:
    return STAGE_NAMES[: STAGE_NAMES.index(LAST_STAGES[goal]) + 1]


def goes_further(goal: str, other: str) -> bool:
    return len(stages_of(goal)) > len(stages_of(other))


def revisions() -> dict[str, int]:
    return {name: KINDS[name].revision for name in STAGE_NAMES}
