"""The server's job queue, and the worker processes that run its jobs, one for each device."""

import queue
import threading
from collections import OrderedDict
from dataclasses import dataclass, field

from plenoprop_kernels.backends.cards import CPU, variables_for

from ..isolation import Child, Outcome
from ..protocol.errors import Refusal
from ..protocol.events import Ending, Event, Failed, Note, Preview, Progress, Refused
from ..protocol.messages import Message, pack_event

MAX_ACTIVE_JOBS = 100  # that wait or run
MAX_ENDED_JOBS = 500  # that are remembered
MAX_LOGGED_EVENTS = 300  # for each job, besides its ending
EVENTS_PER_REPLY = 50
STAGE_MODULES = ("plenoprop.pipeline.running", "plenoprop.pipeline.prop_stages", "plenoprop.export.prop")


@dataclass
class Job:
    """Previews and unfinished progress only matter while new. They are numbered updates, and are not logged."""

    user: str
    name: str
    request: Message  # what `worker.run` is given
    log: list[Event] = field(default_factory=list)
    latest: dict[type, tuple[int, Event]] = field(default_factory=dict)  # the last update of each type, and its number
    update_count: int = 0
    state: str = "waiting"
    control_flags: set[str] = field(default_factory=set)

    def record(self, event: Event) -> None:
        if isinstance(event, Preview) or (isinstance(event, Progress) and event.fraction < 1):
            self.update_count += 1
            self.latest[type(event)] = (self.update_count, event)
        elif len(self.log) < MAX_LOGGED_EVENTS or isinstance(event, Ending):
            self.log.append(event)
            self.latest.pop(type(event), None)

    def status(self, events_received: int, last_update: int) -> Message:
        """What is new to a client that has come so far."""
        events = [pack_event(event) for event in self.log[events_received : events_received + EVENTS_PER_REPLY]]
        latest = [pack_event(event) for number, event in self.latest.values() if number > last_update]
        return {"state": self.state, "events": events, "latest": latest, "shown": self.update_count}


class Worker:
    """A job's process, and the thread that reads it. ZeroMQ cannot poll a pipe on Windows."""

    def __init__(self, job: Job, child: Child) -> None:
        self.job = job
        self.sent_flags: set[str] = set()
        self.child = child
        child.start("plenoprop.server.worker:run", job.request)
        self.inbox: queue.SimpleQueue[Event] = queue.SimpleQueue()
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        for message in self.child.messages():
            if not isinstance(message, Outcome):
                self.inbox.put(message)
            elif isinstance(message.error, Refusal):
                self.inbox.put(Refused(str(message.error)))
            elif message.error:
                self.inbox.put(Failed(str(message.error)))
            else:
                self.inbox.put(message.value)

    def send_control_flags(self) -> None:
        for flag in self.job.control_flags - self.sent_flags:
            self.child.tell(flag)
            self.sent_flags.add(flag)


class JobQueue:
    def __init__(self, devices: list[str]) -> None:
        self.devices = devices
        self.workers: dict[int, Worker] = {}  # by slot, which is an index into `devices`
        self.spares: dict[int, Child] = {}  # likewise
        self.active: dict[tuple[str, str], Job] = {}  # by user and name, in the order in which they came
        self.ended: OrderedDict[tuple[str, str], Job] = OrderedDict()

    def warm_up(self) -> None:
        """Start the first device's next process now, so that its job does not wait for the imports."""
        self.spares[0] = Child(variables_for(self.devices[0]), STAGE_MODULES)

    def find(self, user: str, name: str) -> Job | None:
        return self.active.get((user, name)) or self.ended.get((user, name))

    def accept(self, job: Job) -> Job:
        """A client that asks for what is already under way, as after its own crash, is given that job."""
        if known := self.find(job.user, job.name):
            return known
        for other in self.active.values():
            if other.user == job.user and other.request == job.request:
                return other
        if len(self.active) >= MAX_ACTIVE_JOBS:
            raise Refusal(f"The server already holds {MAX_ACTIVE_JOBS} jobs. Send this one later.")
        self.active[job.user, job.name] = job
        self.poll()
        if job.state == "waiting":
            ahead = len(self.active) - 1
            noun = "jobs" if ahead > 1 else "job"
            job.record(Note(f"Waiting behind {ahead} other {noun}."))
        return job

    def end(self, job: Job, ending: Ending) -> None:
        """By the time that a client hears of it, the job's processes are gone."""
        for slot, worker in list(self.workers.items()):
            if worker.job is job:
                del self.workers[slot]
                worker.child.stop()
        job.record(ending)
        job.state = "ended"
        job.latest = {}
        job.request = {}
        self.ended[job.user, job.name] = self.active.pop((job.user, job.name))
        while len(self.ended) > MAX_ENDED_JOBS:
            self.ended.popitem(last=False)

    def free_slot(self, job: Job) -> int | None:
        """A free device of the kind that it asks for, if the server has that kind; and nobody else in its folder."""
        if any(worker.job.request["target"] == job.request["target"] for worker in self.workers.values()):
            return None
        wants_cpu = job.request["settings"].get("device") == "cpu"
        matching = [slot for slot, device in enumerate(self.devices) if (device == CPU) == wants_cpu]
        candidates = matching or range(len(self.devices))
        return next((slot for slot in candidates if slot not in self.workers), None)

    def poll(self) -> None:
        """Passes control flags to the workers, collects their events, and starts the jobs that can start."""
        for worker in list(self.workers.values()):
            worker.send_control_flags()
            while worker.job.state == "running" and not worker.inbox.empty():
                event = worker.inbox.get()
                if isinstance(event, Ending):
                    self.end(worker.job, event)
                else:
                    worker.job.record(event)
        if len(self.workers) < len(self.devices):
            for job in list(self.active.values()):
                if job.state == "waiting":
                    self.try_start(job)

    def try_start(self, job: Job) -> None:
        slot = self.free_slot(job)
        if slot is None:
            return
        try:
            child = self.spares.pop(slot) if slot in self.spares else Child(variables_for(self.devices[slot]))
            self.workers[slot] = Worker(job, child)
        except OSError as error:
            self.end(job, Failed(f"The server could not start the job ({error.strerror})."))
        else:
            job.state = "running"

    def stop(self) -> None:
        for child in [*self.spares.values(), *(worker.child for worker in self.workers.values())]:
            child.stop()
