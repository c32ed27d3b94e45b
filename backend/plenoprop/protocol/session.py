"""One job on a server of its own, driven by a pump that never blocks. This is all that the add-on needs."""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

from .client import Client, read_ticket
from .errors import Refusal
from .events import Cancelled, Ending, Event, Failed
from .settings import Settings

PATIENCE = 60  # seconds for a server to start


class Session:
    """The server ends when its standard input closes, so it cannot outlive this process, however that ends."""

    def __init__(self, program: str, capture: Path, out: Path, settings: Settings) -> None:
        self.request, self.began = (capture, out, settings), time.monotonic()
        self.client: Client | None = None
        self.job = ""
        self.cancelled = False
        self.scratch = tempfile.TemporaryDirectory(prefix="plenoprop-", ignore_cleanup_errors=True)
        self.ticket, self.log = Path(self.scratch.name, "ticket.json"), Path(self.scratch.name, "server.log")
        # The host's own Python settings would point the backend at the wrong libraries.
        environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONHOME", "PYTHONPATH")}
        try:
            with self.log.open("wb") as log:
                self.server = subprocess.Popen(
                    [program, "serve", "--attached", "--ticket", str(self.ticket)],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=environment,
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        except OSError as error:
            self.scratch.cleanup()
            advice = "Name its `plenoprop` program in the add-on's preferences, or in PLENOPROP_BACKEND."
            raise Refusal(f"The backend {program} cannot be started ({error.strerror}). {advice}") from error

    def pump(self) -> list[Event]:
        """The events since the last call. The last of all is an Ending."""
        alive = self.server.poll() is None
        if self.cancelled and not self.client:
            return [Cancelled("Cancelled.")]
        if not self.client and self.ticket.exists():
            self.client = Client(read_ticket(self.ticket))
            self.job = self.client.submit(*self.request)
        events = [event for _, event in self.client.events()] if self.client else []
        if any(isinstance(event, Ending) for event in events):
            return events
        if not alive:
            said = self.log.read_text(errors="replace").strip().splitlines()[-1:]
            stopped = f"The backend stopped with status {self.server.returncode}. Run the job again to resume it."
            events.append(Failed(" ".join([stopped, *said])))
        elif not self.client and time.monotonic() - self.began > PATIENCE:
            events.append(
                Failed(f"The backend did not answer in {PATIENCE} s. Check that it is the `plenoprop` program.")
            )
        return events

    def cancel(self) -> None:
        self.cancelled = True
        if self.client:
            self.client.cancel(self.job)

    def close(self) -> None:
        if self.client:
            self.client.close()
        if self.server.stdin:
            self.server.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.server.wait(3 if self.client else 0)
        self.server.kill()
        self.server.wait()
        self.scratch.cleanup()
