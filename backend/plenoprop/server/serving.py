"""Answers requests. The ticket's holder names paths on this machine; a paired client reaches only its own store.

A user is known by the public key that it connected with.
"""

import threading
import time
from dataclasses import asdict

import zmq

from ..protocol import messages
from ..protocol.errors import Refusal, error_message
from ..protocol.events import Cancelled
from ..protocol.messages import DIGEST_PATTERN, Message, is_safe_name, read_entry
from ..protocol.settings import Settings
from .queueing import Job, JobQueue
from .store import Store
from .transport import Transport

POLL_MILLISECONDS = 30
EVICTION_INTERVAL_SECONDS = 3600
WORKER_FLAGS = ("previews", "enough")  # the control flags that go on to the worker; the server acts on "cancel"
NAME_PATTERN = r"[\w-]{1,64}"


class Server:
    def __init__(self, transport: Transport, jobs: JobQueue, store: Store) -> None:
        self.transport = transport
        self.jobs = jobs
        self.store = store
        self.evicted_at = -float(EVICTION_INTERVAL_SECONDS)

    def serve(self, stop: threading.Event) -> None:
        socket = self.transport.socket
        try:
            while not stop.is_set():
                if socket.poll(POLL_MILLISECONDS):
                    routing_id, *frames = socket.recv_multipart(copy=False)
                    user = str(frames[-1].get("User-Id"))
                    if self.transport.admits(user):
                        socket.send_multipart([routing_id, self.handle(user, frames[-1].bytes)], zmq.DONTWAIT)
                self.jobs.poll()
                eviction_due = time.monotonic() > self.evicted_at + EVICTION_INTERVAL_SECONDS
                if self.transport.keys and not self.jobs.active and eviction_due:
                    self.store.evict_unused()
                    self.evicted_at = time.monotonic()
        finally:
            self.jobs.stop()

    def handle(self, user: str, data: bytes) -> bytes:
        """The encoded reply to an encoded request. One that cannot be met gets a refusal."""
        sequence_number = None
        try:
            message, piece = messages.decode(data)
            if isinstance(message.get("number"), int):
                sequence_number = message["number"]
            messages.check_version(message)
            reply, piece = self.dispatch(user, message, piece)
        except Refusal as refusal:
            reply = {"refusal": str(refusal)[:2000]}
            piece = b""
        except OSError as error:
            without_path = OSError(error.errno, error.strerror)
            reply = {"refusal": f"On the server: {error_message(without_path)}"}
            piece = b""
        return messages.encode(reply | {"number": sequence_number}, piece)

    def dispatch(self, user: str, message: Message, piece: bytes) -> tuple[Message, bytes]:
        kind = read_entry(message, "kind", str, NAME_PATTERN)
        remote = user != self.transport.owner_key
        if kind == "status":
            return self.status(user, message), b""
        if kind == "submit":
            return self.submit(user, message), b""
        if remote and kind == "put":
            return self.store.put(user, message, piece), b""
        if remote and kind == "results":
            return self.store.results(user, message)
        if remote and kind == "get":
            return self.store.get(user, message)
        raise Refusal(f"There is no request called {kind}.")

    def status(self, user: str, message: Message) -> Message:
        job = self.jobs.find(user, read_entry(message, "job", str, NAME_PATTERN))
        control_flags = read_entry(message, "wishes", list)
        if not job:
            return {"state": "unknown"}
        job.control_flags.update(flag for flag in WORKER_FLAGS if flag in control_flags)
        if "cancel" in control_flags and job.state != "ended":
            self.jobs.end(job, Cancelled("Cancelled."))
        events_received = read_entry(message, "heard", int)
        last_update = read_entry(message, "shown", int)
        return job.status(events_received, last_update)

    def submit(self, user: str, message: Message) -> Message:
        name = read_entry(message, "job", str, NAME_PATTERN)
        job = self.jobs.accept(Job(user, name, self.validated_request(user, message)))
        return {"job": job.name}

    def validated_request(self, user: str, message: Message) -> Message:
        """What the worker is given, from a `submit` message."""
        goal = read_entry(message, "goal", str, "|".join(messages.GOALS))
        try:
            settings = messages.GOALS[goal](**read_entry(message, "settings", dict))
        except TypeError as error:
            raise Refusal(f"The job's settings are not understood: {error}.") from error
        request = {"goal": goal, "settings": asdict(settings), "source": read_entry(message, "source", str)}
        if user == self.transport.owner_key:
            return request | {"target": read_entry(message, "target", str)}
        if not isinstance(settings, Settings):
            raise Refusal(f"A remote server does not {goal}.")
        if not all(is_safe_name(str(name)) for name in (request["source"], settings.masks, *settings.paths.values())):
            raise Refusal("A remote job may name only the files that it sent.")
        return request | {
            "target": str(self.store.space(user, message, "target")),
            "listing": read_entry(message, "listing", str, DIGEST_PATTERN),
        }
