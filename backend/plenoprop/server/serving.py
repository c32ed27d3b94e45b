"""Answers requests. The ticket's holder names paths on this machine; a paired client reaches only its own store."""

import threading
import time
from dataclasses import asdict

import zmq

from ..protocol import messages
from ..protocol.errors import Refusal, explained
from ..protocol.events import Cancelled
from ..protocol.messages import Message, entry, is_inner_name
from ..protocol.settings import Settings
from .gate import Gate
from .queueing import Job, Jobs
from .store import DIGEST, Store

POLL_MILLISECONDS = 30
SWEEP_SECONDS = 3600
CONTROL_FLAGS = ("previews", "enough")
NAME = r"[\w-]{1,64}"


class Server:
    def __init__(self, gate: Gate, jobs: Jobs, store: Store) -> None:
        self.gate, self.jobs, self.store, self.swept = gate, jobs, store, -float(SWEEP_SECONDS)

    def serve(self, stop: threading.Event) -> None:
        socket = self.gate.socket
        try:
            while not stop.is_set():
                if socket.poll(POLL_MILLISECONDS):
                    route, *parts = socket.recv_multipart(copy=False)
                    if self.gate.admits(user := str(parts[-1].get("User-Id"))):
                        socket.send_multipart([route, self.reply(user, parts[-1].bytes)], zmq.DONTWAIT)
                self.jobs.turn()
                if self.gate.keys and not self.jobs.open and time.monotonic() > self.swept + SWEEP_SECONDS:
                    self.store.sweep()
                    self.swept = time.monotonic()
        finally:
            self.jobs.stop()

    def reply(self, user: str, data: bytes) -> bytes:
        number = None
        try:
            message, piece = messages.decode(data)
            number = message.get("number") if isinstance(message.get("number"), int) else None
            messages.check_version(message)
            answer, piece = self.answer(user, message, piece)
        except Refusal as refusal:
            answer, piece = {"refusal": str(refusal)[:2000]}, b""
        except OSError as error:
            answer, piece = {"refusal": f"On the server: {explained(OSError(error.errno, error.strerror))}"}, b""
        return messages.encode(answer | {"number": number}, piece)

    def answer(self, user: str, message: Message, piece: bytes) -> tuple[Message, bytes]:
        kind, remote = entry(message, "kind", str, NAME), user != self.gate.owner
        if kind == "status":
            return self.status(user, message), b""
        if kind == "submit":
            return {
                "job": self.jobs.accept(Job(user, entry(message, "job", str, NAME), self.request(user, message))).name
            }, b""
        if remote and kind == "put":
            return self.store.put(user, message, piece), b""
        if remote and kind in ("results", "get"):
            return (self.store.get if kind == "get" else self.store.results)(user, message)
        raise Refusal(f"There is no request called {kind}.")

    def status(self, user: str, message: Message) -> Message:
        job, control_flags = self.jobs.find(user, entry(message, "job", str, NAME)), entry(message, "wishes", list)
        if not job:
            return {"state": "unknown"}
        job.control_flags.update(wish for wish in CONTROL_FLAGS if wish in control_flags)
        if "cancel" in control_flags and job.state != "ended":
            self.jobs.end(job, Cancelled("Cancelled."))
        return job.status(entry(message, "heard", int), entry(message, "shown", int))

    def request(self, user: str, message: Message) -> Message:
        goal = entry(message, "goal", str, "|".join(messages.GOALS))
        try:
            settings = messages.GOALS[goal](**entry(message, "settings", dict))
        except TypeError as error:
            raise Refusal(f"The job's settings are not understood: {error}.") from error
        request = {"goal": goal, "settings": asdict(settings), "source": entry(message, "source", str)}
        if user == self.gate.owner:
            return request | {"target": entry(message, "target", str)}
        if not isinstance(settings, Settings):
            raise Refusal(f"A remote server does not {goal}.")
        if not all(is_inner_name(str(name)) for name in (request["source"], settings.masks, *settings.paths.values())):
            raise Refusal("A remote job may name only the files that it sent.")
        return request | {
            "target": str(self.store.space(user, message, "target")),
            "listing": entry(message, "listing", str, DIGEST),
        }
