"""Photos in, a textured prop out. The jobs import their heavy stages only when they are called."""

from .pipeline.jobs import load_field, reconstruct, render_views, solve_poses, train_field
from .protocol.errors import Refusal
from .protocol.settings import RenderSettings, Settings

__all__ = [
    "Refusal",
    "RenderSettings",
    "Settings",
    "load_field",
    "reconstruct",
    "render_views",
    "solve_poses",
    "train_field",
]
