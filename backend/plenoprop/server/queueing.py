"""The jobs that a server knows of, and the worker processes that run them, one for each device."""

import queue
import threading
from collections import OrderedDict
from dataclasses import dataclass, field

from plenoprop_kernels.backends.cards import CPU, variables_for

from ..isolation import Child, Outcome
from ..protocol.errors import Refusal
from ..protocol.events import Ending, Event, Failed, Note, Preview, Progress, Refused
from ..protocol.messages import Message, pack_event

LONGEST_QUEUE, REMEMBERED = 100, 500  # jobs that wait or run, and that have ended
LONGEST_LOG, EVENTS_AT_ONCE = 300, 50


@dataclass
class Job:
    user: str
    name: str
    request: Message  # what `pipeline.served.run` is given
    log: list[Event] = field(default_factory=list)
    latest: dict[type, tuple[int, Event]] = field(default_factory=dict)  # of the kinds that only matter while new
    shown: int = 0
    state: str = "waiting"
    control_flags: set[str] = field(default_factory=set)

    def record(self, event: Event) -> None:
        if isinstance(event, Preview) or (isinstance(event, Progress) and event.fraction < 1):
            self.shown += 1
            self.latest[type(event)] = self.shown, event
        elif len(self.log) < LONGEST_LOG or isinstance(event, Ending):
            self.log.append(event)
            self.latest.pop(type(event), None)

    def status(self, heard: int, shown: int) -> Message:
        events = [pack_event(event) for event in self.log[heard : heard + EVENTS_AT_ONCE]]
        latest = [pack_event(event) for number, event in self.latest.values() if number > shown]
        return {"state": self.state, "events": events, "latest": latest, "shown": self.shown}


class Worker:
    """A job's process, and the thread that reads it. ZeroMQ cannot poll a pipe on Windows."""

    def __init__(self, job: Job, device: str) -> None:
        self.job, self.told = job, set[str]()
        self.child = Child("plenoprop.server.worker:run", job.request, variables=variables_for(device))
        self.inbox: queue.SimpleQueue[Event] = queue.SimpleQueue()
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        for message in self.child.messages():
            if isinstance(message, Outcome) and message.error:
                message = (Refused if isinstance(message.error, Refusal) else Failed)(str(message.error))
            self.inbox.put(message.value if isinstance(message, Outcome) else message)


class Jobs:
    def __init__(self, devices: list[str]) -> None:
        self.devices = devices
        self.workers: dict[int, Worker] = {}  # by their place in `devices`
        self.open: dict[tuple[str, str], Job] = {}  # in the order in which they came
        self.ended: OrderedDict[tuple[str, str], Job] = OrderedDict()

    def find(self, user: str, name: str) -> Job | None:
        return self.open.get((user, name)) or self.ended.get((user, name))

    def accept(self, job: Job) -> Job:
        """A client that asks for what is already under way, as after its own crash, is given that job."""
        twins = (other for other in self.open.values() if (other.user, other.request) == (job.user, job.request))
        if known := self.find(job.user, job.name) or next(twins, None):
            return known
        if len(self.open) >= LONGEST_QUEUE:
            raise Refusal(f"The server already holds {LONGEST_QUEUE} jobs. Send this one later.")
        self.open[job.user, job.name] = job
        self.turn()
        if job.state == "waiting":
            job.record(Note(f"Waiting behind {len(self.open) - 1} other job{'s' * (len(self.open) > 2)}."))
        return job

    def end(self, job: Job, ending: Ending) -> None:
        """By the time that a client hears of it, the job's processes are gone."""
        for place in [place for place, worker in self.workers.items() if worker.job is job]:
            self.workers.pop(place).child.stop()
        job.record(ending)
        job.state, job.latest, job.request = "ended", {}, {}
        self.ended[job.user, job.name] = self.open.pop((job.user, job.name))
        while len(self.ended) > REMEMBERED:
            self.ended.popitem(last=False)

    def place_for(self, job: Job) -> int | None:
        """A free device of the kind that it asks for, if the server has that kind; and nobody else in its folder."""
        on_cpu = job.request["settings"]["device"] == "cpu"
        places = [place for place, device in enumerate(self.devices) if (device == CPU) == on_cpu]
        if any(worker.job.request["target"] == job.request["target"] for worker in self.workers.values()):
            return None
        return next((place for place in places or range(len(self.devices)) if place not in self.workers), None)

    def turn(self) -> None:
        for worker in list(self.workers.values()):
            for wish in worker.job.control_flags - worker.told:
                worker.child.tell(wish)
                worker.told.add(wish)
            while worker.job.state == "running" and not worker.inbox.empty():
                event = worker.inbox.get()
                self.end(worker.job, event) if isinstance(event, Ending) else worker.job.record(event)
        for job in list(self.open.values()) if len(self.workers) < len(self.devices) else []:
            if job.state == "waiting" and (place := self.place_for(job)) is not None:
                try:
                    self.workers[place], job.state = Worker(job, self.devices[place]), "running"
                except OSError as error:
                    self.end(job, Failed(f"The server could not start the job ({error.strerror})."))

    def stop(self) -> None:
        for worker in self.workers.values():
            worker.child.stop()
