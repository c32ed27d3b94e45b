"""The commands that serve or share out jobs: serve, pair, batch and doctor."""

import argparse
import json
import os
import signal
import socket
import threading
from dataclasses import fields
from typing import IO, Any

import platformdirs

from plenoprop_kernels.backends.cards import list_devices
from plenoprop_kernels.errors import DeviceError

from ..protocol.errors import Refusal
from ..protocol.notation import GIGABYTES, read_quantity, typed_path
from ..protocol.settings import Settings

DEVICES_HELP = "the devices that take a job each, such as 0,1 or cpu (default: all)"


def devices_named(names: str) -> list[str]:
    try:
        return list_devices(names)
    except DeviceError as error:
        raise Refusal(str(error)) from error


def add_commands(commands: Any) -> None:
    state_option = {
        "type": typed_path,
        "default": platformdirs.user_state_path("plenoprop"),
        "help": "where keys and uploads are kept",
    }
    command = commands.add_parser("serve", help="run jobs for clients, over ZeroMQ")
    command.add_argument("--listen", nargs="?", const="*", metavar="HOST:PORT", help="admit paired clients too")
    command.add_argument("--devices", default="", help=DEVICES_HELP)
    command.add_argument("--quota", default="200", metavar="GB", help="of uploads, for each paired client")
    command.add_argument(
        "--ticket", type=typed_path, help="where to write the address and keys for clients on this machine"
    )
    command.add_argument("--warm", action="store_true", help="load the libraries for the first job before it comes")
    command.add_argument("--attached", action="store_true", help="end when standard input closes")
    command.add_argument("--state", **state_option)
    command.set_defaults(handler=serve)

    command = commands.add_parser("pair", help="admit a client to `serve --listen`, and print the line that it needs")
    command.add_argument("name", metavar="NAME", help="what to know the client by")
    command.add_argument("--address", default="", metavar="HOST:PORT", help="this machine's, as the client reaches it")
    command.add_argument("--revoke", action="store_true", help="shut it out instead")
    command.add_argument("--state", **state_option)
    command.set_defaults(handler=pair)

    command = commands.add_parser("batch", help="reconstruct many captures, here or on a Dask cluster")
    command.add_argument("sources", metavar="CAPTURE_OR_TOML", type=typed_path, nargs="+")
    command.add_argument(
        "-o", "--out", metavar="FOLDER", type=typed_path, required=True, help="to hold a job folder for each"
    )
    command.add_argument("--devices", default="", help=DEVICES_HELP)
    command.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler")
    command.add_argument(
        "--tls-ca", default="", type=os.path.expanduser, metavar="FILE", help="the cluster's authority"
    )
    command.add_argument(
        "--tls-cert", default="", type=os.path.expanduser, metavar="FILE", help="this client's certificate"
    )
    command.add_argument("--tls-key", default="", type=os.path.expanduser, metavar="FILE", help="its key")
    Settings.add_options(command, defaults=False)
    command.set_defaults(handler=batch)

    command = commands.add_parser("doctor", help="show the device, and anything that is wrong")
    command.add_argument("--json", action="store_true")
    command.add_argument("--download", action="store_true", help="fetch the segmentation model, if it is not here")
    command.set_defaults(handler=doctor)


def serve(arguments: argparse.Namespace) -> None:
    from ..isolation import take_input
    from ..server.keys import KeyStore, endpoint
    from ..server.queueing import JobQueue
    from ..server.serving import Server
    from ..server.store import Store
    from ..server.transport import open_transport

    def stop_at_end_of(stream: IO[bytes]) -> None:
        while os.read(stream.fileno(), 1024):  # a buffered read would hold a lock that a normal exit needs
            pass
        stop.set()

    stop = threading.Event()
    ticket = arguments.ticket or arguments.state / "ticket.json"
    jobs = JobQueue(devices_named(arguments.devices))
    if arguments.warm:
        jobs.warm_up()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *details: stop.set())
    if arguments.attached:
        threading.Thread(target=stop_at_end_of, args=[take_input()], daemon=True).start()
    listen = endpoint(arguments.listen, "*") if arguments.listen else None
    with open_transport(ticket, listen, KeyStore(arguments.state)) as transport:
        if not arguments.attached:
            print(f"Serving on {transport.address} with {', '.join(jobs.devices)}. The ticket is {ticket}", flush=True)
        store = Store(arguments.state.resolve() / "store", read_quantity(arguments.quota, "quota", GIGABYTES) * 1e9)
        Server(transport, jobs, store).serve(stop)


def pair(arguments: argparse.Namespace) -> None:
    from ..server.keys import KeyStore, endpoint

    keys = KeyStore(arguments.state)
    if arguments.revoke:
        keys.revoke(arguments.name)
    else:
        ticket = keys.pair(arguments.name, endpoint(arguments.address, socket.gethostname()))
        print(ticket.line())


def batch(arguments: argparse.Namespace) -> int:
    from ..batch.cluster import run_on_cluster
    from ..batch.tasks import plan_tasks, run_locally
    from .display import show_table

    overrides = {
        setting.name: getattr(arguments, setting.name) for setting in fields(Settings) if setting.name in arguments
    }
    tasks = plan_tasks(arguments.sources, arguments.out, overrides)
    if arguments.scheduler:
        running = run_on_cluster(tasks, arguments.scheduler, arguments.tls_ca, arguments.tls_cert, arguments.tls_key)
    else:
        running = run_locally(tasks, devices_named(arguments.devices))
    noun = "captures" if len(tasks) > 1 else "capture"
    print(f"Running {len(tasks)} {noun}.", flush=True)
    results = {}
    for result in running:
        results[result.task] = result
        print(f"[{len(results)}/{len(tasks)}] {result.task.out.name}: {result.verdict}", flush=True)
    rows = [
        [task.out.name, results[task].verdict, f"{results[task].seconds:.0f}", results[task].text] for task in tasks
    ]
    show_table(["Capture", "Result", "Seconds", "Notes"], rows)
    verdicts = {result.verdict for result in results.values()}
    if "failed" in verdicts:
        return 1
    return 2 if "refused" in verdicts else 0


def doctor(arguments: argparse.Namespace) -> int:
    from ..commands.doctor import examine
    from .display import terminal_listener

    with terminal_listener() as listener:
        findings = examine(arguments.download, listener)
    if arguments.json:
        print(json.dumps(findings))
    else:
        lines = [f"{name.capitalize()}: {finding}" for name, finding in findings.items() if name != "problems"]
        lines += [f"Problem: {problem}" for problem in findings["problems"]]
        print("\n".join(lines))
    return 1 if findings["problems"] else 0
