"""Runs one of Plenoprop's functions in a child process, so that native code cannot take the caller down.

The pipes carry pickles between a parent and the child that it started, and nothing else.
"""

import contextlib
import importlib
import os
import pickle
import pkgutil
import shutil
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import psutil

from .protocol.errors import JobError, Refusal, error_message
from .protocol.events import Listener

control_flags: set[str] = set()  # in a child: those that its parent has sent


@dataclass
class Outcome:
    value: Any = None
    error: Exception | None = None


class ChildDied(JobError):
    """A process ended without sending its Outcome."""


class Child:
    """A process that makes one call. It ends when its parent does."""

    def __init__(self, variables: dict[str, str] | None = None, preloads: Iterable[str] = ()) -> None:
        """It imports the modules `preloads` while it waits for its call."""
        # Whatever the child leaves in its temporary folder goes, even if it is killed.
        self.scratch = tempfile.TemporaryDirectory(prefix="plenoprop-", ignore_cleanup_errors=True)
        command = [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.main()", *preloads]
        environment = {**os.environ, **(variables or {}), "TMPDIR": self.scratch.name}
        self.process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def start(self, function: str, *arguments: Any) -> None:
        """Calls `module:function` with the arguments and a listener."""
        self.tell((function, arguments))

    def tell(self, message: Any) -> None:
        """After the call itself, each message is a flag that joins the child's `control_flags`."""
        with contextlib.suppress(OSError):  # a broken pipe, or EINVAL on Windows; `messages` reports its end
            self.process.stdin.write(pickle.dumps(message))
            self.process.stdin.flush()

    def messages(self) -> Iterator[Any]:
        """Its events, then its Outcome."""
        message = None
        with self.process.stdout as pipe:
            while not isinstance(message, Outcome):
                try:
                    message = pickle.load(pipe)
                except (EOFError, pickle.UnpicklingError):
                    status = self.process.wait()
                    cause = f"stopped with status {status}, perhaps for want of memory"
                    message = Outcome(error=ChildDied(f"The job's process {cause}. Run the job again to resume it."))
                yield message

    def stop(self) -> None:
        """End it, and all that it started."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [self.process, *self.process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        self.scratch.cleanup()


def call(function: str, *arguments: Any, listener: Listener, variables: dict[str, str] | None = None) -> Any:
    child = Child(variables)
    try:
        child.start(function, *arguments)
        for message in child.messages():
            if not isinstance(message, Outcome):
                listener(message)
            elif message.error:
                raise message.error
            else:
                return message.value
    finally:
        child.stop()


def take_input() -> IO[bytes]:
    """Standard input, moved aside. On Windows, importing SciPy hangs while a thread waits on the real one."""
    stream = os.fdopen(os.dup(0), "rb")
    with Path(os.devnull).open("rb") as null:
        os.dup2(null.fileno(), 0)
    return stream


def main() -> None:
    """The child's entry point."""
    from_parent = take_input()
    to_parent = os.fdopen(os.dup(1), "wb")
    lock = threading.Lock()
    os.dup2(2, 1)  # what libraries print must not land among the pickles

    def send(message: Any) -> None:
        with lock:
            to_parent.write(pickle.dumps(message))
            to_parent.flush()

    def watch_parent() -> None:
        """Collect its control flags until its pipe closes, then end this process."""
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                control_flags.add(pickle.load(from_parent))
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    scratch = os.environ["TMPDIR"]
    for module in sys.argv[1:]:
        importlib.import_module(module)
    try:
        function, arguments = pickle.load(from_parent)
    except EOFError:
        watch_parent()
    threading.Thread(target=watch_parent, daemon=True).start()
    try:
        send(Outcome(pkgutil.resolve_name(function)(*arguments, listener=send)))
    except (Refusal, JobError) as error:
        send(Outcome(error=error))
    except (KeyboardInterrupt, BrokenPipeError):
        pass  # the parent was interrupted too, or is gone
    except OSError as error:
        send(Outcome(error=JobError(error_message(error))))
    except Exception as error:
        traceback.print_exc()
        send(Outcome(error=JobError(f"{type(error).__name__}: {error}")))
    os._exit(0)  # a normal exit would wait on the thread that reads from the parent
