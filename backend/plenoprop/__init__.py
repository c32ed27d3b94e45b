"""Photos in, a textured prop out. The jobs import their heavy stages only when they are called."""

from .api import (
    cut_out,
    evaluate,
    load_field,
    make_cutouts,
    mesh_field,
    reconstruct,
    render_views,
    solve_poses,
    train_field,
    write_markers,
)
from .protocol.errors import Refusal
from .protocol.settings import CutoutSettings, EvaluateSettings, MeshSettings, RenderSettings, Settings

__all__ = [
    "CutoutSettings",
    "EvaluateSettings",
    "MeshSettings",
    "Refusal",
    "RenderSettings",
    "Settings",
    "cut_out",
    "evaluate",
    "load_field",
    "make_cutouts",
    "mesh_field",
    "reconstruct",
    "render_views",
    "solve_poses",
    "train_field",
    "write_markers",
]
