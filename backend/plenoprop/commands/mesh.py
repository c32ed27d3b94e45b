"""The `mesh` job: a surface from a field alone, coloured by it."""

from pathlib import Path

import numpy as np
import trimesh

from ..geometry import GLTF_FROM_WORLD, box_frame, transform
from ..mesh.decimation import decimate
from ..mesh.normals import vertex_normals
from ..pictures import as_bytes
from ..progress import Meter
from ..protocol.errors import Refusal
from ..protocol.events import Listener
from ..protocol.notation import read_region
from ..protocol.settings import MeshSettings
from ..srgb import to_linear
from ..surface.choice import Choice
from ..surface.extraction import Extraction
from ..surface.virtual_cameras import bounds_of, cameras_round
from .sources import open_source
from .targets import open_outputs

KINDS = (".ply", ".glb", ".obj", ".stl")


def mesh_field(path: Path, target: Path, settings: MeshSettings, listener: Listener) -> Path:
    """A job's field is meshed from the cameras that trained it, where it can be trusted; a checkpoint, all round."""
    if target.suffix.lower() not in KINDS:
        raise Refusal(f"{target} must end in one of {', '.join(KINDS)}.")
    source = open_source(path, settings.device, settings.scene_scale, listener)
    meter = Meter(listener, "mesh")
    outputs = open_outputs(source.inputs, listener)
    outputs.prepare(target)
    numbers = read_region(settings.region)
    field = source.field
    region = np.linalg.inv(source.world_from_solve) @ box_frame(numbers) if numbers else None
    if source.cameras:
        cameras = [camera for name, camera in source.cameras.items() if name not in source.held_out]
        choice = Choice(not field.grid.space.zoom, region)
    else:
        region = bounds_of(field) if region is None else region
        cameras = cameras_round(region)
        choice = Choice(True, region, keep_all=True)
    surface = Extraction(field, cameras, np.zeros((0, 3)), choice, meter.part(0, 0.9, "")).mesh()
    vertices = surface.vertices
    faces = surface.faces
    colours = surface.colours
    if 0 < settings.triangles < len(faces):
        vertices, faces = decimate(vertices, faces, settings.triangles)
        colours = field.colours_at(vertices, vertex_normals(vertices, faces))
    frame = GLTF_FROM_WORLD if target.suffix.lower() in (".glb", ".obj") else np.eye(4)
    if target.suffix.lower() == ".glb":  # its vertex colours are linear
        colours = as_bytes(to_linear(colours / 255))
    mesh = trimesh.Trimesh(
        transform(frame @ source.world_from_solve, vertices), faces, vertex_colors=colours, process=False
    )
    with outputs, outputs.writing(target) as file, file.open("wb") as stream:
        mesh.export(stream, target.suffix.lower()[1:])
    meter.advance(1)
    return target
