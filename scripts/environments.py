"""Sets up the checkout's two environments: .venv for the backend, and .venv-blender for Blender as a module.

This needs nothing installed. Run it by itself to set up .venv and the segmentation model.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BACKEND = ROOT / ".venv"
BLENDER = ROOT / ".venv-blender"
TORCH = "2.13.0"
BPY = {"4.2": "3.11", "4.5": "3.11", "5.2": "3.13"}  # each release of bpy suits one Python


def program(environment: Path, name: str) -> Path:
    return environment / "Scripts" / f"{name}.exe" if os.name == "nt" else environment / "bin" / name


def run(*command: str | Path, output: int | None = None, **variables: str) -> None:
    status = subprocess.run(command, cwd=ROOT, stdout=output, env=os.environ | variables).returncode
    if status:
        sys.exit(status)


def pip(environment: Path, *arguments: str) -> list[str | Path]:
    return [program(environment, "python"), "-m", "pip", "install", "--quiet", "--quiet", *arguments]


def uv(*arguments: str | Path) -> None:
    run(*pip(BACKEND, "uv"))
    run(program(BACKEND, "uv"), *arguments)


def has_usable_card() -> bool:
    """Asked before gigabytes are downloaded for it."""
    sys.path.insert(0, str(ROOT / "kernels"))
    from plenoprop_kernels.backends.cards import card_problem, has_driver

    if problem := card_problem():
        print(f"{problem} Setting up for the CPU.", flush=True)
    return has_driver() and not problem


def install_torch(card: bool) -> None:
    """PyPI's torch is a 3 GB CUDA build on Linux and a CPU build on Windows. uv knows where the other builds are."""
    if card:  # pip would take the CPU build, from before the driver was updated, for the same release
        run(program(BACKEND, "python"), "-m", "pip", "uninstall", "--quiet", "--yes", "torch")
    pypi_build_is_cuda = sys.platform == "linux"
    if sys.platform == "darwin" or card == pypi_build_is_cuda:
        run(*pip(BACKEND, f"torch=={TORCH}"))
    elif card or subprocess.run(pip(BACKEND, f"torch=={TORCH}+cpu"), capture_output=True).returncode:
        build = f"--torch-backend={'cu130' if card else 'cpu'}"
        uv("pip", "install", "--python", program(BACKEND, "python"), build, f"torch=={TORCH}")


def recipe_digest() -> str:
    """Of all that an environment depends on: the checkout's path, its pyproject.toml and this script."""
    recipe = bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes() + Path(__file__).read_bytes()
    return hashlib.sha256(recipe).hexdigest()


def is_stamped(stamp: Path, recipe: str) -> bool:
    return stamp.exists() and stamp.read_text() == recipe


def set_up_backend(*extras: str) -> None:
    if not (3, 11) <= sys.version_info < (3, 14):
        sys.exit(f"Plenoprop needs Python 3.11, 3.12 or 3.13, and this is {sys.version.split()[0]}.")
    card = has_usable_card()
    if card:
        extras += ("cuda",)
    wanted = ",".join(sorted(set(extras)))
    stamp = BACKEND / (f"installed-{wanted}-card" if card else f"installed-{wanted}")
    recipe = recipe_digest()
    if not is_stamped(stamp, recipe):
        print(f"Installing the backend into {BACKEND}", flush=True)
        venv.create(BACKEND, with_pip=True, symlinks=os.name != "nt")
        install_torch(card)
        run(*pip(BACKEND, "--editable", f".[{wanted}]" if wanted else "."))
        stamp.write_text(recipe)


def set_up_blender(series: str = "") -> tuple[Path, str]:
    """Returns the environment, and its version of Python. bpy pins an old NumPy, so it cannot share the backend's."""
    folder = BLENDER.with_name(BLENDER.name + series)
    running_python = f"{sys.version_info.major}.{sys.version_info.minor}"
    if not series:
        series = "5.2" if running_python == "3.13" else "4.5"
    python = BPY[series]
    stamp = folder / "installed"
    recipe = recipe_digest()
    if not is_stamped(stamp, recipe) or stamp.with_name("python").read_text() != python:
        print(f"Installing Blender's module into {folder}", flush=True)
        if python == running_python:
            venv.create(folder, with_pip=True, clear=True, symlinks=os.name != "nt")
        else:
            pyenv = sorted(Path.home().glob(f".pyenv/versions/{python}.*/bin/python"))  # uv does not look there
            uv("venv", "--clear", "--seed", "--python", pyenv[-1] if pyenv else python, folder)
        run(*pip(folder, f"bpy=={series}.*"))
        trial = subprocess.run([program(folder, "python"), "-c", "import bpy"], capture_output=True, text=True)
        if trial.returncode:
            sys.exit(
                f"{trial.stderr}\nBlender's module does not load. docs/install.md lists the libraries that it needs."
            )
        stamp.with_name("python").write_text(python)
        stamp.write_text(recipe)
    return folder, python


if __name__ == "__main__":
    set_up_backend()
    subprocess.run([program(BACKEND, "plenoprop"), "doctor", "--download"])  # a job can do without the model
    print(f"The backend is {program(BACKEND, 'plenoprop')}")
