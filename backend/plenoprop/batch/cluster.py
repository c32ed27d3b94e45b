"""A batch on a Dask cluster whose workers share this machine's disk."""

import ipaddress
from collections.abc import Iterator
from urllib.parse import urlsplit

from ..jobfolder.folder import JobFolder
from ..protocol.errors import JobError, Refusal
from .tasks import Result, Task, run_task

RESOURCE = "GPU"
CONNECT_TIMEOUT_SECONDS = 30


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def run_on_cluster(tasks: list[Task], scheduler: str, authority: str, certificate: str, key: str) -> Iterator[Result]:
    """Dask runs whatever its peers send, so beyond loopback both ends must prove themselves by TLS."""
    scheme = "tls" if authority else "tcp"
    address = urlsplit(scheduler if "://" in scheduler else f"{scheme}://{scheduler}")
    secure = address.scheme == "tls"
    authenticated = secure and authority and certificate
    local = address.scheme == "tcp" and is_loopback(address.hostname or "")
    if not (authenticated or local):
        raise Refusal(
            f"{scheduler} must be on loopback, or be a tls:// address with --tls-ca, --tls-cert and --tls-key."
        )
    try:
        import distributed
    except ImportError as error:
        raise Refusal("A cluster needs Dask. Install Plenoprop with its `cluster` extra.") from error
    tls = {"tls_ca_file": authority, "tls_client_cert": certificate, "tls_client_key": key or None}
    security = distributed.Security(require_encryption=True, **tls) if secure else None
    try:
        client = distributed.Client(
            address.geturl(), timeout=CONNECT_TIMEOUT_SECONDS, security=security, set_as_default=False
        )
        client.wait_for_workers(1, CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise JobError(f"No scheduler with a worker answers at {scheduler} ({error}).") from error
    with client:
        workers = client.scheduler_info(-1)["workers"].values()
        if not any(worker["resources"].get(RESOURCE) for worker in workers):
            raise Refusal(f"No worker offers a {RESOURCE}. Start each with --resources {RESOURCE}=1, even on a CPU.")
        futures = {client.submit(run_task, task, {}, pure=False, resources={RESOURCE: 1}): task for task in tasks}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                result = future.result()
            except Exception as error:  # its workers kept dying, or cannot import Plenoprop
                result = Result(futures[future], "failed", 0, f"{type(error).__name__}: {error}")
            if result.verdict == "done" and not JobFolder(result.task.out).result():
                result = Result(result.task, "failed", result.seconds, "Its worker does not share this machine's disk.")
            yield result
