"""With the `bpy` module, which has no command line: install the add-on's zip and run its `plenoprop` command.

.venv-blender/bin/python scripts/in_blender.py ADDON.zip CAPTURE_OR_OUT... [options]
"""

import importlib
import os
import sys
from types import ModuleType
from typing import NoReturn

import bpy


def install(archive: str) -> ModuleType:
    bpy.ops.extensions.package_install_files(filepath=archive, repo="user_default", enable_on_install=True)
    return importlib.import_module("bl_ext.user_default.plenoprop")


def leave(status: int) -> NoReturn:
    """bpy 4.2 and 4.5 can crash or hang on a normal exit while an add-on is enabled."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    leave(install(sys.argv[1]).command.main(sys.argv[2:]))
