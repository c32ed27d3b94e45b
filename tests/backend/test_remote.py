"""A paired client that shares no disk with its server. Both are on loopback."""

import json
import shutil
import threading
from contextlib import contextmanager

import pytest
import trimesh
import zmq
from PIL import Image, ImageFilter

import synthetic
from plenoprop import Refusal, Settings
from plenoprop.capture.read import read_capture
from plenoprop.jobfolder.files import JOB_FORMAT
from plenoprop.protocol import messages
from plenoprop.protocol.client import Client
from plenoprop.protocol.events import Caution, Done, Failed, Progress, Refused, Topic
from plenoprop.protocol.messages import PIECE_BYTES, Ticket
from plenoprop.protocol.transfer import checksum
from plenoprop.server.keys import new_key_pair
from programs import TINY, cameras_in, leaks, options, plenoprop, snapshot, until
from servers import RawClient, RunningServer, events_until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RunningServer(tmp_path_factory.mktemp("state"), "--quota=0.05") as served:
        yield served


def test_a_capture_goes_up_and_its_results_come_down(server, tiny_set, tmp_path):
    capture = shutil.copytree(tiny_set, tmp_path / "mon café")
    (tmp_path / "line").write_text(f"\ufeff{server.line[:70]}\r\n  {server.line[70:]}", "utf-8")
    arguments = ["reconstruct", capture, "-o", tmp_path / "out", "--server", tmp_path / "line", *options(TINY)]
    plenoprop(*arguments)
    assert len(trimesh.load_mesh(tmp_path / "out" / "prop.glb").faces) == 1000
    assert json.loads((tmp_path / "out" / "report.json").read_text())["capture"] == "../mon café"
    assert cameras_in(tmp_path / "out")
    assert not any(bytes(server.state) in file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file())
    assert plenoprop(*arguments).stderr.count("unchanged") == 8


def run_remotely(server, capture, out, goal, **settings):
    with Client(server.paired) as client:
        client.submit(capture, out, Settings(**settings), goal)
        events = events_until(client)
    assert isinstance(events[-1], Done), events[-1]
    return events


def test_photos_with_any_name_are_sent_or_named(server, photos, tmp_path):
    capture = shutil.copytree(photos.folder, tmp_path / "at 10:41")
    names = {"01.jpg": "01 at 10.41\u202fAM.jpg", "02.jpg": "02\u3000b.jpg", "03.jpg": "03 10:41.jpg"}
    for name, awkward in (names | {"04.jpg": "04\tb.jpg"}).items():
        (capture / name).rename(capture / awkward)
    (capture / "notes 10:41.txt").write_text("a stray")
    (capture / "more\nnotes.txt").write_text("another")
    run_remotely(server, capture, tmp_path / "out", "poses", formats="undistorted,colmap")
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert set(names.values()) <= cameras_in(tmp_path / "out").keys()
    assert report["rejected_photos"] == {"04\tb.jpg": "the server cannot store a file of that name"}
    assert report["name"] == "at 10:41"
    assert report["colmap_image_path"] == "../at 10:41"
    assert leaks(tmp_path / "out", tmp_path, server.state) == []


def test_a_remote_job_keeps_painted_maps_and_a_finished_prop(server, tiny_set, tmp_path):
    capture = shutil.copytree(tiny_set, tmp_path / "set")
    out = tmp_path / "out"
    run_remotely(server, capture, out, "reconstruct", **TINY, formats="png")
    (out / "export" / "prop_base_colour.png").write_text("painted")
    events = run_remotely(server, capture, out, "reconstruct", **TINY, formats="png", size=0.3)
    assert (out / "export" / "prop_base_colour.yours.png").read_text() == "painted"
    assert [event.topic for event in events if isinstance(event, Caution)].count(Topic.KEPT_FILES) == 1
    prop = (out / "prop.glb").read_bytes()
    assert "prop.glb" in run_remotely(server, capture, out, "poses")[-1].files
    (capture / "train" / "r_5.png").unlink()
    assert "newer-poses/transforms.json" in run_remotely(server, capture, out, "poses")[-1].files
    assert (out / "prop.glb").read_bytes() == prop
    frames = [json.loads((folder / "transforms.json").read_text())["frames"] for folder in (out, out / "newer-poses")]
    assert list(map(len, frames)) == [18, 17]


@pytest.mark.long
def test_a_retouched_mask_reaches_the_server(model, server, tmp_path):
    synthetic.turntable(tmp_path / "photos", plain=False)
    out = tmp_path / "out"
    run_remotely(server, tmp_path / "photos", out, "train", **TINY)
    mask = read_capture(out).photos[0].mask
    Image.open(mask).convert("L").filter(ImageFilter.MaxFilter(5)).save(mask)
    retouched = mask.read_bytes()
    run_remotely(server, tmp_path / "photos", out, "train", **TINY)
    assert read_capture(out).photos[0].mask.read_bytes() == mask.read_bytes() == retouched
    assert not json.loads((out / "report.json").read_text())["stages"]["field"]["reused"]


def test_an_upload_resumes_and_a_damaged_piece_is_not_kept(server):
    data = bytes(range(256)) * 6000
    put = {
        "kind": "put",
        "digest": checksum(data),
        "size": len(data),
        "offset": 0,
        "checksum": checksum(data[:PIECE_BYTES]),
    }
    with RawClient(server.paired) as raw:
        assert raw.call(put, b"x" + data[1:PIECE_BYTES])[0]["offset"] == 0
        assert raw.call(put, data[:PIECE_BYTES])[0]["offset"] == PIECE_BYTES
    with RawClient(server.paired) as raw, RawClient(server.other) as other:
        assert raw.call(put, data[:PIECE_BYTES])[0]["offset"] == PIECE_BYTES
        assert raw.call(put | {"offset": PIECE_BYTES, "checksum": checksum(data[PIECE_BYTES:])}, data[PIECE_BYTES:])[0][
            "whole"
        ]
        assert not other.call(put)[0]["whole"]  # nor does another client learn that it is there
        assert "keeps 0.05 GB" in other.call(put | {"size": 10**8})[0]["refusal"]


def test_a_client_reaches_only_its_own_jobs_and_no_path(server, tiny_set, tmp_path):
    with RawClient(server.paired) as owner, RawClient(server.other) as other:
        job = owner.submit(tiny_set, tmp_path / "out", Settings(), "poses")
        assert isinstance(events_until(owner)[-1], Done)
        space = max(server.state.glob("store/*/*/results.json"), key=lambda path: path.stat().st_mtime).parent.name
        status = {"kind": "status", "job": job, "heard": 0, "shown": 0, "wishes": []}
        get = {"kind": "get", "space": space, "offset": 0}
        assert [raw.call(status)[0]["state"] for raw in (owner, other)] == ["ended", "unknown"]
        assert [bool(raw.call(get | {"name": "report.json"})[1]) for raw in (owner, other)] == [True, False]
        assert "refusal" in owner.call(get | {"name": "../../../../server-key.json"})[0]
        submit = {
            "kind": "submit",
            "job": "b",
            "goal": "poses",
            "source": "a",
            "target": space,
            "listing": "0" * 64,
            "settings": {},
        }
        for change in (
            {"source": str(tiny_set)},
            {"target": str(tmp_path)},
            {"settings": {"masks": "../a"}},
            {"goal": "render"},
        ):
            assert "refusal" in other.call(submit | change)[0]


def test_a_posed_set_cannot_name_files_outside_itself(server, tiny_set, tmp_path):
    capture = shutil.copytree(tiny_set, tmp_path / "set")
    transforms = json.loads((capture / "transforms_train.json").read_text())
    transforms["frames"][0]["file_path"] = str(tiny_set / "train" / "r_0.png")
    (capture / "transforms_train.json").write_text(json.dumps(transforms))
    with Client(server.paired) as client:
        client.submit(capture, tmp_path / "out", Settings(), "poses")
        ending = events_until(client)[-1]
    assert isinstance(ending, Refused)
    assert f"{capture / 'transforms_train.json'} names a file outside" in ending.text
    assert "names a file outside" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_a_job_outlives_a_restart_of_its_server(server, tiny_set, tmp_path):
    with Client(server.paired) as client:
        client.submit(tiny_set, tmp_path / "out", Settings(quality="draft", seconds=3), "train")
        events_until(client, Progress, stage="field")
        server.process.kill()
        server.process.wait()
        server.start()
        assert isinstance(events_until(client)[-1], Done)


def test_a_revoked_key_stops_working(tmp_path):
    with RunningServer(tmp_path) as served, RawClient(served.paired) as raw:
        assert raw.call({})[0]
        plenoprop("pair", "a", "--revoke", "--state", tmp_path)
        until(lambda: raw.call({}, seconds=0.5)[0] is None, 10)
    with pytest.raises(Refusal, match="not whole"):
        Ticket.from_line(served.line[:-9])


@contextmanager
def mock_server(listing, job_format=JOB_FORMAT):
    """It says that every job is done, with these results."""
    public, secret = new_key_pair()
    stop = threading.Event()
    replies = {
        "put": {"whole": True},
        "submit": {"job": "a"},
        "results": {"replaces": True, "job_format": job_format},
        "get": {"checksum": checksum(b"a")},
        "status": {"state": "ended", "events": [messages.pack_event(Done("", []))], "latest": [], "shown": 0},
    }

    def serve():
        while not stop.is_set():
            if socket.poll(20):
                routing_id, data = socket.recv_multipart()
                message = messages.decode(data)[0]
                piece = json.dumps(listing).encode() if message["kind"] == "results" else b"a"
                reply = replies[message["kind"]] | {"number": message["number"]}
                socket.send_multipart([routing_id, messages.encode(reply, piece)])

    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.curve_server = True
        socket.curve_secretkey = secret.encode()
        socket.linger = 0
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield Ticket(f"tcp://127.0.0.1:{port}", public, *new_key_pair(), remote=True)
        finally:
            stop.set()
            thread.join()


@pytest.mark.parametrize(
    "name", ["../stray", "export/../../stray", "/stray", "export\\..\\stray", "notes.txt", "job.json", "prop.glb"]
)
def test_a_server_writes_only_whole_results_inside_the_output_folder(tiny_set, tmp_path, name):
    promised = b"b" if name == "prop.glb" else b"a"  # the mock always sends b"a"
    with mock_server({name: [1, checksum(promised)]}) as ticket, Client(ticket) as client:
        client.submit(tiny_set, tmp_path / "out", Settings())
        assert isinstance(events_until(client)[-1], Failed)
    assert {path.name for path in snapshot(tmp_path) if path.is_file()} == {"job.json", "lock", "upload.json"}


def test_a_server_of_an_older_release_is_refused_before_any_upload(tiny_set, tmp_path):
    with mock_server({}, job_format=None) as ticket, Client(ticket) as client:
        client.submit(tiny_set, tmp_path / "out", Settings())
        (ending,) = events_until(client)
    assert "the same release" in ending.text
