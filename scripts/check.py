"""Set everything up and run the tests. Further arguments go to pytest."""

import argparse

from environments import BACKEND, program, run, set_up_backend, set_up_blender

LINTERS = (
    ["ruff", "check"],
    ["ruff", "format", "--check"],
    ["mypy"],
    ["lint-imports", "--no-cache"],
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--slow", action="store_true", help="run the slow tests instead: a real Blender, and long runs")
    parser.add_argument("--lint", action="store_true", help="run ruff, mypy and the import-layer check instead")
    arguments, pytest_arguments = parser.parse_known_args()
    set_up_backend("dev", "cuda")  # the CUDA kernels are compiled even where there is no card
    if arguments.lint:
        for tool, *options in LINTERS:
            run(program(BACKEND, tool), *options)
    else:
        set_up_blender()
        run(program(BACKEND, "pytest"), "-m", "slow" if arguments.slow else "not slow", *pytest_arguments)
