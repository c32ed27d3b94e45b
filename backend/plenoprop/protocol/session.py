"""One job, on a server of its own or a paired one, polled by a `pump` that never blocks. The add-on needs no more."""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from .client import Client, read_ticket
from .errors import Refusal
from .events import Cancelled, Ending, Event, Failed
from .messages import Ticket

START_TIMEOUT_SECONDS = 60


def start_program(command: list[str], log: Path, **variables: str) -> "subprocess.Popen[bytes]":
    """With no window, and without the host's own Python settings, which would point it at the wrong libraries."""
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONHOME", "PYTHONPATH")}
    with log.open("wb") as stream:
        flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=stream,
            stderr=stream,
            env=environment | variables,
            creationflags=flags,
        )


class LocalServer:
    """It ends when its standard input closes, so it cannot outlive this process."""

    def __init__(self, program: str, warm: bool = False) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="plenoprop-", ignore_cleanup_errors=True)
        self.ticket_file = Path(self.scratch.name, "ticket.json")
        self.log_file = Path(self.scratch.name, "server.log")
        command = [program, "serve", "--attached", "--ticket", str(self.ticket_file), *["--warm"] * warm]
        try:
            self.process = start_program(command, self.log_file)
        except OSError as error:
            self.scratch.cleanup()
            advice = "Set one up in the add-on's preferences, or name its `plenoprop` program there."
            raise Refusal(f"The backend {program} cannot be started ({error.strerror}). {advice}") from error

    def close(self, patience: float) -> None:
        """It is killed if it has not stopped in so many seconds."""
        if self.process.stdin:
            self.process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        self.process.kill()
        self.process.wait()
        self.scratch.cleanup()


class Session:
    def __init__(self, backend: str | LocalServer | Ticket, *request: Any, previews: bool = False) -> None:
        """`backend` is a `plenoprop` program, a server to use once, or a paired one. `request` is `Client.submit`'s."""
        self.request = request
        self.previews = previews
        self.began = time.monotonic()
        self.job = ""
        self.cancelled = False
        self.client: Client | None = None
        self.server: LocalServer | None = None
        if isinstance(backend, Ticket):
            try:
                self.connect(backend)
            except (Refusal, OSError):
                self.close()
                raise
        else:
            self.server = LocalServer(backend) if isinstance(backend, str) else backend

    def connect(self, ticket: Ticket) -> None:
        self.client = Client(ticket)
        self.job = self.client.submit(*self.request, previews=self.previews)  # type: ignore[misc]

    def pump(self) -> list[Event]:
        """The events since the last call. The last of all is an Ending."""
        exit_status = self.server.process.poll() if self.server else None
        if self.cancelled and not self.client:
            return [Cancelled("Cancelled.")]
        if not self.client and self.server and self.server.ticket_file.exists():
            try:
                self.connect(read_ticket(self.server.ticket_file))
            except (Refusal, TypeError, ValueError):
                return [Failed("The backend is of another version. Set it up again in the add-on's preferences.")]
        events = [event for _, event in self.client.events()] if self.client else []
        if any(isinstance(event, Ending) for event in events):
            return events
        if self.server and exit_status is not None:
            text = f"The backend stopped with status {exit_status}. Run the job again to resume it."
            last_logged = self.server.log_file.read_text(errors="replace").strip().splitlines()[-1:]
            events.append(Failed(" ".join([text, *last_logged])))
        elif not self.client and time.monotonic() - self.began > START_TIMEOUT_SECONDS:
            text = f"The backend did not answer in {START_TIMEOUT_SECONDS} s. Check that it is the `plenoprop` program."
            events.append(Failed(text))
        return events

    def cancel(self) -> None:
        self.cancelled = True
        if self.client:
            self.client.cancel(self.job)

    def enough(self) -> None:
        if self.client:
            self.client.enough(self.job)

    def close(self) -> None:
        """A job that is still running gets time to be stopped in good order. An idle server needs none."""
        busy = bool(self.client and self.client.jobs)
        if self.client:
            self.client.close()
        if self.server:
            self.server.close(3 if busy else 0)
