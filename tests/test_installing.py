"""No platform needs a compiler."""

import os
import subprocess
import sys

import pytest

import build_addon
from programs import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.11", "3.13"])
@pytest.mark.parametrize("platform", ["x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-manylinux_2_28"])
def test_all_that_the_add_on_installs_is_a_wheel(platform, python, tmp_path):
    pins = tmp_path / "pins.txt"
    pins.write_text(build_addon.pins())
    command = [sys.executable, "-m", "uv", "pip", "compile", ROOT / "pyproject.toml"]
    options = [
        "--extra=cuda",
        "--extra=cluster",
        f"--constraint={pins}",
        f"--python-platform={platform}",
        f"--python-version={python}",
        "--only-binary=:all:",
        "--no-python-downloads",
    ]
    variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    done = subprocess.run([*command, *options], capture_output=True, text=True, env=variables)
    assert done.returncode == 0, done.stderr
    assert "pycolmap==" in done.stdout
    if "darwin" not in platform:
        assert "nvidia-nvvm==13.0." in done.stdout  # the release that PyTorch's nvJitLink reads
