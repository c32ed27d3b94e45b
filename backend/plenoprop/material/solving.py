"""The material stage: inverse rendering on a coarse mesh. It fits the light, then the gloss, and then the paint."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from plenoprop_kernels.device import Device

from ..capture.model import Shot
from ..detail.refinement import Detail
from ..geometry import Array, transform
from ..progress import Meter
from ..protocol.events import Topic
from ..surface.extraction import Surface
from . import dents
from .base_colour import solve_paints
from .checking import Check, check_material
from .gloss import infer_gloss
from .light import light_map
from .light_fit import LightFit
from .microfacets import ROUGHNESSES
from .model import Material
from .samples import Samples
from .shading import PLAIN, Scene
from .survey import WELL_SEEN, Survey, Unseen, read_pictures

MIN_VERTICES_PER_SAMPLE = 3  # of the surface
WHITEST = 0.85  # of paint
WHITE_QUANTILE = 0.95
FIRST_LEVEL = 3  # of roughness
TURNING_MARGIN = 0.97  # of a still light's loss, which a turning one must beat
KEPT = "so the base colour is as photographed, with its light and shadows, and the finish is plain."


@dataclass(frozen=True)
class Effort:
    samples: int
    fitted: int  # of those, to which the light is fitted
    steps: int  # in each of the fit's phases


EFFORTS = {"draft": Effort(12_000, 1600, 20), "standard": Effort(24_000, 3000, 28), "high": Effort(40_000, 5000, 40)}


@dataclass(frozen=True)
class Evidence:
    """In the solve's frame."""

    shots: list[Shot]
    sparse_points: Array
    turning: bool | None  # whether the light turns with the camera, if the surroundings have shown that


def fit_light(survey: Survey, turning: bool | None, effort: Effort, meter: Meter) -> LightFit:
    """Rival starts settle whether the light turns with the camera, and whether the prop is mostly metal."""
    order = np.random.default_rng(0).permutation(len(survey.seen))[: effort.fitted]
    rows = survey.seen[order]
    steps = effort.steps

    def started(scene: Scene, metal: float) -> LightFit:
        fit = LightFit(scene, len(survey.azimuths), survey.level, FIRST_LEVEL, metal)
        fit.descend(steps)
        return fit

    def handicapped_cost(fit: LightFit) -> float:
        return fit.cost() * (TURNING_MARGIN if fit.scene.turns is None else 1)

    cases = [False, True] if turning is None else [turning]
    scenes = [survey.scene(survey.azimuths if case else None, rows) for case in cases]
    dielectric = min((started(scene, 0.0) for scene in scenes), key=handicapped_cost)
    meter.advance(0.25)
    rivals = [dielectric, started(dielectric.scene, 1.0)]
    for rival in meter.part(0.35, 0.7, meter.detail).track(rivals, len(rivals)):
        rival.kindle_sun()
        rival.descend(2 * steps // 3)
        rival.update_gloss()
        rival.descend(steps // 3, 0.7)

    fit = min(rivals, key=LightFit.cost)
    fit.descend(2 * steps // 3, 0.7)
    fit.update_gloss()
    meter.advance(0.85)
    fit.descend(steps, 0.5)
    if fit.scene.turns is None:
        fit.aim_sun()
    return fit


@torch.no_grad()
def solve_samples(survey: Survey, fit: LightFit) -> tuple[Material, Check, Array]:
    """With how much each sample glints."""
    light = fit.light
    scene = survey.scene(fit.scene.turns)
    sightings = fit.exposed(scene.sightings)
    gloss = infer_gloss(scene, sightings, light)
    paints = solve_paints(scene, sightings, light, gloss)

    judged = Scene(survey.samples, survey.seen, survey.held_out, survey.transport, scene.turns)
    gain, offset = judged.shade(light, judged.lobes(gloss.levels), judged.sunlit(light)).gain_and_offset(gloss.metal)
    check = check_material(judged, paints.colours[:, None] * gain + offset, survey.photographed)

    # Photos cannot tell a dim light from dark paint, but no paint is whiter than white.
    best_seen = paints.colours[:, scene.support >= scene.support.median()]
    excess = max(1.0, float(best_seen.amax(0).quantile(WHITE_QUANTILE)) / WHITEST)
    colours = paints.colours / excess
    material = Material.none()
    material.points = survey.samples.points
    material.normals = survey.samples.normals
    material.spacing = np.array(survey.samples.spacing)
    material.colours = survey.everywhere(colours / colours.amax(0).clamp(min=1))
    material.roughness = survey.everywhere(gloss.roughness, ROUGHNESSES[PLAIN])
    material.metal = survey.everywhere(gloss.metal, 0)
    material.slopes = survey.everywhere(paints.slopes, 0)
    material.shadow_doubt = survey.everywhere(paints.shadow_doubt)
    material.light = excess * light_map(light)
    return material, check, survey.everywhere(gloss.glints)


def dent_offsets(survey: Survey, glints: Array, sparse_points: Array) -> Array:
    exposed = (survey.sightings.weights.sum(0) > WELL_SEEN) & (survey.transport.enclosure < dents.MOST_ENCLOSURE)
    loose = dents.loose_samples(survey.samples, glints, exposed.cpu().numpy())
    return dents.fill_dents(survey.samples, loose, sparse_points, survey.positions)


def solve_material(
    device: Device, surface: Surface, detail: Detail, evidence: Evidence, quality: str, meter: Meter
) -> tuple[Material, dict[str, Any]]:
    """The material, and figures about it for the report."""
    effort = EFFORTS[quality]
    local_from_solve = surface.local_from_solve
    fine_vertices = transform(local_from_solve, detail.vertices).astype(np.float32)
    vertices = transform(local_from_solve, surface.vertices).astype(np.float32)
    count = min(effort.samples, len(vertices) // MIN_VERTICES_PER_SAMPLE)
    samples = Samples.spread_over(vertices, surface.faces, count).following(fine_vertices)
    shots = [shot.moved(local_from_solve) for shot in evidence.shots]
    pictures, ground = read_pictures(samples, shots, meter.part(0.05, 0.15, "reading photos"))
    try:
        survey = Survey(device, samples, pictures, ground)
    except Unseen:
        meter.caution(Topic.LIGHT_KEPT, f"The photos show too little to tell the paint from the light, {KEPT}")
        return Material.none(), {"delit": False}
    fit = fit_light(survey, evidence.turning, effort, meter.part(0.15, 0.55, "solving the light"))

    meter.part(0.55, 0.7, "solving paint and gloss")
    material, check, glints = solve_samples(survey, fit)
    if check.passed:
        meter.part(0.7, 1, "filling dents")
        offsets = dent_offsets(survey, glints, transform(local_from_solve, evidence.sparse_points))
        filled_share = float(np.mean(np.linalg.norm(offsets, axis=1) > dents.MIN_DEPTH))
        if filled_share:
            filled = Samples(samples.points + offsets, samples.faces)
            material, check, _ = solve_samples(Survey(device, filled, pictures, ground), fit)
            material.moved_rows, moved = dents.lifted(samples, offsets, fine_vertices, detail.faces)
            material.moved_vertices = transform(np.linalg.inv(local_from_solve), moved)

    facts = {"delit": check.passed, **check._asdict()}
    if not check.passed:
        text = f"No one light explains the photos, {KEPT} Keep the light the same throughout a capture."
        meter.caution(Topic.LIGHT_KEPT, text)
        return Material.none(), facts
    return material, facts | {
        "light": "still" if fit.scene.turns is None else "turning",
        "roughness": round(float(np.median(material.roughness)), 2),
        "metal_share": round(float(np.mean(material.metal > 0.5)), 3),
        "filled_share": round(filled_share, 3),
    }
