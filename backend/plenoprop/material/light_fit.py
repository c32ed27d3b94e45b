"""Fits the light, and each photo's exposure, to some of the samples. Their base colours are solved out at each step.

Still light and paint cannot be told apart at one spot. What tells them apart is that paint repeats. So the loss has two
terms: the photos must be matched, and samples of one hue should come out with one lightness, wherever they face.
"""

import math

import torch
from torch import Tensor

from . import paint
from .adam import Adam
from .gloss import infer_gloss
from .light import COLUMNS, ROWS, Light, map_directions
from .like_paint import likeness, opponent
from .microfacets import DIELECTRIC_F0, dot, normalised
from .paint import DARK
from .shading import Scene, Shading
from .sightings import Sightings

PHOTO_SCALE = 0.1  # of Cauchy's loss, on log radiance
PAINT_SCALE = 0.25  # likewise, on the difference between two samples' log colours
PAINT_WEIGHT = 2.0
WHITE_WEIGHT = 3.0  # on the mean light being white
LEVEL_WEIGHT = 0.5  # on its being about as bright as the photos suggest
SMOOTHNESS = 0.03  # of the log environment
NEUTRALITY = 0.6  # on its log chromaticity
EXPOSURE_WEIGHT = 1.0
FINAL_RATE = 0.25  # of the first, in each fit
REFRESH_STEPS = 8  # between updates of the shadows and the weights
FULL_SUPPORT = 3.0  # sightings, from which a sample's colour counts in full
FIRST_FLASH = 0.02
SUN_CONE = math.radians(35)  # round the brightest direction: the sun starts with some of the light from there
SUN_SHARE = 0.7
SEARCH_STEPS = (6.0, 3.0, 1.5, 0.7)  # degrees
SUN_RADII = (1.0, 4.0, 10.0, 20.0)  # degrees


def cauchy(squared: Tensor, scale: float) -> Tensor:
    return (squared / scale**2).log1p()


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-9)


class LightFit:
    def __init__(self, scene: Scene, view_count: int, brightness: float, level: int, metal: float) -> None:
        """`brightness` is the expected radiance of white paint. It starts with one finish throughout."""
        self.log_brightness = math.log(brightness)
        self.scene = scene
        device = scene.normals.device

        def parameter(values: Tensor) -> Tensor:
            return values.to(device).requires_grad_()

        # All but the direction are logarithms.
        self.lightness = parameter(torch.full((1, ROWS, COLUMNS), self.log_brightness))
        self.hue = parameter(torch.zeros(3, ROWS, COLUMNS))
        self.sun = parameter(torch.tensor(-20.0))  # out, until it is kindled
        self.flash = parameter(torch.tensor(math.log(FIRST_FLASH)))
        self.sun_hue = parameter(torch.zeros(3))
        self.exposures = parameter(torch.zeros(3, view_count))
        self.direction = parameter(torch.tensor([0.0, 0.0, 1.0]))
        self.sun_radius = math.radians(SUN_RADII[0])

        self.take_gloss(torch.full_like(scene.sightings.views[0], level), torch.full_like(scene.support, metal))

    def take_gloss(self, levels: Tensor, metal: Tensor) -> None:
        self.lobes = self.scene.lobes(levels)
        self.metal = metal

    @property
    def light(self) -> Light:
        sun = self.sun.exp()
        flash = self.flash.exp()
        environment = (self.lightness + self.hue - self.hue.mean(0)).exp()
        sun_colour = (self.sun_hue - self.sun_hue.mean()).exp()
        return Light(environment, sun * sun_colour, normalised(self.direction), self.sun_radius, flash.expand(3))

    def exposed(self, sightings: Sightings) -> Sightings:
        return sightings.scaled((-self.exposures).exp())

    @torch.no_grad()
    def refresh(self) -> None:
        """Find the shadows and the weights that the steps take as fixed."""
        scene = self.scene
        self.sunlit = scene.sunlit(self.light)
        gain, offset = scene.shade(self.light, self.lobes, self.sunlit).gain_and_offset(self.metal)
        target, self.weights = paint.reweighted(self.exposed(scene.sightings), gain, offset)
        hues = opponent(paint.least_squares(target, self.weights, gain, offset)[:, 0])[1:]
        support = (scene.support / FULL_SUPPORT).clamp(max=1)
        self.likeness = likeness(hues, scene.partners) * support * support[scene.partners]

    def misfits(self, shading: Shading) -> tuple[Tensor, Tensor]:
        """Against the photos, and between like paints."""
        sightings = self.exposed(self.scene.sightings)
        gain, offset = shading.gain_and_offset(self.metal)
        colours = paint.least_squares(sightings.radiance, self.weights, gain, offset)
        rendered = colours * gain + offset
        errors = ((rendered + DARK) / (paint.bounded(sightings, rendered) + DARK)).log()
        photo_misfit = weighted_mean(cauchy(errors.square().mean(0), PHOTO_SCALE), sightings.weights)

        partners = self.scene.partners
        # Under the mean light and with their sheen, or the fit could hide differences by darkening every paint.
        level = weighted_mean(shading.diffuse.mean(0), sightings.weights)
        logs = (level * (colours[:, 0] + DIELECTRIC_F0) + DARK / 2).log()
        differences = logs.index_select(1, partners.flatten()).view(3, *partners.shape) - logs[:, None]
        return photo_misfit, weighted_mean(cauchy(differences.square().mean(0), PAINT_SCALE), self.likeness)

    def prior(self, shading: Shading) -> Tensor:
        weights = self.scene.sightings.weights
        mean_light = ((shading.diffuse * weights).sum((1, 2)) / weights.sum()).log()
        logs = torch.cat([self.lightness, 3 * self.hue])
        roughness = (logs - logs.roll(1, 2)).square().mean((1, 2)) + logs.diff(dim=1).square().mean((1, 2))
        return (
            WHITE_WEIGHT * mean_light.var(correction=0)
            + LEVEL_WEIGHT * (mean_light.mean() - self.log_brightness) ** 4
            + SMOOTHNESS * roughness.sum()
            + NEUTRALITY * (self.hue.square().mean() + self.sun_hue.square().mean() / 30)
            + EXPOSURE_WEIGHT * self.exposures.square().mean()
        )

    def loss(self) -> Tensor:
        shading = self.scene.shade(self.light, self.lobes, self.sunlit)
        photo_misfit, paint_misfit = self.misfits(shading)
        return photo_misfit + PAINT_WEIGHT * paint_misfit + self.prior(shading)

    @torch.no_grad()
    def cost(self) -> float:
        return float(self.loss())

    def descend(self, steps: int, pace: float = 1.0) -> None:
        rates = {self.lightness: 0.15, self.hue: 0.04, self.sun_hue: 0.04, self.sun: 0.08, self.flash: 0.25}
        optimiser = Adam(rates | {self.direction: 0.015, self.exposures: 0.008})
        for step in range(steps):
            if step % REFRESH_STEPS == 0:
                self.refresh()
            optimiser.step(self.loss(), pace * FINAL_RATE ** (step / steps))

    @torch.no_grad()
    def update_gloss(self) -> None:
        gloss = infer_gloss(self.scene, self.exposed(self.scene.sightings), self.light)
        self.take_gloss(gloss.levels, gloss.metal)

    @torch.no_grad()
    def kindle_sun(self) -> None:
        """Where the environment is brightest, with light that is taken from there."""
        directions, solid_angles = (values.to(self.sun.device) for values in map_directions(ROWS))
        radiance = self.light.environment.mean(0).flatten()
        cones = (directions.T @ directions > math.cos(SUN_CONE)).float()
        excess = (radiance - radiance.median()).clamp(min=0) * solid_angles + 1e-9
        cone = cones[(cones @ excess).argmax()]
        self.direction.copy_(normalised(directions @ (cone * excess)))
        self.sun.copy_((SUN_SHARE * dot(cone, excess) / math.pi).log())
        self.lightness += (1 - SUN_SHARE * cone * excess / (radiance * solid_angles)).log().view(ROWS, COLUMNS)

    @torch.no_grad()
    def aim_sun(self) -> None:
        """A shadow's edge has no gradient, so the direction and the size that fit those are searched for."""

        def loss_with(direction: Tensor, radius: float) -> float:
            self.direction.copy_(direction)
            self.sun_radius = radius
            self.sunlit = self.scene.sunlit(self.light)
            return self.cost()

        best = normalised(self.direction.clone())
        for degrees in SEARCH_STEPS:
            across = normalised(torch.linalg.cross(best, best.roll(1) * best.new_tensor([1, -1, 0.5])))
            sides = math.radians(degrees) * torch.stack([across, torch.linalg.cross(best, across)])
            candidates = [best, *(normalised(best + side) for side in (*sides, *-sides))]
            best = min(candidates, key=lambda direction: loss_with(direction, self.sun_radius))
        radius = min(map(math.radians, SUN_RADII), key=lambda radius: loss_with(best, radius))
        loss_with(best, radius)
