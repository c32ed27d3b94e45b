"""The commands that serve or share out jobs: serve, pair, batch and doctor."""

import argparse
import json
import os
import signal
import socket
import threading
from dataclasses import fields
from pathlib import Path
from typing import IO, Any

import platformdirs

from plenoprop_kernels.backends.cards import list_devices
from plenoprop_kernels.errors import DeviceError

from ..protocol.errors import Refusal
from ..protocol.settings import Settings

DEVICES = "the devices that take a job each, such as 0,1 or cpu (default: all)"


def devices_named(names: str) -> list[str]:
    try:
        return list_devices(names)
    except DeviceError as error:
        raise Refusal(str(error)) from error


def add_commands(commands: Any) -> None:
    state = {
        "type": Path,
        "default": platformdirs.user_state_path("plenoprop"),
        "help": "where keys and uploads are kept",
    }
    command = commands.add_parser("serve", help="run jobs for clients, over ZeroMQ")
    command.add_argument("--listen", nargs="?", const="*", metavar="HOST:PORT", help="admit paired clients too")
    command.add_argument("--devices", default="", help=DEVICES)
    command.add_argument("--quota", type=float, default=200, metavar="GB", help="of uploads, for each paired client")
    command.add_argument("--ticket", type=Path, help="where to write the address and keys for clients on this machine")
    command.add_argument("--attached", action="store_true", help="end when standard input closes")
    command.add_argument("--state", **state)
    command.set_defaults(act=serve)

    command = commands.add_parser("pair", help="admit a client to `serve --listen`, and print the line that it needs")
    command.add_argument("name", metavar="NAME", help="what to know the client by")
    command.add_argument("--address", default="", metavar="HOST:PORT", help="this machine's, as the client reaches it")
    command.add_argument("--revoke", action="store_true", help="shut it out instead")
    command.add_argument("--state", **state)
    command.set_defaults(act=pair)

    command = commands.add_parser("batch", help="reconstruct many captures, here or on a Dask cluster")
    command.add_argument("sources", metavar="CAPTURE_OR_TOML", type=Path, nargs="+")
    command.add_argument(
        "-o", "--out", metavar="FOLDER", type=Path, required=True, help="to hold a job folder for each"
    )
    command.add_argument("--devices", default="", help=DEVICES)
    command.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler")
    for part, meaning in (("ca", "the cluster's authority"), ("cert", "this client's certificate"), ("key", "its key")):
        command.add_argument(f"--tls-{part}", default="", metavar="FILE", help=meaning)
    Settings.add_options(command, defaults=False)
    command.set_defaults(act=batch)

    command = commands.add_parser("doctor", help="show the device, and anything that is wrong")
    command.add_argument("--json", action="store_true")
    command.set_defaults(act=doctor)


def serve(arguments: argparse.Namespace) -> None:
    from ..isolation import take_input
    from ..server.gate import open_gate
    from ..server.keys import Keys, endpoint
    from ..server.queueing import Jobs
    from ..server.serving import Server
    from ..server.store import Store

    def watch(stream: IO[bytes]) -> None:
        while os.read(stream.fileno(), 1024):  # a buffered read would hold a lock that a normal exit needs
            pass
        stop.set()

    stop, ticket, jobs = (
        threading.Event(),
        arguments.ticket or arguments.state / "ticket.json",
        Jobs(devices_named(arguments.devices)),
    )
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *details: stop.set())
    if arguments.attached:
        threading.Thread(target=watch, args=[take_input()], daemon=True).start()
    with open_gate(ticket, arguments.listen and endpoint(arguments.listen, "*"), Keys(arguments.state)) as gate:
        if not arguments.attached:
            print(f"Serving on {gate.address} with {', '.join(jobs.devices)}. The ticket is {ticket}", flush=True)
        Server(gate, jobs, Store(arguments.state.resolve() / "store", arguments.quota * 1e9)).serve(stop)


def pair(arguments: argparse.Namespace) -> None:
    from ..server.keys import Keys, endpoint

    if arguments.revoke:
        Keys(arguments.state).revoke(arguments.name)
    else:
        print(Keys(arguments.state).pair(arguments.name, endpoint(arguments.address, socket.gethostname())).line())


def batch(arguments: argparse.Namespace) -> int:
    from ..batch.cluster import run_on_cluster
    from ..batch.tasks import plan_tasks, run_here
    from .display import show_table

    given = {
        setting.name: getattr(arguments, setting.name) for setting in fields(Settings) if setting.name in arguments
    }
    tasks, results = plan_tasks(arguments.sources, arguments.out, given), {}
    if arguments.scheduler:
        running = run_on_cluster(tasks, arguments.scheduler, arguments.tls_ca, arguments.tls_cert, arguments.tls_key)
    else:
        running = run_here(tasks, devices_named(arguments.devices))
    print(f"Running {len(tasks)} capture{'s' * (len(tasks) > 1)}.", flush=True)
    for result in running:
        results[result.task] = result
        print(f"[{len(results)}/{len(tasks)}] {result.task.out.name}: {result.verdict}", flush=True)
    rows = [
        [task.out.name, results[task].verdict, f"{results[task].seconds:.0f}", results[task].text] for task in tasks
    ]
    show_table(["Capture", "Result", "Seconds", "Notes"], rows)
    verdicts = {result.verdict for result in results.values()}
    return 1 if "failed" in verdicts else 2 if "refused" in verdicts else 0


def doctor(arguments: argparse.Namespace) -> int:
    from ..commands.doctor import examine

    findings = examine()
    lines = [f"{name.capitalize()}: {finding}" for name, finding in findings.items() if name != "problems"]
    print(
        json.dumps(findings)
        if arguments.json
        else "\n".join(lines + [f"Problem: {line}" for line in findings["problems"]])
    )
    return int(bool(findings["problems"]))
