"""Build the Blender extension: one zip for each platform and each of Blender's Python versions."""

import argparse
import json
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PLATFORMS = {"linux-x64": "manylinux_2_28_x86_64", "windows-x64": "win_amd64", "macos-arm64": "macosx_11_0_arm64"}
HERE = {"linux": "linux-x64", "win32": "windows-x64", "darwin": "macos-arm64"}[sys.platform]
# A zip that holds pyzmq for both Pythons validates, and is then refused by the newer.
# Linux distributions build older Blenders on newer Pythons, so only the older Python's zip has a last Blender.
BLENDERS = {"3.11": {"blender_version_max": "5.1.0"}, "3.13": {}}


def fetch_wheel(folder: Path, *arguments: str) -> Path:
    done = subprocess.run(
        [sys.executable, "-m", "pip", *arguments, str(folder), "--no-deps"], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    (wheel,) = folder.glob("*.whl")
    return wheel


def write_zip(target: Path, manifest: dict[str, object], wheels: list[Path]) -> None:
    source = ROOT / "blender_addon"
    manifest = manifest | {"wheels": [f"./wheels/{wheel.name}" for wheel in wheels]}
    added = "".join(f"{key} = {json.dumps(value)}\n" for key, value in manifest.items())
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "blender_manifest.toml", added + (source / "blender_manifest.toml").read_text(encoding="utf-8")
        )
        archive.write(ROOT / "LICENSE", "LICENSE")
        for file in sorted(source.rglob("*.py")):
            archive.write(file, file.relative_to(source))
        for wheel in wheels:
            archive.write(wheel, f"wheels/{wheel.name}")


def build(folder: Path, platforms: list[str], pythons: list[str]) -> list[Path]:
    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    folder.mkdir(parents=True, exist_ok=True)
    built = []
    with tempfile.TemporaryDirectory() as scratch:
        own = fetch_wheel(Path(scratch, "own"), "wheel", str(ROOT), "--wheel-dir")
        for platform in platforms:
            for python in pythons:
                wanted = ["--only-binary=:all:", f"--platform={PLATFORMS[platform]}", f"--python-version={python}"]
                pyzmq = fetch_wheel(Path(scratch, platform + python), "download", "pyzmq==27.*", *wanted, "--dest")
                built.append(folder / f"plenoprop-{version}-python{python}-{platform}.zip")
                write_zip(built[-1], {"version": version, "platforms": [platform], **BLENDERS[python]}, [own, pyzmq])
    return built


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--out", metavar="FOLDER", type=Path, required=True)
    parser.add_argument("--platform", choices=PLATFORMS, nargs="+", default=list(PLATFORMS))
    parser.add_argument("--python", choices=BLENDERS, nargs="+", default=list(BLENDERS), help="that of your Blender")
    arguments = parser.parse_args()
    print(*build(arguments.out, arguments.platform, arguments.python), sep="\n")
