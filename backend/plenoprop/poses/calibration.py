"""Chooses the lens model from the evidence, and fits it.

A score test (Rao 1948) tells from one linearisation how much of the residuals each richer model would explain. The best
is taken if it pays for its terms by the Bayesian information criterion, and the test is run again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy import sparse

from ..capture.model import Solve
from ..geometry import Array
from .adjustment import (
    LENS_TERMS,
    OUTLIER_SCALE,
    POSE_TERMS,
    NormalEquations,
    Ties,
    adjusted,
    residuals_of,
    robust,
    sharing,
    slopes_of,
    squared_distances,
)
from .problem import LensPrior

TESTED_SIGHTINGS = 150  # for each photo
FITTED_SIGHTINGS = 1000
LEAST_EXPLAINED = 0.02  # of the squared residuals, for a richer model to be worth its time
DISTORTION_COUNTS = (1, 2, 5)  # of the lens terms, from k1 on
MISFIT = 1.5  # times the median error
ZOOM_GAP = 0.02  # between the logarithms of two zooms' focal lengths
FEWEST_FOR_DISTORTION = 3  # photos of one zoom
FISHEYE_ANGLE = np.radians(42)  # to a corner, from which a fisheye is tried
DAMPING = 1.0  # the information of a prior on each step, which only keeps a term that nothing shows from running off
POINT_RIDGE = 1e-9  # keeps a point that one ray shows where it was
MOST_ERROR = 4.0  # pixels, which COLMAP allows a sighting too
MOST_STEPS = 25
CONVERGED = 3e-3  # of the cost, gained by a step


def numbered(*keys: Array | list[str]) -> Array:
    """A group's number for each photo, where photos of a group agree in all the keys."""
    codes = [np.unique(key, return_inverse=True)[1] for key in keys]
    return np.unique(np.transpose(codes), axis=0, return_inverse=True)[1].ravel()


@dataclass(frozen=True)
class LensModel:
    """Which photos share which terms. Each array has a group's number for each photo."""

    zooms: Array
    distortions: Array
    centres: Array | None = None  # None holds them at the middles of the pictures
    distortion_count: int = 1

    @property
    def term_count(self) -> int:
        return POSE_TERMS + LENS_TERMS.index("k1") + self.distortion_count

    def shared(self, term_count: int) -> sparse.csr_array:
        count = len(self.zooms)
        groups = [np.arange(count)] * POSE_TERMS + [self.zooms] + [self.centres] * 2
        groups += [self.distortions] * self.distortion_count
        columns = np.full((count, term_count), -1)
        for term, group in enumerate(groups):
            if group is not None:
                columns[:, term] = columns.max() + 1 + group
        return sharing(columns)

    def richer(self, misfits: Array) -> Iterator["LensModel"]:
        """`misfits` marks the photos that fit far worse than the rest."""
        each = np.arange(len(self.zooms))
        if self.zooms.max() < each.max():
            yield replace(self, zooms=each)
            if misfits.any():
                yield replace(self, zooms=numbered(self.zooms, np.where(misfits, each, -1)))
        if self.centres is None:
            yield replace(self, centres=self.distortions)
        if self.centres is None or self.centres.max() < each.max():
            yield replace(self, centres=each)
        if more := [count for count in DISTORTION_COUNTS if count > self.distortion_count]:
            yield replace(self, distortion_count=more[0])


def describe_lenses(solve: Solve) -> str:
    """The model that a solve's lenses are of, in words."""
    lenses = [camera.lens for camera in solve.cameras.values()]
    count = len({round(lens.fx, 3) for lens in lenses})
    kind = "fisheye" if lenses[0].fisheye else "pinhole"
    terms = [term for term in ("k1", "k2", "k3") if any(getattr(lens, term) for lens in lenses)]
    terms += ["tangential distortion"] * any(lens.p1 for lens in lenses)
    terms += ["a free centre"] * any(abs(lens.cx - lens.width / 2) > 1e-3 for lens in lenses)
    return f"{kind}, {count} focal length{'s' * (count > 1)}, with {', '.join(terms) or 'no distortion'}"


class Bundle:
    """Cameras, and the longest of their tracks. Residuals are in units of their own noise."""

    def __init__(self, solve: Solve, sightings: int) -> None:
        self.solve = solve
        self.cameras = list(solve.cameras.values())
        tracks = [solve.track_ids[name] for name in solve.cameras]
        lengths = np.bincount(np.concatenate(tracks), minlength=len(solve.points))
        chosen = np.zeros(len(solve.points), bool)
        for ids in sorted(tracks, key=len):
            wanted = max(sightings - chosen[ids].sum(), 0)
            others = ids[~chosen[ids] & (lengths[ids] > 1)]
            chosen[others[np.argsort(-lengths[others].clip(max=4), kind="stable")[:wanted]]] = True
        kept = chosen[np.concatenate(tracks)]
        points = solve.points[chosen]
        middle = np.median([camera.position for camera in self.cameras], 0)
        self.ties = Ties(
            points=points,
            deviations=np.linalg.norm(points - middle, axis=1) + np.linalg.norm(np.std(points, 0)),
            point_numbers=(chosen.cumsum() - 1)[np.concatenate(tracks)[kept]],
            views=np.repeat(np.arange(len(tracks)), list(map(len, tracks)))[kept],
            pixels=np.concatenate([solve.keypoints[name] for name in solve.cameras])[kept],
            information=np.tile(np.eye(2), (kept.sum(), 1, 1)),
        )
        self.measure_noise()

    def solved(self) -> Solve:
        """With every point triangulated again, as the one that is nearest to its rays."""
        solve = replace(self.solve, cameras=dict(zip(self.solve.cameras, self.cameras, strict=True)))
        matrices = np.tile(POINT_RIDGE * np.eye(3), (len(solve.points), 1, 1))
        sums = POINT_RIDGE * solve.points
        for name, camera in solve.cameras.items():
            rays = camera.rays(solve.keypoints[name])
            across_rays = np.eye(3) - rays[:, :, None] * rays[:, None]
            np.add.at(matrices, solve.track_ids[name], across_rays)
            np.add.at(sums, solve.track_ids[name], across_rays @ camera.position)
        solve.points = np.linalg.solve(matrices, sums[..., None])[..., 0]
        errors = [
            np.linalg.norm(camera.project(solve.points[solve.track_ids[name]])[0] - solve.keypoints[name], axis=1)
            for name, camera in solve.cameras.items()
        ]
        solve.reprojection_error = float(np.concatenate(errors).clip(max=MOST_ERROR).mean())
        return solve

    def errors(self) -> Array:
        return np.linalg.norm(residuals_of(self.cameras, self.ties), axis=1)

    def misfits(self) -> Array:
        errors = self.errors()
        counts = np.bincount(self.ties.views, minlength=len(self.cameras))
        return np.bincount(self.ties.views, errors > MISFIT * np.median(errors), len(counts)) > counts / 2

    def measure_noise(self) -> None:
        self.ties.information[:] = np.eye(2) / (np.median(self.errors()) ** 2 + 1e-6)

    def cost(self) -> float:
        """Cauchy's."""
        distances = squared_distances(self.ties.information, residuals_of(self.cameras, self.ties))
        return float(np.log1p(distances / OUTLIER_SCALE).sum())

    def equations(self, term_count: int) -> NormalEquations:
        residuals = residuals_of(self.cameras, self.ties)
        slopes = slopes_of(self.cameras, self.ties, term_count)
        information = robust(self.ties.information, residuals)
        return NormalEquations(self.ties, len(self.cameras), residuals, slopes, information)

    def fit(self, model: LensModel) -> None:
        """Gauss-Newton, with each step halved until it gains."""
        shared = model.shared(model.term_count)
        for _ in range(MOST_STEPS):
            self.measure_noise()
            before = self.cost()
            cameras, points = self.cameras, self.ties.points
            equations = self.equations(model.term_count)
            steps = (shared @ equations.solve(shared, np.full(shared.shape[1], DAMPING))).reshape(len(cameras), -1)
            point_steps = equations.point_steps(steps)
            for share in (*0.5 ** np.arange(6), 0):
                self.cameras = list(map(adjusted, cameras, share * steps))
                self.ties.points = points + share * point_steps
                if (after := self.cost()) < before:
                    break
            if after > (1 - CONVERGED) * before:
                return

    def best_of(self, model: LensModel, candidates: list[LensModel]) -> LensModel:
        """The simplest candidate that pays well for its further terms, or `model` if none does."""
        self.measure_noise()
        term_count = max(candidate.term_count for candidate in (model, *candidates))
        equations = self.equations(term_count)
        freedom = 2 * len(self.ties.views) - self.ties.points.size

        def score(candidate: LensModel) -> float:
            shared = candidate.shared(term_count)
            gain = equations.pull @ shared @ equations.solve(shared, np.full(shared.shape[1], DAMPING))
            return float(np.log(max(equations.cost - gain, 1e-9)) + shared.shape[1] * np.log(freedom) / freedom)

        gains = score(model) - np.array(list(map(score, candidates)))
        worthy = compress(candidates, gains > max(LEAST_EXPLAINED, gains.max(initial=0) / 2))
        return min(worthy, key=lambda candidate: candidate.shared(term_count).shape[1], default=model)


class Calibration:
    """The lens model of one solve. Its cameras are at the sizes of their priors."""

    def __init__(self, solve: Solve, priors: list[LensPrior]) -> None:
        self.scales = np.array([prior.scale for prior in priors])
        self.bodies = numbered([prior.key for prior in priors])
        self.seems_cropped = len({(prior.size, prior.scale) for prior in priors}) > len(priors) / 2
        self.bundle = Bundle(solve, TESTED_SIGHTINGS)
        self.first_error = float(np.median(self.bundle.errors())) + 1e-9
        lenses = [camera.lens for camera in solve.cameras.values()]
        offsets = np.array([complex(lens.cx - lens.width / 2, lens.cy - lens.height / 2) for lens in lenses])
        used = [any(getattr(lens, term) for lens in lenses) for term in LENS_TERMS[4:]]
        self.model = replace(  # as the solve's lenses share their terms
            self.with_zooms(numbered(self.bodies, self.focal_lengths(self.bundle).round(6))),
            centres=numbered(offsets.round(6)) if offsets.any() else None,
            distortion_count=1 + sum(used),
        )

    def with_zooms(self, zooms: Array) -> LensModel:
        """A zoom has its own distortion, if it has the photos to show it."""
        well_shown = np.bincount(zooms)[zooms] >= FEWEST_FOR_DISTORTION
        return LensModel(zooms, numbered(self.bodies, np.where(well_shown, zooms, -1)))

    def focal_lengths(self, bundle: Bundle) -> Array:
        """In the photos' own pixels, which cropping does not change."""
        return np.array([camera.lens.fx for camera in bundle.cameras]) / self.scales

    def fit(self, bundle: Bundle, model: LensModel) -> None:
        """Photos that share a term start from its median."""
        focal_lengths = self.focal_lengths(bundle)
        terms = np.array([[getattr(camera.lens, term) for term in LENS_TERMS[3:]] for camera in bundle.cameras])
        for view, camera in enumerate(bundle.cameras):
            focal = float(np.median(focal_lengths[model.zooms == model.zooms[view]]) * self.scales[view])
            medians = np.median(terms[model.distortions == model.distortions[view]], 0)
            distortion = dict(zip(LENS_TERMS[3:], medians.tolist(), strict=True))
            bundle.cameras[view] = replace(camera, lens=replace(camera.lens, fx=focal, fy=focal, **distortion))
        bundle.fit(model)

    def gather_zooms(self, bundle: Bundle) -> None:
        """Photos whose focal lengths lie together share one, unless the evidence parts them again."""
        logarithms = np.log(self.focal_lengths(bundle))
        ordered = np.sort(logarithms)
        steps = np.searchsorted(ordered[1:][np.diff(ordered) > ZOOM_GAP], logarithms, "right")
        groups = self.with_zooms(numbered(self.bodies, steps))
        gathered = replace(self.model, zooms=groups.zooms, distortions=groups.distortions)
        if gathered.zooms.max() >= self.model.zooms.max():
            return
        before = list(bundle.cameras), bundle.ties.points
        self.fit(bundle, gathered)
        if bundle.best_of(gathered, [replace(gathered, zooms=self.model.zooms)]) is gathered:
            self.model = gathered
        else:
            bundle.cameras, bundle.ties.points = before

    def try_fisheye(self, bundle: Bundle) -> bool:
        """It is no special case of a pinhole, so it is fitted in full. Returns whether it is better."""
        lens = bundle.cameras[0].lens
        corner_angle = np.arccos(lens.unproject(np.zeros((1, 2)))[0, 2])
        if lens.fisheye or corner_angle < FISHEYE_ANGLE or self.model.distortion_count == 1:
            return False
        before = list(bundle.cameras), bundle.ties.points
        error = np.median(bundle.errors())
        fisheyes = [replace(camera.lens.pinhole(), fisheye=True) for camera in bundle.cameras]
        bundle.cameras = [replace(camera, lens=lens) for camera, lens in zip(bundle.cameras, fisheyes, strict=True)]
        model = replace(self.model, distortion_count=1)
        bundle.fit(model)
        if np.median(bundle.errors()) < error:
            self.model = model
            return True
        bundle.cameras, bundle.ties.points = before
        return False

    def choose(self) -> bool:
        """Returns whether the solve needs another model than it has."""
        bundle = self.bundle
        changed = self.model.centres is None and self.seems_cropped
        if changed:
            self.model = replace(self.model, centres=np.arange(len(bundle.cameras)))
            self.fit(bundle, self.model)
        while (richer := bundle.best_of(self.model, list(self.model.richer(bundle.misfits())))) is not self.model:
            self.model = richer
            self.fit(bundle, richer)
            changed = True
        if changed:
            self.try_fisheye(bundle)
            self.gather_zooms(bundle)
        return changed

    def fitted(self) -> Solve:
        """The solve, adjusted under the model."""
        bundle = Bundle(self.bundle.solved(), FITTED_SIGHTINGS)
        self.fit(bundle, self.model)
        return bundle.solved()
