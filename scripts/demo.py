"""Set everything up, and turn the bundled example into a prop through the add-on and the server."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from build_addon import HERE
from environments import BACKEND, BLENDER, ROOT, program, run, set_up_backend, set_up_blender

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--out", type=Path, default=ROOT / "out" / "demo")
    out = parser.parse_args().out.resolve()
    set_up_backend()
    _, python = set_up_blender()
    blender = program(BLENDER, "python")
    with tempfile.TemporaryDirectory() as profile:  # the user's own Blender settings are left alone
        run(program(BACKEND, "python"), "scripts/build_addon.py", "-o", profile, "--platform", HERE, "--python", python)
        archive = next(Path(profile).glob("*.zip"))
        options = [ROOT / "examples" / "toadstool", "--quality", "draft", "-o", out / "job"]
        options += ["--save", out / "toadstool.blend", "--export", out / "toadstool.glb"]
        variables = {"BLENDER_USER_RESOURCES": profile, "PLENOPROP_BACKEND": str(program(BACKEND, "plenoprop"))}
        run(blender, "-u", "scripts/in_blender.py", archive, *map(str, options), output=None, **variables)
    run(blender, "scripts/picture.py", out / "toadstool.glb", out / "toadstool.png", output=subprocess.DEVNULL)
    print(f"\nLook at toadstool.png, toadstool.blend and toadstool.glb in {out}")
