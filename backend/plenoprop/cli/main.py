"""The `plenoprop` program."""

import argparse
import os
import signal
import sys
import threading
from pathlib import Path

from ..pipeline import jobs
from ..protocol.errors import JobError, Refusal
from ..protocol.settings import RenderSettings, Settings

GOALS = {
    "reconstruct": "turn a capture into a textured prop",
    "poses": "stop after the cameras and the sparse cloud",
    "train": "stop after the field",
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="plenoprop", description="Photos in, a textured prop out.")
    commands = parser.add_subparsers(dest="command", required=True)
    for goal, summary in GOALS.items():
        command = commands.add_parser(goal, help=summary, description=summary)
        command.add_argument("capture", metavar="CAPTURE", help="a folder of photos, or a posed data set")
        command.add_argument("-o", "--out", required=True, help="the job folder")
        Settings.add_options(command)
        command.set_defaults(act=run_goal)

    command = commands.add_parser("render", help="render a field as pictures or a video")
    command.add_argument("job", metavar="OUT", help="a job folder, or svox2's ckpt.npz")
    command.add_argument("-o", "--out", metavar="FOLDER", required=True, help="a folder for pictures, or an .mp4 file")
    RenderSettings.add_options(command)
    command.set_defaults(act=render)

    command = commands.add_parser("serve", help="run jobs for clients on this machine, over ZeroMQ")
    command.add_argument("--ticket", type=Path, help="where to write the address and keys that a client needs")
    command.add_argument("--attached", action="store_true", help="end when standard input closes")
    command.set_defaults(act=serve)
    return parser


def run_goal(arguments: argparse.Namespace) -> None:
    from .display import showing

    with showing() as listener:
        report = jobs.run_job(
            arguments.command, arguments.capture, arguments.out, Settings.taken_from(arguments), listener
        )
    print(f"Wrote {', '.join(report['files'])} to {arguments.out}")


def render(arguments: argparse.Namespace) -> None:
    from .display import showing

    with showing() as listener:
        written = jobs.render_views(arguments.job, arguments.out, RenderSettings.taken_from(arguments), listener)
    print(f"Wrote {written[0]}" if len(written) == 1 else f"Wrote {len(written)} files to {arguments.out}")


def serve(arguments: argparse.Namespace) -> None:
    import platformdirs

    from ..server.gate import open_gate
    from ..server.serving import Server

    def watch_input() -> None:
        while os.read(0, 1024):
            pass
        stop.set()

    stop, ticket = threading.Event(), arguments.ticket or platformdirs.user_state_path("plenoprop") / "ticket.json"
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *details: stop.set())
    if arguments.attached:
        threading.Thread(target=watch_input, daemon=True).start()
    with open_gate(ticket) as (socket, address):
        if not arguments.attached:
            print(f"Serving on {address}. The ticket is {ticket}", flush=True)
        Server(socket).serve(stop)


def main(words: list[str] | None = None) -> int:
    arguments = make_parser().parse_args(words)
    try:
        arguments.act(arguments)
    except (Refusal, JobError, OSError) as error:
        print(f"plenoprop: {error}", file=sys.stderr)
        return 2 if isinstance(error, Refusal) else 1
    except KeyboardInterrupt:
        print("plenoprop: cancelled. The same command resumes after the last finished stage.", file=sys.stderr)
        return 1
    return 0
