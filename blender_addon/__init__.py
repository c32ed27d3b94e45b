"""Plenoprop's Blender extension. Of the `plenoprop` package it uses the protocol alone."""

import atexit
from typing import Any

import bpy

from . import command, operators, panels, preferences, properties
from .running import job

CLASSES = (
    preferences.Preferences,
    properties.JobSettings,
    operators.Reconstruct,
    operators.Cancel,
    operators.ImportJob,
    operators.LookThrough,
    panels.MainPanel,
    panels.SettingsPanel,
)
commands: list[Any] = []


@bpy.app.handlers.persistent
def forget_job(*details: Any) -> None:
    job.forget()


def register() -> None:
    for kind in CLASSES:
        bpy.utils.register_class(kind)
    bpy.types.Scene.plenoprop = bpy.props.PointerProperty(type=properties.JobSettings)
    bpy.app.handlers.load_pre.append(forget_job)
    commands.append(bpy.utils.register_cli_command("plenoprop", command.main))
    atexit.register(job.close)


def unregister() -> None:
    job.forget()
    atexit.unregister(job.close)
    bpy.utils.unregister_cli_command(commands.pop())
    bpy.app.handlers.load_pre.remove(forget_job)
    del bpy.types.Scene.plenoprop
    for kind in reversed(CLASSES):
        bpy.utils.unregister_class(kind)
