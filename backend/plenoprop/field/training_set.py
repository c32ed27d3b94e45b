"""What a field learns from: the training photos on the device, their scene, and the draw of rays from them."""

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
        most_rays: int,
        meter: Meter,
        focus: Array | None,
    ) -> None:
        self.names = [photo.name for photo in photos]
        self.cameras = [solve.cameras[photo.name].resized(*fit_within(photo.size, longest)) for photo in photos]
        masked = all(photo.masked for photo in photos)
        backdrop = None if masked or kind not in ("auto", "bounded") else find_backdrop(photos)
        self.prop_only = masked or backdrop is not None
        kind = choose_kind(self.cameras, self.prop_only) if kind == "auto" else kind
        self.scene = scene = make_scene(
            kind, self.cameras, solve, layout.frame_for(self.prop_only) if focus is None else focus
        )

        def read(photo: Photo) -> Tensor:
            picture = decode(photo, longest)
            return packed(picture if backdrop is None or photo.masked else key_out(picture, backdrop))

        placed = [camera.moved(scene.field_from_solve) for camera in self.cameras]
        pictures = meter.track(in_threads(read, photos), len(photos))
        self.views = make_views(device, placed, pictures, torch.int32, scene.near)
        sparse_depths = list_sparse_depths(solve, self.names, self.cameras, scene.field_from_solve)
        self.sampler = make_sampler(device, self.cameras, sparse_depths, most_rays, backdrop)
