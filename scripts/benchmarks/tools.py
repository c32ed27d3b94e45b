"""Cut-outs, the server under load, and the add-on."""

import json
import shutil
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import psutil
import trimesh
from PIL import Image

import plenoprop
from environments import BLENDER, ROOT, program
from plenoprop import CutoutSettings, Settings
from plenoprop.cutout.sheets import Sheet
from plenoprop.export.clouds import write_cloud
from plenoprop.geometry import Array
from plenoprop.protocol import messages
from plenoprop.protocol.client import Client, read_ticket
from plenoprop.protocol.events import Progress

from .bench import PLENOPROP, Bench, Figures, found_in, measured
from .props import heavy_surface

WIDTH, HEIGHT, PEOPLE = 1280, 720, 20
CLIENTS, JOBS = 20, 200


def crowd() -> tuple[Array, Array]:
    """Labels and a vertex map of people, with heads and limbs, 4 to 9 m away. Each label spills by a pixel."""
    random, labels, depths = (
        np.random.default_rng(0),
        np.zeros((HEIGHT, WIDTH), np.uint8),
        np.full((HEIGHT, WIDTH), 14, np.float32),
    )
    for label, depth in enumerate(np.linspace(9, 4, PEOPLE), 1):
        body, metre, middle = np.zeros_like(labels), 900 / depth, np.array([60 + label * 7 % PEOPLE * 61, 330])
        limbs: list[tuple[float, ...]] = [(0, -0.55, 0, -0.05, 0.38), (0, -0.82, 0, -0.8, 0.22)]
        for side in (-1, 1):
            limbs += [
                (0.09 * side, 0, side * random.uniform(0.1, 0.3), 0.8, 0.16),
                (0.2 * side, -0.6, side * random.uniform(0.25, 0.45), 0, 0.1),
            ]
        for *ends, thickness in limbs:
            first, last = (np.reshape(ends, (2, 2)) * metre + middle).astype(int).tolist()
            cv2.line(body, first, last, (1,), int(thickness * metre))
        labels[cv2.dilate(body, np.ones((2, 2))) > 0], depths[body > 0] = label, depth
    y, x = np.indices(labels.shape)
    return labels, (np.dstack([(x - 640) / 900, (y - 360) / 900, np.ones(x.shape)]) * depths[..., None]).astype(
        np.float32
    )


def drawn(sheet: Sheet) -> Array:
    picture = np.zeros((4 * HEIGHT, 4 * WIDTH), np.uint8)
    for corners in (sheet.uvs * [4 * WIDTH, -4 * HEIGHT] + [-0.5, 4 * HEIGHT - 0.5])[sheet.faces]:
        cv2.fillConvexPoly(picture, (16 * corners).round().astype(np.int32), (255,), shift=4)
    return cv2.resize(picture, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA) > 127


def milliseconds(work: Callable[[], object]) -> str:
    return f"{1000 * np.median(timeit.repeat(work, number=1, repeat=16)[1:]):.0f} ms"


def cutout(bench: Bench, name: str) -> Figures:
    (labels, points), folder = crowd(), bench.out / name
    folder.mkdir(exist_ok=True)
    Image.open(min((ROOT / "examples" / "toadstool").glob("*.jpg"))).resize((WIDTH, HEIGHT)).save(
        folder / "frame.jpg", quality=92
    )
    Image.fromarray(labels).save(folder / "labels.png")
    np.save(folder / "map.npy", points)
    storage = cv2.FileStorage(str(folder / "map.yml"), cv2.FILE_STORAGE_WRITE)
    storage.write("map", points)
    storage.release()

    def to_glb(kind: str) -> str:
        settings = CutoutSettings(str(folder / "labels.png"), str(folder / f"map.{kind}"))
        return milliseconds(lambda: plenoprop.cut_out(folder / "frame.jpg", folder / "a.glb", settings))

    sheets = plenoprop.make_cutouts(labels, points).sheets
    pairs = [(drawn(sheet), labels == int(sheet.name[5:])) for sheet in plenoprop.make_cutouts(labels).sheets]
    lifted = [
        (drawn(sheet), (own := labels == int(sheet.name[5:])) & (points[..., 2] == np.median(points[own, 2])))
        for sheet in sheets
    ]
    flat, deep = (sum((a & b).sum() for a, b in both) / sum((a | b).sum() for a, b in both) for both in (pairs, lifted))
    size = sum(part.nbytes for sheet in sheets for part in (sheet.vertices, sheet.uvs, sheet.faces))
    return {
        "rows": [
            (
                f"Cut-outs of {len(sheets)} people, in memory",
                "30 ms",
                milliseconds(lambda: plenoprop.make_cutouts(labels, points)),
            ),
            ("From `.npy` to GLB, and from YAML", "100 ms", f"{to_glb('npy')}; {to_glb('yml')}"),
            ("Their arrays, against the map", "1/63", f"1/{points.nbytes / size:.0f}"),
            (
                "Their IoU: flat, with the masks; lifted, with the masks less their spill",
                "0.95",
                f"{flat:.3f}; {deep:.3f}",
            ),
        ]
    }


def server(bench: Bench, name: str) -> Figures:
    """The clients all ask at once, again and again, while a job trains on every core."""
    state = Path(tempfile.mkdtemp())
    process = psutil.Popen([PLENOPROP, "serve", "--state", state], stdout=subprocess.DEVNULL)
    while not (state / "ticket.json").exists():
        time.sleep(0.1)
    first, *clients = (Client(read_ticket(state / "ticket.json")) for _ in range(CLIENTS + 1))
    idle, job = process.memory_info().rss, first.submit(bench.captures / "lego", state / "lego", Settings(), "train")
    while not any(isinstance(event, Progress) and "phase" in event.detail for _, event in first.events(1)):
        pass
    waits, request = [], messages.encode({"kind": "status", "job": job, "heard": 0, "shown": 0, "wishes": []})
    for _ in range(100):
        began = time.perf_counter()
        for client in clients:
            client.socket.send(request)
        waits += [(client.socket.recv(), time.perf_counter() - began)[1] for client in clients]
        time.sleep(0.05)
    began = time.perf_counter()
    first.cancel(job)
    while first.jobs or process.children():
        first.events(0.01)
    cancelling = time.perf_counter() - began
    for _ in range(JOBS):  # each gets a worker, and is cancelled as soon as it has
        job = first.submit(bench.captures / "lego", state / "lego", Settings(), "poses")
        while not process.children():
            first.events(0.01)
        first.cancel(job)
        while first.jobs:
            first.events(0.01)
    later = process.memory_info().rss
    process.terminate()
    process.wait()
    shutil.rmtree(state)
    return {
        "rows": [
            (
                f"A status request at the 99th percentile, with {CLIENTS} clients",
                "50 ms",
                f"{1000 * np.quantile(waits, 0.99):.0f} ms",
            ),
            ("Cancelling a job that trains", "2 s", f"{cancelling:.2f} s"),
            (f"An idle server; after {JOBS} cancelled jobs", "100 MB", f"{idle / 1e6:.0f} MB; {later / 1e6:.0f} MB"),
        ]
    }


def blender(bench: Bench, name: str) -> Figures:
    """urn-standard's folder, with a heavier surface, a million points and 300 cameras."""
    folder, heavy = bench.out / name, trimesh.load_mesh(heavy_surface(bench), process=False)
    shutil.rmtree(folder, ignore_errors=True)
    job = shutil.copytree(bench.out / "urn-standard", folder / "job", ignore=shutil.ignore_patterns("stages"))
    for path in (job / "surface.ply", folder / "heavy.glb"):
        trimesh.Trimesh(heavy.vertices, heavy.faces, process=False).export(path)
    write_cloud(job / "dense.ply", heavy.vertices[:1_000_000], np.full(3, 128))
    cameras = json.loads((job / "transforms.json").read_text())
    cameras["frames"] = [cameras["frames"][number % 72] | {"label": str(number)} for number in range(300)]
    (job / "transforms.json").write_text(json.dumps(cameras))
    words = [Path(__file__).with_name("in_addon.py"), bench.addon, job, folder / "heavy.glb", bench.captures / "lego"]
    run = measured(program(BLENDER, "python"), *words, folder / "out", **bench.addon_variables)
    ours, theirs, longest = found_in(run["printed"])
    return {
        "rows": [
            (
                "Importing 2 million triangles, a million points and 300 cameras, against glTF's importer on the mesh",
                "1x",
                f"{ours:.1f} s against {theirs:.1f} s",
            ),
            ("The add-on's longest pump in a job", "50 ms", f"{1000 * longest:.0f} ms"),
        ]
    }
