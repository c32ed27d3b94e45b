"""The benchmark's figures, as Markdown tables and a plot."""

from pathlib import Path
from typing import Any

from matplotlib import pyplot, ticker

from plenoprop.jobfolder.stages import STAGE_NAMES

from .relief import STONES

FIELDS = {
    "lego-half": ("lego, draft, in half the study's time", "30 dB"),
    "lego-white": ("the same, with alpha flattened to white", "no fog"),
    "lego-triple": ("lego, standard, in 3 times the study's time", "33 dB; 34.35 dB in 323 s is the goal"),
    "urn-standard": ("urn, standard, `--holdout 8 --memory 8`", "27 dB"),
    "fern-standard": ("fern, standard, `--holdout 8`", "25 dB"),
    "card-lego-fast": ("H100: lego in 3.2 s", "34.35 dB"),
    "card-lego-high": ("H100: lego, high, in 30 s", "35.7 dB"),
    "card-bonsai-fast": ("H100: bonsai in 5.4 s", "25.8 dB"),
    "card-bonsai-high": ("H100: bonsai, high, in 60 s", "28.5 dB"),
    "card-6-gb": ("H100: bonsai, standard, `--memory 6`", "runs"),
}
PROPS = {
    "urn-draft": "urn, draft",
    "urn-plain-draft": "urn_plain, draft",
    "turntable-draft": "urn_turntable, draft",
    "urn-standard": "urn, standard, `--holdout 8`",
    "urn-true-poses": "urn, standard, given the true poses",
    "urn-plain-standard": "urn_plain, standard",
    "card-urn-standard": "H100: urn, standard",
}
RENDERED = {
    "thin": "A chair with thin spindles",
    "plain": "A jug in one colour",
    "leafy": "A pot plant",
    "concave": "A deep mortar",
    "glossy": "A black, glossy car",
    "group": "A box, a bottle and a ball",
    "sun": "A lantern in hard, low sun",
    "few": "The lantern in shade, 30 photos",
    "many": "The same, 300 photos",
    "large": "The same, 30 photos of 12 MP",
    "sheet": "The same, 45 photos, on a marker sheet",
    "flipped": "The mortar, turned over after 36 of 72 photos",
}
DOORS = {"doors-cold": "1 MP, cold", "doors-warm": "1 MP, warm", "doors-large": "12 MP, warm"}
SCORES = (
    "posed_share",
    "median_degrees",
    "chamfer",
    "f_score",
    "tilt_degrees",
    "footprint",
    "base_error",
    "off_ground",
)
SVOX2 = (323, 34.35)  # lego on an H100: seconds, dB


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *(row + [""] * (len(header) - len(row)) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def timed(seconds: float, run: dict[str, Any]) -> str:
    return f"{seconds:.0f} s" + (f" ({seconds / run['study_seconds']:.2f}x)" if "study_seconds" in run else "")


def field_row(run: dict[str, Any] | None) -> list[str]:
    if not run:
        return ["unmeasured"]
    field = run["stages"]["field"]
    before = f"{field['loading_seconds']:.1f} + {field['compiling_seconds']:.1f} s"
    return [
        f"{run['psnr']:.2f} dB",
        timed(field["training_seconds"], run),
        before,
        f"{field['voxels'] / 1e6:.1f} M",
        f"{run['gigabytes']:.1f} GB",
    ]


def prop_row(run: dict[str, Any] | None, scores: tuple[str, ...] = SCORES) -> list[str]:
    if not run:
        return ["unmeasured"]
    stages = " + ".join(f"{facts['seconds']:.0f}" for facts in run["stages"].values())
    return [
        timed(run["wall_seconds"], run),
        stages,
        f"{run['gigabytes']:.1f} GB",
        *(f"{run['score'][name]:.3f}" for name in scores),
    ]


def rendered_table(results: dict[str, Any]) -> str:
    scores = ("posed_share", "max_degrees", "chamfer", "f_score")
    rows = [[f"{name}: {label}", *prop_row(results.get(name), scores)] for name, label in RENDERED.items()]
    header = ["Prop", "Whole job", "Stages, s", "Peak memory", "Posed", "Worst pose °", "Chamfer", "F-score"]
    return table(header, rows)


def relief_table(results: dict[str, Any]) -> str:
    def row(quality: str, run: dict[str, Any]) -> list[str]:
        score = run["relief"]
        relief = ", ".join(f"{share:.2f}" for share in list(score["relief"].values())[:3])
        return [
            quality,
            *prop_row(run, ()),
            relief,
            f"{score['colour']['4-8 px']:.2f}",
            f"{score['median_error_px']} px",
        ]

    header = ["Stone", "Whole job", "Stages, s", "Peak memory", "Relief", "Colour", "Median error"]
    return table(header, [row(quality, results[name]) for name, quality in STONES.items() if name in results])


def growth_table(results: dict[str, Any]) -> str:
    few, many, large = (results.get(name, {}).get("stages", {}) for name in ("few", "many", "large"))
    budgets, surfaces = (results.get("triangles", {}).get(name, [{}, {}]) for name in ("budgets", "surfaces"))
    pairs = {"10x the photos": (few, many), "12x the pixels": (few, large)}
    pairs |= {"10x the triangles asked for": budgets, "10x the triangles in the surface": surfaces}
    rows = [
        [
            label,
            *(
                f"{big[stage]['seconds'] / small[stage]['seconds']:.1f}x" if stage in big and small else ""
                for stage in STAGE_NAMES
            ),
        ]
        for label, (small, big) in pairs.items()
    ]
    return table(["Growth", *STAGE_NAMES], rows)


def doors_table(results: dict[str, Any]) -> str:
    """A cell has the seconds of each run that was made, and the most memory that any took."""
    runs = {label: results[name]["doors"] for name, label in DOORS.items() if name in results}
    if not runs:
        return ""
    first = next(iter(runs.values()))

    def cell(door: str, goal: str) -> str:
        timings = [run[door][goal] for run in runs.values() if goal in run[door]]
        seconds = " / ".join(f"{run['seconds']:.{1 if run['seconds'] < 10 else 0}f}" for run in timings)
        return f"{seconds} s; {max(run['gigabytes'] for run in timings):.1f} GB" if timings else "not offered"

    rows = [[f"`{goal}`", *(cell(door, goal) for door in first)] for goal in first["CLI"]]
    scores = (" / ".join(f"{run[door]['reconstruct']['chamfer']:.2f}" for run in runs.values()) for door in first)
    return table([" / ".join(runs), *first], [*rows, ["Chamfer", *scores]])


def mesh_table(results: dict[str, Any], kind: str) -> str:
    """A cell has each prop's figure."""
    if not (methods := results.get("meshes", {}).get(kind)):
        return ""

    def cell(figures: list[float]) -> str:
        return " / ".join(f"{figure:.{1 if isinstance(figure, float) and figure < 10 else 0}f}" for figure in figures)

    measures = list(next(iter(methods.values()))[0])
    rows = [
        [method, *(cell([prop[measure] for prop in props]) for measure in measures)]
        for method, props in methods.items()
    ]
    return table([kind, *(measure.capitalize() for measure in measures)], rows)


def tables(results: dict[str, Any]) -> str:
    study = results.get("study")
    fields = (
        [["the study: lego, its defaults", "", f"{study['psnr']:.2f} dB", f"{study['seconds']:.0f} s"]] if study else []
    )
    fields += [[*words, *field_row(results.get(name))] for name, words in FIELDS.items()]
    props = [[label, *prop_row(results.get(name))] for name, label in PROPS.items()]
    first = table(
        ["Work", "Target", "Held-out PSNR", "Training", "Loading + compiling", "Voxels", "Peak memory"], fields
    )
    header = [
        "Work",
        "Whole job",
        "Stages, s",
        "Peak memory",
        "Posed",
        "Pose error °",
        "Chamfer",
        "F-score",
        "Tilt °",
        "Footprint",
        "Base error",
        "Off ground",
    ]
    others = [list(row) for run in results.values() for row in run.get("rows", [])]
    later = [relief_table(results), rendered_table(results), growth_table(results), doors_table(results)]
    later += [mesh_table(results, kind) for kind in ("Decimator", "Unwrapper")]
    return "\n\n".join([first, table(header, props), *later, table(["Work", "Target", "Measured"], others)])


def plot(results: dict[str, Any], target: Path) -> None:
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(6.4, 3.6), layout="constrained")
    for names, label in (
        (("lego-half", "lego-triple"), "CPU"),
        (("card-lego-fast", "card-lego-high"), "CUDA"),
    ):
        if runs := [results[name] for name in names if name in results]:
            seconds = [run["stages"]["field"]["training_seconds"] for run in runs]
            axes.plot(seconds, [run["psnr"] for run in runs], "o-", label=f"Plenoprop, {label} (a run for each point)")
    if "study" in results:
        axes.plot(
            *zip(*results["study"]["curve"][1:], strict=True), "s--", color="grey", label="the study, CPU (one run)"
        )
    axes.plot(*SVOX2, "k*", markersize=11, label="svox2, H100")
    axes.set(xscale="log", xlabel="training, s", ylabel="held-out PSNR on lego, dB")
    axes.xaxis.set_major_formatter(ticker.ScalarFormatter())
    axes.grid(alpha=0.3, which="both")
    axes.legend(loc="lower right")
    figure.savefig(target, metadata={"Date": None})
