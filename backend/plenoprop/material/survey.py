"""A coarse mesh with all that the photos and the rays tell of it, before any light is known."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from plenoprop_kernels.device import Device

from ..capture.cropping import Framing
from ..capture.model import Shot, spread_shots
from ..capture.photos import in_threads
from ..detail.refinement import framed_shots
from ..geometry import Array
from ..mesh.topology import ring_means
from ..progress import Meter
from ..views import to_device
from .paint import photographed_colour
from .pictures import Picture
from .samples import Samples
from .shading import Scene
from .sightings import observe
from .transport import ground_points, observe_ground, trace_transport

MAX_SHOTS = 56
HELD_OUT = 7  # one photo in so many
WELL_SEEN = 4  # sightings
SPREADING_ROUNDS = 30
MIN_SEEN = 200  # samples


class Survey:
    """A coarse mesh with all that the photos and rays tell of it."""

    def __init__(self, device: Device, samples: Samples, pictures: list[Picture], ground: Array) -> None:
        self.positions = np.array([picture.shot.camera.position for picture in pictures], np.float32)
        self.level = float(np.median([picture.level for picture in pictures]))
        self.azimuths = to_device(device, np.arctan2(self.positions[:, 1], self.positions[:, 0]))
        fitted = torch.arange(len(pictures), device=device.torch) % HELD_OUT != HELD_OUT // 2
        self.samples = samples
        sightings = observe(device, samples, pictures)
        self.sightings = sightings.only(fitted)
        self.held_out = sightings.only(~fitted)
        self.seen = self.sightings.weights.sum(0).nonzero()[:, 0]
        if len(self.seen) < MIN_SEEN:
            raise Unseen
        points = samples.points
        self.nearest_seen = KDTree(points[self.seen.cpu().numpy()]).query(points)[1]
        self.photographed = photographed_colour(self.sightings.at(self.seen))
        self.transport = trace_transport(device, samples, self.photographed[:, 0, self.nearest_seen], ground)

    def scene(self, turns: Tensor | None, rows: Tensor | None = None) -> Scene:
        return Scene(self.samples, self.seen if rows is None else rows, self.sightings, self.transport, turns)

    def everywhere(self, values: Tensor, default: float | None = None) -> Array:
        """From a column for each sample that was seen, to a row for every one.

        What is seen little or not at all takes after its neighbours, and tends to any `default`.
        """
        support = self.sightings.weights.sum(0).cpu().numpy()
        trust = (support / WELL_SEEN).clip(max=1) ** 2
        own = values.movedim(-1, 0).cpu().numpy()[self.nearest_seen]
        spread = own if default is None else (default + trust * (own.T - default)).T
        for _ in range(SPREADING_ROUNDS):
            spread = (trust * own.T + (1 - trust) * ring_means(self.samples.rings, spread).T).T
        return spread


class Unseen(Exception):
    """The photos show too little of the surface."""


def read_pictures(samples: Samples, shots: list[Shot], meter: Meter) -> tuple[list[Picture], Array]:
    """With each one's radiance at the ground's points."""
    ground = ground_points(samples)

    def read(pair: tuple[Shot, Framing]) -> tuple[Picture, tuple[Array, ...]]:
        picture = Picture.read(*pair, samples.spacing)
        return picture.cropped(pair[1]), picture.at(ground)

    pairs = list(zip(*framed_shots(spread_shots(shots, MAX_SHOTS), samples.points), strict=True))
    results = list(meter.track(in_threads(read, pairs, 4), len(pairs)))
    views = [observe_ground(samples, picture.shot, *values[:2]) for picture, values in results]
    return [picture for picture, _ in results], np.stack(views)
