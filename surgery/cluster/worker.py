"""What runs on a worker. It sets a job up once, and then any of its threads takes tasks."""

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from distributed import get_worker

from surgery.cluster.shipping import unpacked
from surgery.errors import SurgeryError
from surgery.runtime.workers import with_cores


@dataclass
class _Held:
    """For one client."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    files: dict[Any, Any] = field(default_factory=dict)
    job: tuple[str, Callable[[Any], Any]] | None = None  # the latest


_HELD = defaultdict[str, _Held](_Held)


def work(client: str, job: str, content: bytes, device: str, whole: bool, item: object) -> Any:
    """A task that is `whole` uses all of the worker's threads."""
    worker, held = get_worker(), _HELD[client]
    with with_cores(worker.state.nthreads if whole else 1):
        with held.lock:
            if not held.job or held.job[0] != job:
                held.job = None  # frees its sessions
                try:
                    make = unpacked(content, device, held.files)
                except SurgeryError as error:
                    raise SurgeryError(
                        f"The worker {worker.address} cannot start the job. {error} Every worker "
                        "needs the same files, under the same paths."
                    ) from None
                held.job = job, make()
            function = held.job[1]
        try:
            return function(item)
        except (SurgeryError, OSError) as error:  # the client would take the latter for its own
            raise SurgeryError(f"On the worker {worker.address}: {error}") from None


def forget(client: str) -> None:
    _HELD.pop(client, None)
