"""A paired client that shares no disk with its server. Both are on loopback."""

import json
import shutil
import threading
from contextlib import contextmanager

import pytest
import trimesh
import zmq

from plenoprop import Refusal, Settings
from plenoprop.protocol import messages
from plenoprop.protocol.client import Client
from plenoprop.protocol.events import Done, Failed, Progress, Refused
from plenoprop.protocol.messages import PIECE, Ticket
from plenoprop.protocol.transfer import checksum
from plenoprop.server.keys import new_pair
from programs import TINY, cameras_in, options, plenoprop, snapshot, until
from servers import Served, Wire, hear


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("state"), "--quota=0.05") as served:
        yield served


def test_a_capture_goes_up_and_its_results_come_down(server, tiny_set, tmp_path):
    capture = shutil.copytree(tiny_set, tmp_path / "mon café")
    (tmp_path / "line").write_text(f"\ufeff{server.line[:70]}\r\n  {server.line[70:]}", "utf-8")
    words = "reconstruct", capture, "-o", tmp_path / "out", "--server", tmp_path / "line", *options(TINY)
    plenoprop(*words)
    assert len(trimesh.load_mesh(tmp_path / "out" / "prop.glb").faces) == 1000
    assert json.loads((tmp_path / "out" / "report.json").read_text())["capture"] == str(capture)
    assert cameras_in(tmp_path / "out")
    assert not any(bytes(server.state) in file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file())
    assert plenoprop(*words).stderr.count("unchanged") == 5


def test_an_upload_resumes_and_a_damaged_piece_is_not_kept(server):
    data = bytes(range(256)) * 6000
    put = {"kind": "put", "digest": checksum(data), "size": len(data), "offset": 0, "checksum": checksum(data[:PIECE])}
    with Wire(server.paired) as wire:
        assert wire.call(put, b"x" + data[1:PIECE])[0]["offset"] == 0
        assert wire.call(put, data[:PIECE])[0]["offset"] == PIECE
    with Wire(server.paired) as wire, Wire(server.other) as other:
        assert wire.call(put, data[:PIECE])[0]["offset"] == PIECE
        assert wire.call(put | {"offset": PIECE, "checksum": checksum(data[PIECE:])}, data[PIECE:])[0]["whole"]
        assert not other.call(put)[0]["whole"]  # nor does another client learn that it is there
        assert "keeps 0.05 GB" in other.call(put | {"size": 10**8})[0]["refusal"]


def test_a_client_reaches_only_its_own_jobs_and_no_path(server, tiny_set, tmp_path):
    with Wire(server.paired) as owner, Wire(server.other) as other:
        job = owner.submit(tiny_set, tmp_path / "out", Settings(), "poses")
        assert isinstance(hear(owner)[-1], Done)
        space = max(server.state.glob("store/*/*/results.json"), key=lambda path: path.stat().st_mtime).parent.name
        status, get = (
            {"kind": "status", "job": job, "heard": 0, "shown": 0, "wishes": []},
            {"kind": "get", "space": space, "offset": 0},
        )
        assert [wire.call(status)[0]["state"] for wire in (owner, other)] == ["ended", "unknown"]
        assert [bool(wire.call(get | {"name": "report.json"})[1]) for wire in (owner, other)] == [True, False]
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
    top = json.loads((capture / "transforms_train.json").read_text())
    top["frames"][0]["file_path"] = str(tiny_set / "train" / "r_0.png")
    (capture / "transforms_train.json").write_text(json.dumps(top))
    with Client(server.paired) as client:
        client.submit(capture, tmp_path / "out", Settings(), "poses")
        assert isinstance(ending := hear(client)[-1], Refused)
    assert f"{capture / 'transforms_train.json'} names a file outside" in ending.text
    assert "names a file outside" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_a_job_outlives_a_restart_of_its_server(server, tiny_set, tmp_path):
    with Client(server.paired) as client:
        client.submit(tiny_set, tmp_path / "out", Settings(quality="draft", seconds=3), "train")
        hear(client, Progress, stage="field")
        server.process.kill()
        server.process.wait()
        server.start()
        assert isinstance(hear(client)[-1], Done)


def test_a_revoked_key_stops_working(tmp_path):
    with Served(tmp_path) as served, Wire(served.paired) as wire:
        assert wire.call({})[0]
        plenoprop("pair", "a", "--revoke", "--state", tmp_path)
        until(lambda: wire.call({}, seconds=0.5)[0] is None, 10)
    with pytest.raises(Refusal, match="not whole"):
        Ticket.from_line(served.line[:-9])


@contextmanager
def mock_server(listing):
    """It says that every job is done, with these results."""
    (public, secret), stop = new_pair(), threading.Event()
    answers = {
        "put": {"whole": True},
        "submit": {"job": "a"},
        "results": {"replaces": True},
        "get": {"checksum": checksum(b"a")},
    }
    answers["status"] = {"state": "ended", "events": [messages.pack_event(Done("", []))], "latest": [], "shown": 0}

    def serve():
        while not stop.is_set():
            if socket.poll(20):
                route, data = socket.recv_multipart()
                message = messages.decode(data)[0]
                piece = json.dumps(listing).encode() if message["kind"] == "results" else b"a"
                socket.send_multipart(
                    [route, messages.encode(answers[message["kind"]] | {"number": message["number"]}, piece)]
                )

    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.curve_server, socket.curve_secretkey, socket.linger = True, secret.encode(), 0
        address = f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        (thread := threading.Thread(target=serve)).start()
        try:
            yield Ticket(address, public, *new_pair(), remote=True)
        finally:
            stop.set()
            thread.join()


@pytest.mark.parametrize(
    "name", ["../stray", "export/../../stray", "/stray", "export\\..\\stray", "notes.txt", "job.json", "prop.glb"]
)
def test_a_server_writes_only_whole_results_inside_the_output_folder(tiny_set, tmp_path, name):
    with mock_server({name: [1, checksum(b"b" if name == "prop.glb" else b"a")]}) as ticket, Client(ticket) as client:
        client.submit(tiny_set, tmp_path / "out", Settings())
        assert isinstance(hear(client)[-1], Failed | Refused)
    assert {path.name for path in snapshot(tmp_path) if path.is_file()} == {"job.json", "lock", "upload.json"}
