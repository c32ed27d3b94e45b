"""Sets up the backend in an environment of its own, by the bundled uv. It is pumped, like a job, and never blocks."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import bpy

from plenoprop.protocol.errors import Refusal
from plenoprop.protocol.session import start_program
from plenoprop_kernels.backends.cards import card_problem, has_driver

HERE = Path(__file__).parent
SUFFIX, PROGRAMS = (".exe", "Scripts") if sys.platform == "win32" else ("", "bin")
GIGABYTES = {"cpu": 0.6, "cuda": 3.6}  # to download, about
UNITS = {"KiB": 1e-6, "MiB": 1e-3, "GiB": 1.0}


def home() -> Path:
    return Path(bpy.utils.extension_path_user(__package__, create=True))


def own_wheel() -> Path:
    return next((HERE / "wheels").glob("plenoprop-*.whl"))


@cache
def environment() -> Path:
    """Named after the wheel, so that an upgrade cannot leave the two ends apart, and after its Python."""
    key = hashlib.sha256(own_wheel().read_bytes() + sys.executable.encode()).hexdigest()
    return home() / f"backend-{key[:10]}"


def installed_program() -> str | None:
    return str(environment() / PROGRAMS / f"plenoprop{SUFFIX}") if (environment() / "ready").exists() else None


@cache
def unusable_card() -> str | None:
    """Asked before anything is downloaded."""
    return card_problem()


def build() -> str:
    return "cuda" if has_driver() and not unusable_card() else "cpu"


def torch_choices() -> list[list[str]]:
    """The ways to the right build, to try in turn. PyPI's has CUDA on Linux, and none elsewhere."""
    pinned = next(pin for pin in (HERE / "pins.txt").read_text().split() if pin.startswith("torch=="))
    if build() == "cuda":
        return [["--torch-backend=cu130"]]  # the CUDA that the kernels' toolkit is pinned to
    return [[f"{pinned}+cpu"], ["--torch-backend=cpu"]] if sys.platform == "linux" else [[]]


class Installer:
    """Also runs `plenoprop doctor`, by itself or as an installation's last step."""

    def __init__(self) -> None:
        self.steps: Iterator[None] | None = None
        self.process: subprocess.Popen[bytes] | None = None
        self.doing, self.fraction, self.lines, self.problems = "", 0.0, list[str](), list[str]()
        self.timer = self.pump  # Blender knows a timer by this very object

    def said(self) -> str:
        return (home() / "setup.log").read_text("utf-8", "replace")

    def run(self, doing: str, *words: str | Path) -> Iterator[None]:
        self.doing, self.process = doing, start_program(list(map(str, words)), home() / "setup.log", NO_COLOR="1")
        while self.process.poll() is None:
            sizes = {
                name: float(size) * UNITS[unit]
                for name, size, unit in re.findall(r"Downloading (\S+) \(([\d.]+)(\w+)\)", self.said())
            }
            done = sum(sizes.get(name, 0) for name in re.findall(r"Downloaded (\S+)", self.said()))
            self.fraction = min(done / GIGABYTES[build()], 0.9) if sizes else self.fraction
            yield

    def failed(self) -> bool:
        return bool(self.process and self.process.returncode)

    def installing(self) -> Iterator[None]:
        uv, target = Path(shutil.copyfile(HERE / "bin" / f"uv{SUFFIX}", home() / f"uv{SUFFIX}")), environment()
        uv.chmod(0o755)
        (target / "ready").unlink(missing_ok=True)
        yield from self.run(
            "Making an environment", uv, "venv", "--clear", "--no-project", "--python", sys.executable, target
        )
        wanted = f"plenoprop{'[cuda]' * (build() == 'cuda')} @ {own_wheel().as_uri()}"
        common = (
            "pip",
            "install",
            "--python",
            target,
            "--only-binary=:all:",
            "--constraints",
            (HERE / "pins.txt").as_uri(),
        )
        for choice in [] if self.failed() else torch_choices():
            yield from self.run("Downloading", uv, *common, wanted, *choice)
            if not self.failed():
                break
        if self.failed():
            cause = " ".join(self.said().split())[-300:]
            raise Refusal(f"The backend could not be set up. Check the connection and the disk, and try again. {cause}")
        (target / "ready").touch()
        for old in set(home().glob("backend-*")) - {target}:
            shutil.rmtree(old, ignore_errors=True)
        self.fraction = 0.95
        yield from self.examining(str(installed_program()))

    def examining(self, program: str) -> Iterator[None]:
        yield from self.run("Checking the device", program, "doctor", "--json")
        try:
            findings = json.loads(self.said().splitlines()[-1])
            self.lines, self.problems = [findings["version"], f"Runs on {findings['device']}"], findings["problems"]
        except (ValueError, IndexError, KeyError, TypeError) as error:
            raise Refusal(f"{program} is not a backend of this version. Set one up, or name another.") from error

    def start(self, steps: Iterator[None]) -> None:
        self.stop()
        self.steps, self.fraction, self.lines, self.problems = steps, 0.0, [], []
        if not bpy.app.background:
            bpy.app.timers.register(self.timer, persistent=True)

    def pump(self) -> float | None:
        try:
            next(self.steps or iter(()))
        except StopIteration:
            self.steps = None
        except (Refusal, OSError) as error:
            self.steps, self.problems = None, [str(error)]
        for window in bpy.context.window_manager.windows:
            for area in window.screen.areas:
                area.tag_redraw()
        return 0.3 if self.steps else None

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        self.steps = self.process = None


installer = Installer()
