"""A real server on loopback, with real workers."""

import json
import stat
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
import zmq

from plenoprop import Settings
from plenoprop.protocol import messages
from plenoprop.protocol.client import Client, read_ticket
from plenoprop.protocol.events import Cancelled, Done, Ending, Failed, Note, Progress, Refused
from plenoprop.protocol.session import Session
from programs import PLENOPROP, gone, plenoprop, until


@pytest.fixture
def server(tmp_path):
    path = tmp_path / "ticket.json"
    process = psutil.Popen([PLENOPROP, "serve", "--ticket", path], stdin=subprocess.DEVNULL)
    until(path.exists)
    with Client(read_ticket(path)) as client:
        yield SimpleNamespace(process=process, path=path, ticket=read_ticket(path), client=client)
    process.terminate()
    assert process.wait(30) == 0
    assert not path.exists()


def hear(source, kind=Ending, **wanted):
    """All events up to the first batch that holds one of a kind."""
    heard = []

    def arrived():
        heard.extend(source.pump() if isinstance(source, Session) else [event for _, event in source.events(0.1)])
        return any(isinstance(event, kind) and wanted.items() <= vars(event).items() for event in heard)

    until(arrived)
    return heard


def test_a_job_streams_typed_events(server, job, job_copy, photos):
    server.client.submit(photos.folder, job_copy, Settings(**job.settings))
    events = hear(server.client)
    assert isinstance(events[0], Note)
    assert [event.stage for event in events if isinstance(event, Progress)] == ["poses", "field", "surface", "asset"]
    assert isinstance(events[-1], Done)
    assert events[-1].files == ["transforms.json", "points.ply", "surface.ply", "prop.glb", "report.json"]
    assert not server.process.children()


def test_it_listens_on_loopback_alone_with_a_private_ticket(server):
    listening = [link for link in server.process.net_connections() if link.status == psutil.CONN_LISTEN]
    assert [link.laddr.ip for link in listening] == ["127.0.0.1"]
    assert sys.platform == "win32" or stat.S_IMODE(server.path.stat().st_mode) == 0o600


def test_a_client_without_the_key_gets_nothing(server, posed_set, tmp_path):
    public, secret = (key.decode() for key in zmq.curve_keypair())
    with Client(replace(server.ticket, public_key=public, secret_key=secret)) as stranger:
        stranger.submit(posed_set, tmp_path / "stranger", Settings(), "poses")
        server.client.submit(posed_set, tmp_path / "holder", Settings(), "poses")
        assert isinstance(hear(server.client)[-1], Done)
        assert stranger.events(0.5) == []
    assert not (tmp_path / "stranger").exists()


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b"\xff{", "must be JSON"),
        (b"[]", "kind and its job"),
        (json.dumps({"version": 0, "kind": "submit", "job": "a"}).encode(), "protocol 1 and the other 0"),
        (messages.encode("dance", "a"), "no request called dance"),
        (messages.encode("submit", "a", goal="poses"), "needs a capture"),
        (messages.encode("submit", "a", goal="poses", capture="a", out="b", settings={"size": 1}), "not understood"),
    ],
)
def test_a_malformed_request_is_answered(server, message, cause):
    server.client.socket.send(message)
    (answer,) = hear(server.client)
    assert isinstance(answer, Refused)
    assert cause in answer.text


def test_cancelling_ends_every_process_and_the_next_job_runs(server, photos, tmp_path):
    first = server.client.submit(photos.folder, tmp_path / "a", Settings())
    server.client.submit(tmp_path / "nowhere", tmp_path / "b", Settings())
    assert Note("Waiting behind 1 other job.") in hear(server.client, Progress, detail="finding features")
    workers = server.process.children(recursive=True)
    assert len(workers) == 2  # the job's, and pycolmap's
    server.client.cancel(first)
    cancelled, refused = [event for event in hear(server.client, Refused) if isinstance(event, Ending)]
    assert isinstance(cancelled, Cancelled)
    assert "nowhere does not exist" in refused.text
    assert gone(workers)


def test_a_killed_worker_fails_its_job_alone(server, photos, tmp_path):
    server.client.submit(photos.folder, tmp_path / "a", Settings())
    hear(server.client, Progress, detail="finding features")
    workers = server.process.children(recursive=True)
    server.process.children()[0].kill()
    assert isinstance(hear(server.client)[-1], Failed)
    until(lambda: gone(workers))


def test_a_session_notices_that_its_server_was_killed(photos, tmp_path):
    session = Session(PLENOPROP, photos.folder, tmp_path, Settings())
    hear(session, Progress, detail="finding features")
    workers = psutil.Process(session.server.pid).children(recursive=True)
    session.server.kill()
    assert "backend stopped" in hear(session, Failed)[-1].text
    session.close()
    until(lambda: gone(workers))


def test_an_attached_server_ends_with_its_owner(photos, tmp_path):
    session = Session(PLENOPROP, photos.folder, tmp_path, Settings())
    hear(session, Progress, detail="finding features")
    workers = psutil.Process(session.server.pid).children(recursive=True)
    session.server.stdin.close()
    assert session.server.wait(30) == 0
    assert gone(workers)
    session.close()


def test_a_ticket_replaces_no_other_file(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "some other file" in plenoprop("serve", "--ticket", tmp_path / "notes.txt", status=2).stderr
    assert (tmp_path / "notes.txt").read_text() == "mine"
