"""The client's end: a ZeroMQ DEALER socket, and an event loop that drives one coroutine for each job.

A request is sent again until it is answered. Nothing here starts a thread, and nothing blocks unless it is given a
time to wait.
"""

import contextlib
import itertools
import json
import math
import time
import uuid
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import zmq

from . import messages
from .coroutines import JobCoroutine, Reply, Request, submit_and_follow
from .errors import JobError, Refusal, error_message
from .events import Cancelled, Ending, Event, Failed, Note, Refused
from .messages import Ticket
from .settings import BaseSettings, Settings
from .transfer import remote_job

RESEND_SECONDS = 2.0
WARNING_SECONDS = 6.0  # without a reply, before the user is told
TIMEOUT_SECONDS = 120.0  # without a reply, before the job fails
TIME_SLICE_SECONDS = 0.015  # of work in one call, past any time that it was given to wait
CANCEL_SECONDS = 1.5  # that a silent server gets, before a cancelled job ends here anyway


def read_ticket(path: Path) -> Ticket:
    return Ticket(**json.loads(path.read_bytes()))


@dataclass
class JobState:
    """A job's coroutine, and the one request that it may be waiting on. Times are on the monotonic clock."""

    coroutine: JobCoroutine[Ending]
    control_flags: set[str]
    request: Request | None = None
    sequence_number: int = 0  # of that request
    next_send_at: float = 0.0
    first_send_at: float = field(default_factory=time.monotonic)
    warned: bool = False  # that the server is not answering
    on_server: bool = False  # the server may be running it, and must hear of a cancel
    cancelled_at: float = math.inf


class Client:
    def __init__(self, ticket: Ticket, patience: float = TIMEOUT_SECONDS) -> None:
        """A job fails when one of its requests has had no reply for `patience` seconds."""
        self.ticket = ticket
        self.patience = patience
        self.sequence_numbers = itertools.count(1)
        self.jobs: dict[str, JobState] = {}
        self.pending_events: list[tuple[str, Event]] = []
        self.context = zmq.Context()
        self.socket = self.context.socket(zmq.DEALER)
        self.socket.maxmsgsize = messages.MAX_LISTING_BYTES + messages.MAX_HEADER_BYTES
        self.socket.sndhwm = 16
        self.socket.ipv6 = "[" in ticket.address
        self.socket.heartbeat_ivl = 2000  # milliseconds; so that a dead connection is made anew
        self.socket.heartbeat_timeout = 20_000
        try:
            self.socket.curve_serverkey = ticket.server_key.encode()
            self.socket.curve_publickey = ticket.public_key.encode()
            self.socket.curve_secretkey = ticket.secret_key.encode()
            self.socket.connect(ticket.address)
        except zmq.ZMQError as error:
            self.close()
            raise Refusal(f"The address or the keys for {ticket.address} are damaged. Pair with it again.") from error

    def submit(
        self, source: Path, target: Path, settings: BaseSettings, goal: str = "reconstruct", previews: bool = False
    ) -> str:
        """Returns the job's id. Paths are made absolute, since the server has a working folder of its own."""
        absolute_paths = {name: str(Path(path).expanduser().absolute()) for name, path in settings.paths.items()}
        job = uuid.uuid4().hex
        settings = replace(settings, **absolute_paths)
        control_flags = {"previews"} if previews else set()
        if not self.ticket.remote:
            submission = {
                "goal": goal,
                "settings": asdict(settings),
                "source": str(source.absolute()),
                "target": str(target.absolute()),
            }
            coroutine = submit_and_follow(job, submission, control_flags)
        elif isinstance(settings, Settings):
            coroutine = remote_job(job, goal, source, target, settings, control_flags)
        else:
            raise Refusal(f"A remote server does not {goal}. Set up a backend on this machine for that.")
        self.jobs[job] = JobState(coroutine, control_flags)
        return job

    def cancel(self, job: str) -> None:
        if state := self.jobs.get(job):
            state.control_flags.add("cancel")
            state.cancelled_at = min(state.cancelled_at, time.monotonic())
            if not state.on_server:
                self.end(job, Cancelled("Cancelled."))

    def enough(self, job: str) -> None:
        """Stop training, and go on to the mesh."""
        if state := self.jobs.get(job):
            state.control_flags.add("enough")

    def end(self, job: str, ending: Ending) -> None:
        self.jobs.pop(job).coroutine.close()
        self.pending_events.append((job, ending))

    def resume(self, job: str, reply: Reply | None) -> None:
        """Runs the job's coroutine to its next yield, with the reply to its request if it made one."""
        state = self.jobs[job]
        try:
            if reply:
                header, _ = reply
                messages.check_version(header)
                if "refusal" in header:
                    raise Refusal(str(header["refusal"]))
            yielded = state.coroutine.send(reply)  # type: ignore[arg-type]
        except StopIteration as stop:
            return self.end(job, stop.value)
        except Refusal as refusal:
            return self.end(job, Refused(str(refusal)))
        except (JobError, OSError) as error:
            return self.end(job, Failed(error_message(error)))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            return self.end(job, Failed(f"The server's answer makes no sense ({error!r}). Check its version."))
        state.request = None
        if isinstance(yielded, Request):
            state.request = yielded
            state.sequence_number = next(self.sequence_numbers)
            state.warned = False
            state.on_server = yielded.message["kind"] in ("submit", "status")
            state.first_send_at = time.monotonic() + yielded.delay
            state.next_send_at = state.first_send_at
        elif yielded:
            self.pending_events.append((job, yielded))
        return None

    def send_if_due(self, job: str, request: Request) -> None:
        """Also acts on the job's timeouts."""
        state = self.jobs[job]
        now = time.monotonic()
        server = self.ticket.address.removeprefix("tcp://")
        if now >= state.next_send_at:
            data = messages.encode(request.message | {"number": state.sequence_number}, request.piece)
            with contextlib.suppress(zmq.Again):
                self.socket.send(data, zmq.DONTWAIT)
            state.next_send_at = now + RESEND_SECONDS
        if now > state.cancelled_at + CANCEL_SECONDS:
            self.end(job, Cancelled("Cancelled. The server has not confirmed it."))
        elif now > state.first_send_at + self.patience:
            remedy = "Check that it is running and still admits this key, and run the job again to resume it."
            self.end(job, Failed(f"The server at {server} has not answered for {self.patience:.0f} s. {remedy}"))
        elif now > state.first_send_at + WARNING_SECONDS and not state.warned:
            state.warned = True
            self.pending_events.append((job, Note(f"The server at {server} is not answering. Still trying.")))

    def receive(self, seconds: float) -> None:
        """Waits for one reply, and resumes the job that it is for. One without a number is for every job."""
        if not self.socket.poll(math.ceil(1000 * max(seconds, 0))):
            return
        with contextlib.suppress(Refusal):
            header, piece = messages.decode(self.socket.recv())
            for job, state in list(self.jobs.items()):
                if state.request and header.get("number", state.sequence_number) == state.sequence_number:
                    self.resume(job, (header, piece))

    def events(self, wait: float = 0) -> list[tuple[str, Event]]:
        """All that has happened, with each event's job, after waiting up to `wait` seconds for the first.

        Jobs move on only during this call, so make it often.
        """
        began = time.monotonic()
        while self.jobs:
            deadline = began + (0 if self.pending_events else wait) + TIME_SLICE_SECONDS
            seconds_left = deadline - time.monotonic()
            if seconds_left <= 0:
                break
            for job, state in list(self.jobs.items()):
                if state.request:
                    self.send_if_due(job, state.request)
                else:
                    self.resume(job, None)
            now = time.monotonic()
            states = self.jobs.values()
            if all(state.request for state in states):
                nothing_due = all(state.first_send_at > now + seconds_left for state in states)
                if nothing_due and (self.pending_events or not wait):
                    break
                next_send_at = min((state.next_send_at for state in states), default=now)
                self.receive(min(seconds_left, next_send_at - now, 0.1))
        events = self.pending_events
        self.pending_events = []
        return events

    def close(self) -> None:
        for state in self.jobs.values():
            state.coroutine.close()
        self.context.destroy(linger=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
