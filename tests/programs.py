"""The programs that tests run as a user would."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from scipy.spatial.transform import Rotation

from plenoprop.capture.read import read_capture
from plenoprop.geometry import fit_similarity

TINY = {"quality": "draft", "seconds": 2, "triangles": 1000}
ROOT = Path(__file__).resolve().parent.parent
PLENOPROP = str(Path(sys.executable).with_name("plenoprop"))
EXAMPLE = ROOT / "examples" / "toadstool"
ODD_VALUES = [None, True, -1, 0, 10**400, 1e308, float("nan"), "", "..", "\0", "\ud800", "é" * 5000]


def plenoprop(*arguments, status=0):
    done = subprocess.run([PLENOPROP, *map(str, arguments)], capture_output=True, text=True, timeout=900)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def options(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def cameras_in(out):
    return {Path(name).name: camera for name, camera in read_capture(out).solve.cameras.items()}


def degrees_off(out, true):
    """Each camera's rotation, once the two sets are aligned by a similarity."""
    found = cameras_in(out)
    positions = (np.array([cameras[name].position for name in found]) for cameras in (found, true))
    true_from_found = fit_similarity(*positions)
    turns = [found[name].moved(true_from_found).pose[:3, :3] @ true[name].pose[:3, :3].T for name in found]
    return np.degrees(Rotation.from_matrix(turns).magnitude())


def worst_degrees(out, true):
    """Of the viewing directions, likewise."""
    found = cameras_in(out)
    assert len(found) >= 0.95 * len(true)
    positions = (np.array([cameras[name].position for name in found]) for cameras in (found, true))
    true_from_found = fit_similarity(*positions)
    cosines = [found[name].moved(true_from_found).pose[:3, 2] @ true[name].pose[:3, 2] for name in found]
    return np.degrees(np.arccos(np.clip(cosines, None, 1))).max()


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


def gone(processes):
    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in [folder, *folder.rglob("*")]}


def leaks(folder, *secrets):
    """The files under a folder that hold any of these paths or names."""
    return [
        file.name
        for file in sorted(folder.rglob("*"))
        if file.is_file() and any(str(secret).encode() in file.read_bytes() for secret in secrets)
    ]


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def reused(report):
    return [stage for stage, facts in report["stages"].items() if facts["reused"]]


def mangled(value, random):
    """A copy with some part of it changed."""
    if isinstance(value, dict | list) and value and random.random() < 0.85:
        copy = value.copy()
        key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if random.random() < 0.15:
            del copy[key]
        else:
            copy[key] = mangled(copy[key], random)
        return copy
    return random.choice([*ODD_VALUES, [], [[]], {}, {"a": 1}])


def pretend_card(folder, name, driver, capability):
    """A PATH with an `nvidia-smi` that tells of this card. With no capability, it is too old to know the query."""
    answers = {
        "name,driver_version": f"echo '{name}, {driver}'",
        "compute_cap": f"echo {capability}" if capability else "exit 2",
    }
    cases = "".join(f"--query-gpu={query}) {answer};;\n" for query, answer in answers.items())
    (folder / "nvidia-smi").write_text(f'#!/bin/sh\ncase "$1" in\n{cases}esac\n')
    (folder / "nvidia-smi").chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"
