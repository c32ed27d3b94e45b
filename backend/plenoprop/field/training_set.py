"""The training set: its photos on the device, their scene, and the ray sampler."""

import torch
from torch import Tensor

from plenoprop_kernels.device import Device

from ..capture.model import Solve
from ..capture.photos import Photo, decode, in_threads
from ..geometry import Array, fit_within
from ..layout.scene_layout import SceneLayout
from ..progress import Meter
from ..views import make_views, packed
from .backdrop import find_backdrop, key_out
from .ray_sampler import list_sparse_depths, make_sampler
from .scene import choose_kind, make_scene


class TrainingSet:
    def __init__(
        self,
        device: Device,
        photos: list[Photo],
        solve: Solve,
        layout: SceneLayout,
        kind: str,
        longest: int,
        max_rays: int,
        meter: Meter,
        focus: Array | None,
    ) -> None:
        self.names = [photo.name for photo in photos]
        self.cameras = [solve.cameras[photo.name].resized(*fit_within(photo.size, longest)) for photo in photos]
        masked = all(photo.masked for photo in photos)
        backdrop = find_backdrop(photos) if not masked and kind in ("auto", "bounded") else None
        self.prop_only = masked or backdrop is not None
        if kind == "auto":
            kind = choose_kind(self.cameras, self.prop_only)
        frame = layout.frame_for(self.prop_only) if focus is None else focus
        self.scene = make_scene(kind, self.cameras, solve, frame)

        def read(photo: Photo) -> Tensor:
            picture = decode(photo, longest)
            if backdrop is not None and not photo.masked:
                picture = key_out(picture, backdrop)
            return packed(picture)

        field_cameras = [camera.moved(self.scene.field_from_solve) for camera in self.cameras]
        pictures = meter.track(in_threads(read, photos), len(photos))
        self.views = make_views(device, field_cameras, pictures, torch.int32, self.scene.near)
        sparse_depths = list_sparse_depths(solve, self.names, self.cameras, self.scene.field_from_solve)
        self.sampler = make_sampler(device, self.cameras, sparse_depths, max_rays, backdrop)
