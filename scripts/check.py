"""Set everything up and run the tests. Further arguments go to pytest."""

import argparse
import os
from typing import Any

from environments import BACKEND, program, run, set_up_backend, set_up_blender

LINTERS = (
    ["ruff", "check"],
    ["ruff", "format", "--check"],
    ["mypy"],
    ["lint-imports", "--no-cache"],
)
TIERS = (
    ("--slow", "slow and not long", "a real Blender, upgrades, and a job at the default quality"),
    ("--long", "long", "the tests that CI has no time for"),
)
WORKERS = 2  # much of a job runs on one thread, so two at a time end sooner

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.set_defaults(tests="not slow and not long")
    for option, marks, what in TIERS:
        parser.add_argument(option, dest="tests", action="store_const", const=marks, help=f"run these instead: {what}")
    parser.add_argument("--lint", action="store_true", help="run ruff, mypy and the import-layer check instead")
    arguments, pytest_arguments = parser.parse_known_args()
    set_up_backend("dev", "cuda")  # the CUDA kernels are compiled even where there is no card
    if arguments.lint:
        for tool, *options in LINTERS:
            run(program(BACKEND, tool), *options)
    else:
        set_up_blender()
        threads = str(max(1, (os.cpu_count() or 1) // WORKERS))  # idle threads spin, so a core must not be shared
        limits: dict[str, Any] = dict.fromkeys(
            ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads
        )
        selection = "-m", arguments.tests, f"--numprocesses={WORKERS}", "--dist=loadgroup"
        run(program(BACKEND, "pytest"), *selection, *pytest_arguments, **limits)
