"""Measures Plenoprop beside the study trainer in one run, prints the tables of docs/benchmarks.md, and draws its plot.

    .venv/bin/python scripts/benchmark.py ../shared [--only NAME...]

SHARED holds captures/, study/ and tools/. Figures gather in results.json in the output folder.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import doors, finishing, growth, materials, meshes, posing, props, relief, studio, tools
from benchmarks.bench import Bench, Figures
from benchmarks.tables import plot, tables
from plenoprop_kernels.backends.choosing import open_device


def list_runs(bench: Bench) -> dict[str, Callable[[str], Figures]]:
    lego = bench.captures / "lego"
    bonsai = bench.captures / "bonsai"
    urn = bench.captures / "urn"
    plain = bench.captures / "urn_plain"
    turntable = bench.captures / "urn_turntable"
    eighth = "--holdout=8"
    if bench.device == "cuda":
        return {
            "card-urn-standard": lambda name: bench.prop(name, urn),
            "stone-standard": partial(relief.stone, bench),
            "card-lego-fast": lambda name: bench.field(name, lego, "--seconds=3.2"),
            "card-lego-high": lambda name: bench.field(name, lego, "--quality=high", "--seconds=30"),
            "card-bonsai-fast": lambda name: bench.field(
                name, bonsai, eighth, "--quality=draft", "--seconds=5.4", views=20
            ),
            "card-bonsai-high": lambda name: bench.field(
                name, bonsai, eighth, "--quality=high", "--seconds=60", views=20
            ),
            "card-6-gb": lambda name: bench.field(name, bonsai, eighth, "--memory=6", views=20),
        }
    return {
        "study": lambda name: bench.study,
        "lego-half": lambda name: bench.lego(name, "draft", 0.5),
        "lego-white": bench.white_lego,
        "lego-triple": lambda name: bench.lego(name, "standard", 3),
        "urn-draft": lambda name: bench.prop(name, urn, "--quality=draft"),
        "urn-plain-draft": lambda name: bench.prop(name, plain, "--quality=draft"),
        "urn-standard": lambda name: bench.prop(name, urn, eighth, "--memory=8"),
        "urn-plain-standard": lambda name: bench.prop(name, plain, "--memory=8"),
        "urn-true-poses": lambda name: bench.prop(name, urn, "--memory=8", part="truth"),
        "turntable-draft": lambda name: bench.prop(name, turntable, "--quality=draft"),
        **{scene: partial(props.real, bench) for scene in props.REAL},
        **dict.fromkeys(relief.STONES, partial(relief.stone, bench)),
        **dict.fromkeys(materials.QUALITIES, partial(materials.painted_urn, bench)),
        "urn-asset": partial(props.asset, bench),
        "asset-speed": partial(props.asset_speed, bench),
        "meshes": partial(meshes.compare, bench),
        "fox-poses": partial(posing.fox, bench),
        **dict.fromkeys(posing.HARD_CAPTURES, partial(posing.real, bench)),
        **dict.fromkeys(posing.AWKWARD_LENSES, partial(posing.awkward, bench)),
        **dict.fromkeys(studio.SCENES, partial(growth.rendered, bench)),
        "sheet-size": partial(finishing.sheet, bench),
        "urn-quads": partial(finishing.quads, bench),
        "finishing": partial(finishing.in_addon, bench),
        "triangles": partial(growth.triangles, bench),
        "many-large": partial(posing.many_large_photos, bench),
        "doors-cold": partial(doors.commands, bench, "few", True),
        "doors-warm": partial(doors.commands, bench, "few", False),
        "doors-large": partial(doors.commands, bench, "large", False),
        "small-commands": partial(doors.small_commands, bench),
        "cutout": partial(tools.cutout, bench),
        "server": partial(tools.server, bench),
        "blender": partial(tools.blender, bench),
        "fern-standard": lambda name: bench.field(name, bench.captures / "fern", eighth),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shared", metavar="SHARED", type=Path)
    parser.add_argument("-o", "--out", type=Path, default=Path("out/benchmark"))
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument(
        "--only", nargs="*", metavar="NAME", help="measure these runs alone; none prints the last tables"
    )
    arguments = parser.parse_args()
    bench = Bench(arguments.shared.resolve(), arguments.out.resolve(), arguments.device)
    file = arguments.out / "results.json"
    runs = list_runs(bench)
    chosen = list(runs) if arguments.only is None else arguments.only
    if unknown := set(chosen) - set(runs):
        parser.error(f"there is no run called {min(unknown)}; choose from {', '.join(runs)}")
    results = json.loads(file.read_text()) if file.exists() else {}
    if chosen:
        bench.warm_up()
        print(f"On {open_device(arguments.device).description}")
    for name in chosen:
        results[name] = runs[name](name)
        if "study" in results:
            results[name] = results[name] | {"study_seconds": results["study"]["seconds"]}
        file.write_text(json.dumps(results, indent=1))
    print(tables(results))
    props.write_contact_sheet(bench)
    plot(results, arguments.out / "lego.svg")


if __name__ == "__main__":
    main()
