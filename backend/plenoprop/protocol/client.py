"""The client's end. Nothing here starts a thread, and nothing blocks unless it is given a time to wait."""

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
from .coroutines import Answer, JobCoroutine, Request, follow
from .errors import JobError, Refusal, explained
from .events import Cancelled, Ending, Event, Failed, Note, Refused
from .messages import Ticket
from .settings import Checked, Settings
from .transfer import remote_job

REPEAT_SECONDS, WORRY_SECONDS, PATIENCE = 2.0, 6.0, 120.0
TURN_SECONDS = 0.015  # of work in one call, past any time that it was given to wait
CANCEL_SECONDS = 1.5  # that a silent server gets, before a cancelled job ends here anyway


def read_ticket(path: Path) -> Ticket:
    return Ticket(**json.loads(path.read_bytes()))


@dataclass
class Conversation:
    talk: JobCoroutine[Ending]
    control_flags: set[str]
    request: Request | None = None
    number: int = 0  # of that request
    due: float = 0.0  # when to send it, or send it again
    asked: float = field(default_factory=time.monotonic)
    worried: bool = False
    following: bool = False  # the server may be running it, and must hear of a cancel
    cancelled: float = math.inf


class Client:
    def __init__(self, ticket: Ticket, patience: float = PATIENCE) -> None:
        self.ticket, self.patience, self.numbers = ticket, patience, itertools.count(1)
        self.jobs: dict[str, Conversation] = {}
        self.arrived: list[tuple[str, Event]] = []
        self.context = zmq.Context()
        self.socket = socket = self.context.socket(zmq.DEALER)
        socket.maxmsgsize, socket.sndhwm, socket.ipv6 = (
            messages.LARGEST_LISTING + messages.LARGEST_HEADER,
            16,
            "[" in ticket.address,
        )
        socket.heartbeat_ivl, socket.heartbeat_timeout = 2000, 20_000  # so that a dead connection is made anew
        try:
            socket.curve_serverkey, socket.curve_publickey = ticket.server_key.encode(), ticket.public_key.encode()
            socket.curve_secretkey = ticket.secret_key.encode()
            socket.connect(ticket.address)
        except zmq.ZMQError as error:
            self.close()
            raise Refusal(f"The address or the keys for {ticket.address} are damaged. Pair with it again.") from error

    def submit(
        self, source: Path, target: Path, settings: Checked, goal: str = "reconstruct", previews: bool = False
    ) -> str:
        """Returns the job's id. Paths are made absolute, since the server has a working folder of its own."""
        paths = {name: str(Path(path).expanduser().absolute()) for name, path in settings.paths.items()}
        job, settings, control_flags = uuid.uuid4().hex, replace(settings, **paths), {"previews"} if previews else set()
        if not self.ticket.remote:
            places = {"source": str(source.absolute()), "target": str(target.absolute())}
            talk = follow(job, {"goal": goal, "settings": asdict(settings), **places}, control_flags)
        elif isinstance(settings, Settings):
            talk = remote_job(job, goal, source, target, settings, control_flags)
        else:
            raise Refusal(f"A remote server does not {goal}. Set up a backend on this machine for that.")
        self.jobs[job] = Conversation(talk, control_flags)
        return job

    def cancel(self, job: str) -> None:
        if own := self.jobs.get(job):
            own.control_flags.add("cancel")
            own.cancelled = min(own.cancelled, time.monotonic())
            if not own.following:
                self.end(job, Cancelled("Cancelled."))

    def enough(self, job: str) -> None:
        """Stop training, and go on to the mesh."""
        if own := self.jobs.get(job):
            own.control_flags.add("enough")

    def end(self, job: str, ending: Ending) -> None:
        self.jobs.pop(job).talk.close()
        self.arrived.append((job, ending))

    def advance(self, job: str, answer: Answer | None) -> None:
        own = self.jobs[job]
        try:
            if answer:
                messages.check_version(answer[0])
                if "refusal" in answer[0]:
                    raise Refusal(str(answer[0]["refusal"]))
            step, own.request = own.talk.send(answer), None  # type: ignore[arg-type]
        except StopIteration as stop:
            return self.end(job, stop.value)
        except Refusal as refusal:
            return self.end(job, Refused(str(refusal)))
        except (JobError, OSError) as error:
            return self.end(job, Failed(explained(error)))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            return self.end(job, Failed(f"The server's answer makes no sense ({error!r}). Check its version."))
        if isinstance(step, Request):
            own.request, own.number, own.worried = step, next(self.numbers), False
            own.following = step.message["kind"] in ("submit", "status")
            own.due = own.asked = time.monotonic() + step.delay
        elif step:
            self.arrived.append((job, step))
        return None

    def ask(self, job: str, request: Request) -> None:
        own, now, where = self.jobs[job], time.monotonic(), self.ticket.address.removeprefix("tcp://")
        if now >= own.due:
            with contextlib.suppress(zmq.Again):
                self.socket.send(messages.encode(request.message | {"number": own.number}, request.piece), zmq.DONTWAIT)
            own.due = now + REPEAT_SECONDS
        if now > own.cancelled + CANCEL_SECONDS:
            self.end(job, Cancelled("Cancelled. The server has not confirmed it."))
        elif now > own.asked + self.patience:
            remedy = "Check that it is running and still admits this key, and run the job again to resume it."
            self.end(job, Failed(f"The server at {where} has not answered for {self.patience:.0f} s. {remedy}"))
        elif now > own.asked + WORRY_SECONDS and not own.worried:
            own.worried = True
            self.arrived.append((job, Note(f"The server at {where} is not answering. Still trying.")))

    def listen(self, seconds: float) -> bool:
        if not self.socket.poll(math.ceil(1000 * max(seconds, 0))):
            return False
        with contextlib.suppress(Refusal):
            answer = messages.decode(self.socket.recv())
            for job, own in list(self.jobs.items()):
                if own.request and answer[0].get("number", own.number) == own.number:
                    self.advance(job, answer)
        return True

    def events(self, wait: float = 0) -> list[tuple[str, Event]]:
        """All that has happened, with each event's job, after waiting up to `wait` seconds for the first.

        Jobs move on only during this call, so make it often.
        """
        began = time.monotonic()
        while self.jobs and (left := began + (0 if self.arrived else wait) + TURN_SECONDS - time.monotonic()) > 0:
            for job, own in list(self.jobs.items()):
                self.ask(job, own.request) if own.request else self.advance(job, None)
            now = time.monotonic()
            if all(own.request for own in self.jobs.values()):
                soonest = min((own.due for own in self.jobs.values()), default=now) - now
                if all(own.asked > now + left for own in self.jobs.values()) and (self.arrived or not wait):
                    break  # nothing is due in this turn
                self.listen(min(left, soonest, 0.1))
        arrived, self.arrived = self.arrived, []
        return arrived

    def close(self) -> None:
        for own in self.jobs.values():
            own.talk.close()
        self.context.destroy(linger=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
