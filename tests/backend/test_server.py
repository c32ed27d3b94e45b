"""A real server on loopback, with real workers."""

import json
import random
import stat
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest
import zmq

from plenoprop import Settings
from plenoprop.protocol import messages
from plenoprop.protocol.client import Client
from plenoprop.protocol.events import Cancelled, Caution, Done, Failed, Note, Preview, Progress, Refused
from plenoprop.protocol.session import Session
from programs import PLENOPROP, TINY, gone, mangled, plenoprop, until
from servers import RawClient, RunningServer, events_until

STATUS = {"kind": "status", "job": "a", "heard": 0, "shown": 0, "wishes": []}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RunningServer(tmp_path_factory.mktemp("state"), "--devices=cpu") as served:
        yield served


@pytest.fixture
def client(server):
    with RawClient(server.ticket) as raw:
        yield raw


def test_a_job_streams_typed_events(server, client, tiny_set, tiny_copy):
    client.submit(tiny_set, tiny_copy, Settings(**TINY))
    events = events_until(client)
    assert isinstance(events[0], Note)
    finished = [event.stage for event in events if isinstance(event, Progress) and event.fraction == 1]
    assert finished == ["photos", "poses", "segment", "field", "surface", "detail", "material", "asset"]
    assert isinstance(events[-1], Done)
    assert "prop.glb" in events[-1].files
    assert not server.process.children()


def test_unasked_it_listens_on_loopback_alone_with_a_private_ticket(tmp_path):
    process = psutil.Popen([PLENOPROP, "serve", "--state", tmp_path], stdout=subprocess.DEVNULL)
    until((tmp_path / "ticket.json").exists)
    listening = [
        connection.laddr.ip for connection in process.net_connections() if connection.status == psutil.CONN_LISTEN
    ]
    mode = stat.S_IMODE((tmp_path / "ticket.json").stat().st_mode)
    process.terminate()
    assert process.wait(30) == 0
    assert listening == ["127.0.0.1"]
    assert list(tmp_path.iterdir()) == []
    assert sys.platform == "win32" or mode == 0o600
    assert "No client is paired" in plenoprop("serve", "--listen", "127.0.0.1", "--state", tmp_path, status=2).stderr


def test_a_ticket_does_not_overwrite_another_file(tmp_path):
    (tmp_path / "notes").write_text("mine")
    plenoprop("serve", "--ticket", tmp_path / "notes", status=2)
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_client_without_the_key_gets_nothing(server, client):
    public, secret = (key.decode() for key in zmq.curve_keypair())
    with RawClient(replace(server.paired, public_key=public, secret_key=secret)) as stranger:
        assert stranger.call(STATUS, seconds=1)[0] is None
    assert client.call(STATUS)[0]["state"] == "unknown"


def test_another_version_is_named(client):
    reply, _ = client.call(json.dumps(STATUS | {"version": 1}).encode())
    assert "protocol 2 and the other 1" in reply["refusal"]


@pytest.mark.parametrize("role", ["ticket", "paired"])
def test_after_ten_thousand_malformed_messages_it_still_answers(server, role):
    rng = random.Random(role)
    submit = {"kind": "submit", "job": "a", "goal": "poses", "source": 4, "target": 5}  # no one change mends it
    seeds = [STATUS, submit | {"settings": {"region": "1,2,3,4,5,6", "size": 1, "masks": "auto", "triangles": 200}}]
    seeds += [{"kind": "put", "digest": "0" * 64, "size": 9, "offset": 0, "checksum": ""}]
    seeds += [{"kind": kind, "space": "0" * 32, "name": "prop.glb", "offset": 0} for kind in ("get", "results")]
    with RawClient(getattr(server, role)) as raw:
        for _ in range(10_000):
            data = json.dumps(mangled(rng.choice(seeds) | {"version": messages.VERSION}, rng)).encode()
            truncated = data[: rng.randrange(len(data))]
            data = rng.choice([data, data, truncated, rng.randbytes(20), b"[" * 5000])
            assert raw.call(data)[0]["version"] == messages.VERSION
        assert raw.call(STATUS | {"job": "other"})[0]["state"] == "unknown"
    with RawClient(getattr(server, role)) as raw:
        assert raw.call(bytes(messages.MAX_MESSAGE_BYTES + 1), seconds=0.5)[0] is None
    assert server.process.is_running()


def test_events_survive_the_wire():
    rng = random.Random(0)
    for _ in range(200):
        text = "".join(chr(rng.choice([10, 34, 92, rng.randrange(0x2000)])) for _ in range(9))
        event = rng.choice([Note(text), Done(text, [text]), Progress(text, rng.random(), None, text), Preview(text)])
        message, piece = messages.decode(messages.encode(messages.pack_event(event), text.encode()))
        del message["version"]
        assert messages.unpack_event(message) == event
        assert piece == text.encode()


def test_a_refusal_comes_back_as_one(client, tmp_path):
    client.submit(tmp_path / "nowhere", tmp_path / "out", Settings())
    ending = events_until(client)[-1]
    assert isinstance(ending, Refused)
    assert "nowhere does not exist" in ending.text


@pytest.mark.parametrize("detail", ["placing cameras", "reading photos"])
def test_cancelling_leaves_no_process_and_the_queue_moves_on(server, client, photos, tiny_set, tmp_path, detail):
    first = client.submit(photos.folder, tmp_path / "first", Settings())
    if detail == "placing cameras":
        events_until(client, Progress, detail=detail)
    else:
        events_until(client, Progress, stage="field")
    with Client(server.ticket) as other:
        other.submit(tiny_set, tmp_path / "second", Settings(), "poses")
        assert events_until(other, Note)[0].text == "Waiting behind 1 other job."
        processes = server.process.children(recursive=True)
        client.cancel(first)
        assert events_until(client)[-1] == Cancelled("Cancelled.")
        until(lambda: gone(processes), 5)
        assert isinstance(events_until(other)[-1], Done)


def test_cancelling_between_two_requests_reaches_the_server(server, client, tiny_set, tmp_path):
    job = client.submit(tiny_set, tmp_path / "out", Settings(), "train")
    while not (client.events(5) and client.jobs[job].request is None):
        pass
    assert server.process.children()
    client.cancel(job)
    assert events_until(client)[-1] == Cancelled("Cancelled.")
    assert not server.process.children()


def test_a_client_that_comes_back_gets_the_present_state_and_the_ending(server, tiny_set, tmp_path):
    request = (tiny_set, tmp_path / "out", Settings(quality="draft", seconds=5), "train")
    with Client(server.ticket) as first:
        job = first.submit(*request)
        events_until(first, Progress, stage="field")
    (worker,) = server.process.children()
    with RawClient(server.ticket) as second:
        second.submit(*request)
        assert "Running on" in events_until(second, Progress, stage="field")[0].text
        assert server.process.children() == [worker]
    until(lambda: gone([worker]))
    with RawClient(server.ticket) as third:
        assert until(lambda: third.call(STATUS | {"job": job})[0]["events"][-1]["kind"] == "done")


def test_previews_come_and_training_stops_when_it_is_good_enough(client, tiny_set, tmp_path):
    job = client.submit(tiny_set, tmp_path / "out", Settings(quality="high"), "train", previews=True)
    assert events_until(client, Preview)
    client.enough(job)
    assert any(isinstance(event, Caution) and "stopped early" in event.text for event in events_until(client))
    assert json.loads((tmp_path / "out" / "report.json").read_text())["stages"]["field"]["steps"] < 3000


def test_each_device_takes_one_job_and_sees_itself_alone(tiny_set, tmp_path):
    with RunningServer(tmp_path / "state", "--devices=3,5") as served, Client(served.ticket) as client:
        for number in range(3):
            client.submit(tiny_set, tmp_path / str(number), Settings(), "train")
        events_until(client, Note, text="Waiting behind 2 other jobs.")
        assert sorted(worker.environ()["CUDA_VISIBLE_DEVICES"] for worker in served.process.children()) == ["3", "5"]


def test_a_killed_worker_fails_its_job(server, client, photos, tmp_path):
    client.submit(photos.folder, tmp_path, Settings())
    events_until(client, Progress)
    server.process.children()[0].kill()
    ending = events_until(client)[-1]
    assert isinstance(ending, Failed)
    assert "resume" in ending.text


def test_a_silent_server_is_noticed(server, tiny_set, tmp_path):
    with Client(replace(server.ticket, server_key=server.paired.public_key), patience=0.5) as client:
        client.submit(tiny_set, tmp_path, Settings())
        assert "has not answered" in events_until(client)[-1].text


@pytest.mark.parametrize("how", ["closed", "killed"])
def test_a_sessions_backend_ends_with_it(photos, tmp_path, how):
    session = Session(PLENOPROP, photos.folder, tmp_path, Settings())
    events_until(session, Progress)
    processes = psutil.Process(session.server.process.pid).children(recursive=True)
    if how == "killed":
        session.server.process.kill()
        assert "The backend stopped" in events_until(session)[-1].text
    session.close()
    assert processes
    until(lambda: gone(processes))
