"""Queues jobs, runs each in a worker process, and streams its events to the client that sent it."""

import queue
import threading
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import zmq

from ..isolation import Child, Outcome
from ..protocol import messages
from ..protocol.errors import Refusal
from ..protocol.events import Cancelled, Done, Ending, Event, Failed, Note, Refused
from ..protocol.settings import Settings

LONGEST_QUEUE = 100
POLL_MILLISECONDS = 30


@dataclass
class Job:
    name: str
    client: bytes
    arguments: tuple[Any, ...] = ()
    events: int = 0


def job_arguments(message: dict[str, Any]) -> tuple[Any, ...]:
    goal, capture, out = (message.get(key) for key in ("goal", "capture", "out"))
    if goal not in messages.GOALS or not isinstance(capture, str) or not isinstance(out, str):
        raise Refusal(f"A job needs a capture, an out folder, and one of the goals {', '.join(messages.GOALS)}.")
    try:
        return goal, capture, out, Settings(**message.get("settings", {}))
    except TypeError as error:
        raise Refusal(f"The job's settings are not understood: {error}.") from error


def ending_of(outcome: Outcome, out: str) -> Ending:
    if outcome.error:
        return (Refused if isinstance(outcome.error, Refusal) else Failed)(str(outcome.error))
    return Done(f"Done. The files are in {Path(out).name}.", outcome.value["files"])


class Worker:
    """A job's process, and the thread that reads it. ZeroMQ cannot poll a pipe on Windows."""

    def __init__(self, job: Job) -> None:
        self.job, self.child = job, Child("plenoprop.pipeline.jobs:run_job", *job.arguments)
        self.inbox: queue.SimpleQueue[Event] = queue.SimpleQueue()
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        for message in self.child.messages():
            self.inbox.put(ending_of(message, self.job.arguments[2]) if isinstance(message, Outcome) else message)


class Server:
    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self.socket = socket
        self.waiting: deque[Job] = deque()
        self.worker: Worker | None = None

    def serve(self, stop: threading.Event) -> None:
        try:
            while not stop.is_set():
                if self.socket.poll(POLL_MILLISECONDS):
                    client, *parts = self.socket.recv_multipart()
                    self.answer(client, parts[-1])
                if not self.worker and self.waiting:
                    self.worker = Worker(self.waiting.popleft())
                while self.worker and not self.worker.inbox.empty():
                    self.tell(self.worker.job, self.worker.inbox.get())
        finally:
            for job in self.jobs():
                self.tell(job, Failed("The server was stopped. Run the job again to resume it."))

    def jobs(self) -> list[Job]:
        return [*([self.worker.job] if self.worker else []), *self.waiting]

    def tell(self, job: Job, event: Event) -> None:
        """By the time that a client hears of an ending, the job's processes are gone."""
        if isinstance(event, Ending):
            if self.worker and self.worker.job is job:
                self.worker.child.stop()
                self.worker = None
            self.waiting = deque(other for other in self.waiting if other is not job)
        job.events += 1
        self.socket.send_multipart([job.client, messages.encode_event(job.name, job.events, event)])

    def answer(self, client: bytes, data: bytes) -> None:
        job = Job("", client)
        try:
            message = messages.decode(data)
            job.name = message["job"]
            messages.check_version(message)
            known = next((other for other in self.jobs() if other.name == job.name), None)
            if message["kind"] == "submit":
                if not known:
                    self.accept(job, message)
            elif message["kind"] == "cancel":
                if known:
                    self.tell(known, Cancelled("Cancelled."))
            else:
                raise Refusal(f"There is no request called {message['kind']}.")
        except Refusal as refusal:
            self.tell(job, Refused(str(refusal)))

    def accept(self, job: Job, message: dict[str, Any]) -> None:
        job.arguments, ahead = job_arguments(message), len(self.jobs())
        if ahead >= LONGEST_QUEUE:
            raise Refusal(f"The server already holds {LONGEST_QUEUE} jobs. Send this one later.")
        if ahead:
            self.tell(job, Note(f"Waiting behind {ahead} other job{'s' * (ahead > 1)}."))
        self.waiting.append(job)
