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

WIDTH, HEIGHT = 1280, 720
FOCAL = 900  # pixels
PEOPLE = 20
CLIENTS = 20
JOBS = 200


def crowd() -> tuple[Array, Array]:
    """Labels and a vertex map of people, with heads and limbs, 4 to 9 m away. Each label spills by a pixel."""
    random = np.random.default_rng(0)
    labels = np.zeros((HEIGHT, WIDTH), np.uint8)
    depths = np.full((HEIGHT, WIDTH), 14, np.float32)
    for label, depth in enumerate(np.linspace(9, 4, PEOPLE), 1):
        body = np.zeros_like(labels)
        pixels_per_metre = FOCAL / depth
        middle = np.array([60 + label * 7 % PEOPLE * 61, 330])
        limbs: list[tuple[float, ...]] = [(0, -0.55, 0, -0.05, 0.38), (0, -0.82, 0, -0.8, 0.22)]
        for side in (-1, 1):
            leg = (0.09 * side, 0, side * random.uniform(0.1, 0.3), 0.8, 0.16)
            arm = (0.2 * side, -0.6, side * random.uniform(0.25, 0.45), 0, 0.1)
            limbs += [leg, arm]
        for *ends, thickness in limbs:
            start, end = (np.reshape(ends, (2, 2)) * pixels_per_metre + middle).astype(int).tolist()
            cv2.line(body, start, end, (1,), int(thickness * pixels_per_metre))
        labels[cv2.dilate(body, np.ones((2, 2))) > 0] = label
        depths[body > 0] = depth
    y, x = np.indices(labels.shape)
    rays = np.dstack([(x - WIDTH / 2) / FOCAL, (y - HEIGHT / 2) / FOCAL, np.ones(x.shape)])
    return labels, (rays * depths[..., None]).astype(np.float32)


def rasterise(sheet: Sheet) -> Array:
    picture = np.zeros((4 * HEIGHT, 4 * WIDTH), np.uint8)
    for corners in (sheet.uvs * [4 * WIDTH, -4 * HEIGHT] + [-0.5, 4 * HEIGHT - 0.5])[sheet.faces]:
        cv2.fillConvexPoly(picture, (16 * corners).round().astype(np.int32), (255,), shift=4)
    return cv2.resize(picture, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA) > 127


def total_iou(sheets: list[Sheet], labels: Array, depths: Array | None = None) -> float:
    """Of the sheets with their masks. Given depths, each mask loses its spill."""
    intersection = union = 0
    for sheet in sheets:
        mask = labels == int(sheet.name.removeprefix("mask_"))
        if depths is not None:
            mask &= depths == np.median(depths[mask])
        covered = rasterise(sheet)
        intersection += (covered & mask).sum()
        union += (covered | mask).sum()
    return intersection / union


def milliseconds(work: Callable[[], object]) -> str:
    return f"{1000 * np.median(timeit.repeat(work, number=1, repeat=16)[1:]):.0f} ms"


def cutout(bench: Bench, name: str) -> Figures:
    labels, points = crowd()
    folder = bench.out / name
    folder.mkdir(exist_ok=True)
    photo = min((ROOT / "examples" / "toadstool").glob("*.jpg"))
    Image.open(photo).resize((WIDTH, HEIGHT)).save(folder / "frame.jpg", quality=92)
    Image.fromarray(labels).save(folder / "labels.png")
    np.save(folder / "map.npy", points)
    storage = cv2.FileStorage(str(folder / "map.yml"), cv2.FILE_STORAGE_WRITE)
    storage.write("map", points)
    storage.release()

    def to_glb(suffix: str) -> str:
        settings = CutoutSettings(str(folder / "labels.png"), str(folder / f"map.{suffix}"))
        return milliseconds(lambda: plenoprop.cut_out(folder / "frame.jpg", folder / "a.glb", settings))

    sheets = plenoprop.make_cutouts(labels, points).sheets
    flat_iou = total_iou(plenoprop.make_cutouts(labels).sheets, labels)
    lifted_iou = total_iou(sheets, labels, points[..., 2])
    ious = f"{flat_iou:.3f}; {lifted_iou:.3f}"
    size = sum(array.nbytes for sheet in sheets for array in (sheet.vertices, sheet.uvs, sheet.faces))
    in_memory = milliseconds(lambda: plenoprop.make_cutouts(labels, points))
    return {
        "rows": [
            (f"Cut-outs of {len(sheets)} people, in memory", "30 ms", in_memory),
            ("From `.npy` to GLB, and from YAML", "100 ms", f"{to_glb('npy')}; {to_glb('yml')}"),
            ("Their arrays, against the map", "1/63", f"1/{points.nbytes / size:.0f}"),
            ("Their IoU: flat, with the masks; lifted, with the masks less their spill", "0.95", ious),
        ]
    }


def status_latencies(clients: list[Client], job: str) -> list[float]:
    """Seconds, when they all ask at once, again and again."""
    request = messages.encode({"kind": "status", "job": job, "heard": 0, "shown": 0, "wishes": []})
    latencies = []
    for _ in range(100):
        began = time.perf_counter()
        for client in clients:
            client.socket.send(request)
        for client in clients:
            client.socket.recv()
            latencies.append(time.perf_counter() - began)
        time.sleep(0.05)
    return latencies


def server(bench: Bench, name: str) -> Figures:
    """Status requests are timed while a job trains on every core."""
    state = Path(tempfile.mkdtemp())
    process = psutil.Popen([PLENOPROP, "serve", "--state", state], stdout=subprocess.DEVNULL)
    ticket = state / "ticket.json"
    while not ticket.exists():
        time.sleep(0.1)
    submitter = Client(read_ticket(ticket))
    watchers = [Client(read_ticket(ticket)) for _ in range(CLIENTS)]
    idle_bytes = process.memory_info().rss

    job = submitter.submit(bench.captures / "lego", state / "lego", Settings(), "train")
    while not any(isinstance(event, Progress) and "phase" in event.detail for _, event in submitter.events(1)):
        pass
    latency = f"{1000 * np.quantile(status_latencies(watchers, job), 0.99):.0f} ms"

    began = time.perf_counter()
    submitter.cancel(job)
    while submitter.jobs or process.children():
        submitter.events(0.01)
    cancel_seconds = time.perf_counter() - began

    for _ in range(JOBS):  # each gets a worker, and is cancelled as soon as it has
        job = submitter.submit(bench.captures / "lego", state / "lego", Settings(), "poses")
        while not process.children():
            submitter.events(0.01)
        submitter.cancel(job)
        while submitter.jobs:
            submitter.events(0.01)
    memory = f"{idle_bytes / 1e6:.0f} MB; {process.memory_info().rss / 1e6:.0f} MB"
    process.terminate()
    process.wait()
    shutil.rmtree(state)
    return {
        "rows": [
            (f"A status request at the 99th percentile, with {CLIENTS} clients", "50 ms", latency),
            ("Cancelling a job that trains", "2 s", f"{cancel_seconds:.2f} s"),
            (f"An idle server; after {JOBS} cancelled jobs", "100 MB", memory),
        ]
    }


def blender(bench: Bench, name: str) -> Figures:
    """urn-standard's folder, with a heavier surface, a million points and 300 cameras."""
    heavy = trimesh.load_mesh(heavy_surface(bench), process=False)
    folder = bench.out / name
    shutil.rmtree(folder, ignore_errors=True)
    job = shutil.copytree(bench.out / "urn-standard", folder / "job", ignore=shutil.ignore_patterns("stages"))
    for path in (job / "surface.ply", folder / "heavy.glb"):
        trimesh.Trimesh(heavy.vertices, heavy.faces, process=False).export(path)
    write_cloud(job / "dense.ply", heavy.vertices[:1_000_000], np.full(3, 128))
    cameras = json.loads((job / "transforms.json").read_text())
    cameras["frames"] = [cameras["frames"][number % 72] | {"label": str(number)} for number in range(300)]
    (job / "transforms.json").write_text(json.dumps(cameras))
    script = Path(__file__).with_name("in_addon.py")
    arguments = [bench.addon, job, folder / "heavy.glb", bench.captures / "lego", folder / "out"]
    run = measured(program(BLENDER, "python"), script, *arguments, **bench.addon_variables)
    addon_seconds, gltf_seconds, longest_pump = found_in(run["printed"])
    return {
        "rows": [
            (
                "Importing 2 million triangles, a million points and 300 cameras, against glTF's importer on the mesh",
                "1x",
                f"{addon_seconds:.1f} s against {gltf_seconds:.1f} s",
            ),
            ("The add-on's longest pump in a job", "50 ms", f"{1000 * longest_pump:.0f} ms"),
        ]
    }
