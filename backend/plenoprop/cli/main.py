"""The `plenoprop` program."""

import argparse
import json
import signal
import sys

from .. import api
from ..jobfolder.result import names_of
from ..protocol.errors import JobError, Refusal, error_message
from ..protocol.events import Done, Ending, Listener, Refused
from ..protocol.notation import attach_negative_values, typed_path
from ..protocol.settings import PAPERS, CutoutSettings, EvaluateSettings, MeshSettings, RenderSettings, Settings
from . import hosting

GOAL_SUMMARIES = {
    "reconstruct": "turn a capture into a textured prop",
    "poses": "stop after the cameras and the sparse cloud",
    "train": "stop after the field",
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="plenoprop", description="Photos in, a textured prop out.")
    commands = parser.add_subparsers(dest="command", required=True)
    for goal, summary in GOAL_SUMMARIES.items():
        command = commands.add_parser(goal, help=summary, description=summary)
        command.add_argument(
            "capture", metavar="CAPTURE", help="a folder of photos or videos, a video, or a posed data set"
        )
        command.add_argument("-o", "--out", required=True, help="the job folder")
        command.add_argument(
            "--server", metavar="FILE", type=typed_path, help="run it on the server whose pairing line this holds"
        )
        Settings.add_options(command)
        command.set_defaults(handler=run_goal)

    command = commands.add_parser("render", help="render a field as pictures or a video")
    command.add_argument("job", metavar="OUT", help="a job folder, or svox2's ckpt.npz")
    command.add_argument("-o", "--out", metavar="FOLDER", required=True, help="a folder for pictures, or an .mp4 file")
    RenderSettings.add_options(command)
    command.set_defaults(handler=render)

    command = commands.add_parser("mesh", help="mesh a field that has no photos, coloured by itself")
    command.add_argument("job", metavar="CHECKPOINT", help="svox2's ckpt.npz, or a job folder")
    command.add_argument("-o", "--out", metavar="FILE", required=True, help="a .ply, .glb, .obj or .stl file")
    MeshSettings.add_options(command)
    command.set_defaults(handler=mesh)

    command = commands.add_parser("evaluate", help="score jobs on held-out views, and against a reference shape")
    command.add_argument("jobs", metavar="OUT", nargs="+", help="job folders; several are put side by side")
    command.add_argument("--json", action="store_true", help="print a list with an object for each job")
    EvaluateSettings.add_options(command)
    command.set_defaults(handler=evaluate)

    command = commands.add_parser("cutout", help="turn the masked things in a photo into light, textured sheets")
    command.add_argument("image", metavar="IMAGE", help="a picture, or a folder of numbered frames")
    command.add_argument("-o", "--out", metavar="FILE", required=True, help="a .glb or .obj file")
    CutoutSettings.add_options(command)
    command.set_defaults(handler=cutout)

    command = commands.add_parser("markers", help="make a sheet to print, which gives a job its real size and floor")
    command.add_argument("-o", "--out", metavar="FILE", required=True, help="a .pdf file")
    command.add_argument("--paper", type=str.lower, choices=PAPERS, default="a4", help="its size (default: a4)")
    command.set_defaults(handler=markers)

    command = commands.add_parser("select", help="answer clicks on a job's prop with what they select, as JSON lines")
    command.add_argument("job", metavar="OUT", help="a job folder")
    command.set_defaults(handler=select)

    hosting.add_commands(commands)
    return parser


def run_remotely(arguments: argparse.Namespace, settings: Settings, listener: Listener) -> list[str]:
    from ..protocol.client import Client
    from ..protocol.messages import Ticket

    interrupted = False

    def note_interrupt(*details: object) -> None:
        nonlocal interrupted
        interrupted = True

    ticket = Ticket.from_line(arguments.server.read_text("utf-8-sig", "replace"))
    with Client(ticket) as client:
        capture = api.absolute_path(arguments.capture)
        out = api.absolute_path(arguments.out)
        job = client.submit(capture, out, settings, arguments.command)
        signal.signal(signal.SIGINT, note_interrupt)
        while True:
            if interrupted:
                client.cancel(job)
            for _, event in client.events(wait=0.2):
                if isinstance(event, Done):
                    return event.files
                if isinstance(event, Refused):
                    raise Refusal(event.text)
                if isinstance(event, Ending):
                    raise JobError(event.text)
                listener(event)


def run_goal(arguments: argparse.Namespace) -> None:
    from .display import terminal_listener

    with terminal_listener() as listener:
        settings = Settings.taken_from(arguments)
        if arguments.server:
            written = run_remotely(arguments, settings, listener)
        else:
            report = api.run_job(arguments.command, arguments.capture, arguments.out, settings, listener)
            written = names_of(report)
    top_level = dict.fromkeys(name.partition("/")[0] for name in written)
    print(f"Wrote {', '.join(top_level)} to {arguments.out}")


def render(arguments: argparse.Namespace) -> None:
    from .display import terminal_listener

    with terminal_listener() as listener:
        written = api.render_views(arguments.job, arguments.out, RenderSettings.taken_from(arguments), listener)
    print(f"Wrote {written[0]}" if len(written) == 1 else f"Wrote {len(written)} files to {arguments.out}")


def mesh(arguments: argparse.Namespace) -> None:
    from .display import terminal_listener

    with terminal_listener() as listener:
        written = api.mesh_field(arguments.job, arguments.out, MeshSettings.taken_from(arguments), listener)
    print(f"Wrote {written}")


def evaluate(arguments: argparse.Namespace) -> None:
    from .display import show_scores, terminal_listener

    with terminal_listener() as listener:
        results = api.evaluate(arguments.jobs, EvaluateSettings.taken_from(arguments), listener)
    if arguments.json:
        print(json.dumps(results, indent=1))
    else:
        show_scores(results)


def cutout(arguments: argparse.Namespace) -> None:
    from .display import terminal_listener

    with terminal_listener() as listener:
        written = api.cut_out(arguments.image, arguments.out, CutoutSettings.taken_from(arguments), listener)
    print(f"Wrote {written[0]} to {written[-1].name}" if len(written) > 1 else f"Wrote {written[0]}")


def markers(arguments: argparse.Namespace) -> None:
    from .display import terminal_listener

    with terminal_listener() as listener:
        written = api.write_markers(arguments.out, arguments.paper, listener)
    print(f"Wrote {written}. Print it at 100%, and check its ruler.")


def select(arguments: argparse.Namespace) -> None:
    from ..commands.select import answer_clicks

    answer_clicks(api.absolute_path(arguments.job), sys.stdin.buffer, sys.stdout)


def main(argv: list[str] | None = None) -> int:
    arguments = make_parser().parse_args(attach_negative_values(sys.argv[1:] if argv is None else argv))
    try:
        return arguments.handler(arguments) or 0
    except (Refusal, JobError, OSError) as error:
        print(f"plenoprop: {error_message(error)}", file=sys.stderr)
        return 2 if isinstance(error, Refusal) else 1
    except KeyboardInterrupt:
        print("plenoprop: cancelled. The same command resumes after the last finished stage.", file=sys.stderr)
        return 1
