"""Imports a job, and finds points in each camera's picture: by Blender's matrices, and in a real render."""

import json
import sys
from pathlib import Path

import bpy
import numpy as np
from bpy_extras.object_utils import world_to_camera_view
from mathutils import Vector

from in_blender import install, leave

bpy.data.batch_remove(bpy.data.objects)
install(sys.argv[1])
bpy.ops.plenoprop.import_job(directory=sys.argv[2])
scene = bpy.context.scene
point = Vector(json.loads(sys.argv[3]))
found = {}
scene.render.engine = "CYCLES"
scene.cycles.samples = 32
scene.cycles.use_denoising = False
scene.render.film_transparent = True
scene.view_settings.view_transform = "Standard"
scene.render.filepath = str(Path(sys.argv[2], "render.png"))
for camera in [obj for obj in bpy.data.objects if obj.type == "CAMERA"]:
    bpy.context.view_layer.objects.active = camera
    bpy.ops.plenoprop.look_through()
    bpy.ops.render.render(write_still=True)
    image = bpy.data.images.load(scene.render.filepath)
    width, height = image.size
    pixels = np.array(image.pixels).reshape(height, width, 4)[::-1]
    weights = pixels[..., 3] / pixels[..., 3].sum()
    x, y, _ = world_to_camera_view(scene, camera, point)
    found[camera.name] = {
        "size": [width, height],
        "projected": [x * width, (1 - y) * height],
        "rendered": [weights.sum(0) @ (np.arange(width) + 0.5), weights.sum(1) @ (np.arange(height) + 0.5)],
        "colour": (pixels[..., :3] * weights[..., None]).sum((0, 1)).tolist(),
    }
print("FOUND", json.dumps(found))
leave(0)
