import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import build_addon
from environments import BLENDER, program, set_up_blender
from programs import PLENOPROP, ROOT
from window import SCREEN

SCRIPTS = Path(__file__).with_name("scripts")


class Blender:
    """The add-on's zip, installed in a profile of its own."""

    def __init__(self, folder, python):
        (self.zip,) = build_addon.build(folder, [build_addon.HERE], [python])
        self.variables = {"BLENDER_USER_RESOURCES": str(folder), "PLENOPROP_BACKEND": PLENOPROP}

    def call(self, *arguments, status=0, **variables):
        environment = os.environ | self.variables | variables
        done = subprocess.run(list(map(str, arguments)), env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stdout + done.stderr, done.stdout + done.stderr
        return done


class BpyModule(Blender):
    def __init__(self, folder, environment):
        super().__init__(folder, (environment / "python").read_text())
        self.python = program(environment, "python")

    def command(self, *arguments, **details):
        return self.call(self.python, ROOT / "scripts" / "in_blender.py", self.zip, *arguments, **details)

    def script(self, name, *arguments, **variables):
        """Runs one of the scripts beside this file, and returns what it found."""
        path = str(ROOT / "scripts")
        done = self.call(self.python, SCRIPTS / name, self.zip, *arguments, PYTHONPATH=path, **variables)
        found = next(line for line in done.stdout.splitlines() if line.startswith("FOUND "))
        return json.loads(found.removeprefix("FOUND "))


class BlenderProgram(Blender):
    def __init__(self, folder, path):
        self.path = path
        self.variables = {}
        code = "import sys; print('PYTHON', sys.version_info.minor)"
        output = self.call(path, "-b", "--factory-startup", "--python-expr", code).stdout
        minor = int(output.split("PYTHON ")[1].split()[0])
        super().__init__(folder, "3.13" if minor >= 13 else "3.11")
        self.call(path, "-b", "--command", "extension", "validate", self.zip)
        self.call(path, "-b", "--command", "extension", "install-file", "-r", "user_default", "--enable", self.zip)


@pytest.fixture(scope="session")
def module(tmp_path_factory):
    if not (BLENDER / "python").exists():
        pytest.skip("bpy is not set up; scripts/check.py does that")
    return BpyModule(tmp_path_factory.mktemp("module"), BLENDER)


@pytest.fixture(scope="session")
def blender(tmp_path_factory):
    path = os.environ.get("PLENOPROP_BLENDER") or shutil.which("blender")
    if not path:
        pytest.skip("no Blender: put one on the PATH, or name it in PLENOPROP_BLENDER")
    return BlenderProgram(tmp_path_factory.mktemp("blender"), path)


@pytest.fixture
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{SCREEN[0]}x{SCREEN[1]}x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


@pytest.fixture(params=["4.2", "5.2"])
def other_module(request, tmp_path_factory):
    """The other releases of `bpy`, each installed when it is first wanted."""
    return BpyModule(tmp_path_factory.mktemp("module"), set_up_blender(request.param)[0])
