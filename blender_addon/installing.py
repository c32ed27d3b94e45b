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
SUFFIX = ".exe" if sys.platform == "win32" else ""
PROGRAMS_FOLDER = "Scripts" if sys.platform == "win32" else "bin"
DOWNLOAD_GB = {"cpu": 0.6, "cuda": 3.6}  # about
GB_PER_UNIT = {"KiB": 1e-6, "MiB": 1e-3, "GiB": 1.0}


def user_folder() -> Path:
    return Path(bpy.utils.extension_path_user(__package__, create=True))


def bundled_wheel() -> Path:
    return next((HERE / "wheels").glob("plenoprop-*.whl"))


@cache
def environment() -> Path:
    """Named after the wheel, so that an upgrade cannot leave the two ends apart, and after its Python."""
    key = hashlib.sha256(bundled_wheel().read_bytes() + sys.executable.encode()).hexdigest()
    return user_folder() / f"backend-{key[:10]}"


def installed_program() -> str | None:
    if not (environment() / "ready").exists():
        return None
    return str(environment() / PROGRAMS_FOLDER / f"plenoprop{SUFFIX}")


@cache
def cached_card_problem() -> str | None:
    """Asked before anything is downloaded."""
    return card_problem()


def torch_build() -> str:
    return "cuda" if has_driver() and not cached_card_problem() else "cpu"


def torch_choices() -> list[list[str]]:
    """The ways to the right build, to try in turn. PyPI's has CUDA on Linux, and none elsewhere."""
    pinned = next(pin for pin in (HERE / "pins.txt").read_text().split() if pin.startswith("torch=="))
    if torch_build() == "cuda":
        return [["--torch-backend=cu130"]]  # the CUDA that the kernels' toolkit is pinned to
    return [[f"{pinned}+cpu"], ["--torch-backend=cpu"]] if sys.platform == "linux" else [[]]


class Installer:
    """Also runs `plenoprop doctor`, by itself or as an installation's last step."""

    def __init__(self) -> None:
        self.steps: Iterator[None] | None = None
        self.process: subprocess.Popen[bytes] | None = None
        self.activity = ""
        self.fraction = 0.0
        self.findings: list[str] = []
        self.problems: list[str] = []
        self.timer = self.pump  # Blender knows a timer by this very object

    def read_log(self) -> str:
        return (user_folder() / "setup.log").read_text("utf-8", "replace")

    def run(self, activity: str, *command: str | Path) -> Iterator[None]:
        """Yields until the program ends, and reads the downloads' progress from uv's log."""
        self.process = start_program(list(map(str, command)), user_folder() / "setup.log", NO_COLOR="1")
        self.activity = activity
        while self.process.poll() is None:
            started = re.findall(r"Downloading (\S+) \(([\d.]+)(\w+)\)", self.read_log())
            sizes = {name: float(size) * GB_PER_UNIT[unit] for name, size, unit in started}
            downloaded = sum(sizes.get(name, 0) for name in re.findall(r"Downloaded (\S+)", self.read_log()))
            if sizes:
                self.fraction = min(downloaded / DOWNLOAD_GB[torch_build()], 0.9)
            yield

    def failed(self) -> bool:
        return bool(self.process and self.process.returncode)

    def install_steps(self) -> Iterator[None]:
        uv = Path(shutil.copyfile(HERE / "bin" / f"uv{SUFFIX}", user_folder() / f"uv{SUFFIX}"))
        target = environment()
        uv.chmod(0o755)
        (target / "ready").unlink(missing_ok=True)
        yield from self.run(
            "Making an environment", uv, "venv", "--clear", "--no-project", "--python", sys.executable, target
        )
        extra = "[cuda]" if torch_build() == "cuda" else ""
        requirement = f"plenoprop{extra} @ {bundled_wheel().as_uri()}"
        pins = (HERE / "pins.txt").as_uri()
        pip_install = ("pip", "install", "--python", target, "--only-binary=:all:", "--constraints", pins)
        if not self.failed():
            for choice in torch_choices():
                yield from self.run("Downloading", uv, *pip_install, requirement, *choice)
                if not self.failed():
                    break
        if self.failed():
            cause = " ".join(self.read_log().split())[-300:]
            raise Refusal(f"The backend could not be set up. Check the connection and the disk, and try again. {cause}")
        (target / "ready").touch()
        for old in set(user_folder().glob("backend-*")) - {target}:
            shutil.rmtree(old, ignore_errors=True)
        yield from self.doctor_steps(str(installed_program()), download=True)

    def doctor_steps(self, program: str, download: bool = False) -> Iterator[None]:
        if download:
            for _ in self.run("Downloading the segmentation model", program, "doctor", "--json", "--download"):
                self.fraction = max(map(int, re.findall(r"(\d+)%", self.read_log())), default=0) / 100
                yield
        else:
            yield from self.run("Checking the device", program, "doctor", "--json")
        try:
            report = json.loads(self.read_log().splitlines()[-1])
            findings = [report["version"], f"Runs on {report['device']}", f"Model: {report['model']}"]
            self.problems = report["problems"]
            self.findings = findings
        except (ValueError, IndexError, KeyError, TypeError) as error:
            raise Refusal(f"{program} is not a backend of this version. Set one up, or name another.") from error

    def start(self, steps: Iterator[None]) -> None:
        self.stop()
        self.steps = steps
        self.fraction = 0.0
        self.findings = []
        self.problems = []
        if not bpy.app.background:
            bpy.app.timers.register(self.timer, persistent=True)

    def pump(self) -> float | None:
        """Returns the seconds until the next call, or None at the end, as a Blender timer does."""
        try:
            next(self.steps or iter(()))
        except StopIteration:
            self.steps = None
        except (Refusal, OSError) as error:
            self.steps = None
            self.problems = [str(error)]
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
