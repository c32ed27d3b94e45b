"""Build the Blender extension: one zip for each platform and each of Blender's Python versions, and an index."""

import argparse
import hashlib
import json
import re
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PLATFORMS = {
    "linux-x64": ["manylinux_2_28_x86_64", "manylinux2014_x86_64"],
    "windows-x64": ["win_amd64"],
    "macos-arm64": ["macosx_11_0_arm64"],
}
HERE = {"linux": "linux-x64", "win32": "windows-x64", "darwin": "macos-arm64"}[sys.platform]
# A zip that holds pyzmq for both Pythons validates, and is then refused by the newer.
# Linux distributions build older Blenders on newer Pythons, so only the older Python's zip has a last Blender.
NEWER_PYTHON = "5.1.0"
BLENDERS = {"3.11": {"blender_version_max": NEWER_PYTHON}, "3.13": {}}


def fetch_wheel(folder: Path, *arguments: str) -> Path:
    """The last of pip's arguments is the option that takes the folder."""
    command = [sys.executable, "-m", "pip", *arguments, str(folder), "--no-deps"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    (wheel,) = folder.glob("*.whl")
    return wheel


def project_table() -> dict[str, Any]:
    return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def pins() -> str:
    """The versions that this checkout was tested with, for the add-on to install.

    All but torch's are ceilings, since the newest wheel can need a newer system than the artist has.
    """
    names = [re.split(r"[^\w-]", requirement)[0] for requirement in project_table()["dependencies"]]
    operators = dict.fromkeys(names, "<=") | {"torch": "=="}
    return "".join(f"{name}{operators[name]}{metadata.version(name).partition('+')[0]}\n" for name in names)


def write_index(folder: Path, archives: dict[Path, str]) -> None:
    """A static repository, from each zip and its Python. Older Blenders choose by their own version alone."""
    entries = []
    for path, python in archives.items():
        with zipfile.ZipFile(path) as archive:
            entry = tomllib.loads(archive.read("blender_manifest.toml").decode())
        del entry["wheels"]
        entry |= {"python_versions": [python], "archive_url": f"./{path.name}", "archive_size": path.stat().st_size}
        entry |= {"archive_hash": f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"}
        if not BLENDERS[python]:
            entry["blender_version_min"] = NEWER_PYTHON
        entries.append(entry)
    (folder / "index.json").write_text(json.dumps({"version": "v1", "blocklist": [], "data": entries}, indent=1))


def write_zip(target: Path, manifest: dict[str, object], wheels: list[Path], uv: Path) -> None:
    source = ROOT / "blender_addon"
    manifest = manifest | {"wheels": [f"./wheels/{wheel.name}" for wheel in wheels]}
    template = (source / "blender_manifest.toml").read_text(encoding="utf-8")
    added = "".join(f"{key} = {json.dumps(value)}\n" for key, value in manifest.items())
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("blender_manifest.toml", added + template)
        archive.write(ROOT / "LICENSE", "LICENSE")
        for file in sorted(source.rglob("*.py")):
            archive.write(file, file.relative_to(source))
        archive.writestr("pins.txt", pins())
        with zipfile.ZipFile(uv) as packed:  # its program alone, which is no business of Blender's Python
            name = next(name for name in packed.namelist() if Path(name).name in ("uv", "uv.exe"))
            archive.writestr(f"bin/{Path(name).name}", packed.read(name), compresslevel=3)
        for wheel in wheels:
            archive.write(wheel, f"wheels/{wheel.name}")


def build(folder: Path, platforms: list[str], pythons: list[str]) -> list[Path]:
    version = project_table()["version"]
    folder.mkdir(parents=True, exist_ok=True)
    built = {}
    with tempfile.TemporaryDirectory() as scratch:
        plenoprop = fetch_wheel(Path(scratch, "plenoprop"), "wheel", str(ROOT), "--wheel-dir")
        for platform in platforms:
            wanted = ["--only-binary=:all:", *(f"--platform={tag}" for tag in PLATFORMS[platform])]
            uv = fetch_wheel(Path(scratch, platform), "download", "uv", *wanted, "--dest")
            for python in pythons:
                wheels = Path(scratch, platform + python)
                pyzmq = fetch_wheel(wheels, "download", "pyzmq==27.*", *wanted, f"--python-version={python}", "--dest")
                target = folder / f"plenoprop-{version}-python{python}-{platform}.zip"
                manifest = {"version": version, "platforms": [platform], **BLENDERS[python]}
                write_zip(target, manifest, [plenoprop, pyzmq], uv)
                built[target] = python
    write_index(folder, built)
    return list(built)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--out", metavar="FOLDER", type=Path, required=True)
    parser.add_argument("--platform", choices=PLATFORMS, nargs="+", default=list(PLATFORMS))
    parser.add_argument("--python", choices=BLENDERS, nargs="+", default=list(BLENDERS), help="that of your Blender")
    arguments = parser.parse_args()
    print(*build(arguments.out, arguments.platform, arguments.python), sep="\n")
