"""Runs one of Plenoprop's functions in a process of its own, so that native code cannot take the caller down.

The pipes carry pickles between a parent and the child that it started, and nothing else.
"""

import contextlib
import os
import pickle
import pkgutil
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import psutil

from .protocol.errors import JobError, Refusal
from .protocol.events import Listener


@dataclass
class Outcome:
    value: Any = None
    error: Exception | None = None


class Child:
    """Calls `module:function` with the arguments and a listener. It ends when its parent does."""

    def __init__(self, function: str, *arguments: Any) -> None:
        # Whatever the child leaves in its temporary folder goes, even if it is killed.
        self.scratch = tempfile.TemporaryDirectory(prefix="plenoprop-", ignore_cleanup_errors=True)
        command = [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.main()"]
        environment = {**os.environ, "TMPDIR": self.scratch.name}
        self.process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self.function = function
        pickle.dump((function, arguments), self.process.stdin)
        self.process.stdin.flush()

    def messages(self) -> Iterator[Any]:
        """Its events, then its Outcome."""
        message = None
        with self.process.stdout as pipe:
            while not isinstance(message, Outcome):
                try:
                    message = pickle.load(pipe)
                except (EOFError, pickle.UnpicklingError):
                    cause = f"stopped with status {self.process.wait()}, perhaps for want of memory"
                    message = Outcome(error=JobError(f"The process that ran {self.function} {cause}."))
                yield message

    def stop(self) -> None:
        """End it, and all that it started."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [self.process, *self.process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.scratch.cleanup()


def call(function: str, *arguments: Any, listener: Listener) -> Any:
    child = Child(function, *arguments)
    try:
        for message in child.messages():
            if not isinstance(message, Outcome):
                listener(message)
            elif message.error:
                raise message.error
            else:
                return message.value
    finally:
        child.stop()


def main() -> None:
    pipe, lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)  # what libraries print must not land among the pickles

    def send(message: Any) -> None:
        with lock:
            pipe.write(pickle.dumps(message))
            pipe.flush()

    def outlive_nobody() -> None:
        os.read(0, 1)
        os._exit(1)

    function, arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=outlive_nobody, daemon=True).start()
    try:
        send(Outcome(pkgutil.resolve_name(function)(*arguments, listener=send)))
    except (Refusal, JobError) as error:
        send(Outcome(error=error))
    except (KeyboardInterrupt, BrokenPipeError):
        pass  # the parent has heard the same, or is gone
    except Exception as error:
        traceback.print_exc()
        send(Outcome(error=JobError(f"{type(error).__name__}: {error}")))
