"""Hand a job's tasks to Dask's scheduler, and take the results in order."""

import contextlib
import importlib.util
import logging
import math
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from surgery.cluster.shipping import packed
from surgery.errors import SurgeryError
from surgery.runtime.device import parse_device
from surgery.runtime.runner import Runner
from surgery.runtime.workers import Progress, cores, silent

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD = 4  # tasks for each thread: enough to keep it busy, and few enough for flat memory
_BATCHES, _MAX_ROWS = 32, 32_768  # in a task
_POLL = 1.0  # seconds


class Cluster:
    """A connection to a `dask scheduler`, or with "local" a new cluster on this machine.

    Use it in a `with` block. `device` is the workers'. It waits `timeout` seconds for the
    scheduler, and as long whenever there is no worker.
    """

    def __init__(self, address: str, device: str = "auto", timeout: float = 20) -> None:
        parse_device(device)
        if not importlib.util.find_spec("distributed"):
            raise SurgeryError(
                "A cluster needs Dask. Install onnx-surgery with its cluster extra: "
                "`pip install '.[cluster]'` in a clone."
            )
        import distributed

        self.address, self._device, self._timeout = address, device, timeout
        self._closing, self._name = contextlib.ExitStack(), uuid.uuid4().hex
        target: Any = address
        if address == "local":
            target = self._closing.enter_context(
                distributed.LocalCluster(
                    n_workers=cores(),
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    memory_limit=0,  # jobs keep to their own budget
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = distributed.Client(target, timeout=timeout, set_as_default=False)
        except (OSError, ValueError) as error:
            self._closing.close()
            raise SurgeryError(
                f"Cannot reach a Dask scheduler at {address}: {str(error).rstrip('.')}. Start one "
                "with `dask scheduler`, and give the address that it prints, or `local`."
            ) from error
        self._client = self._closing.enter_context(client)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """The workers let go of the models and samples."""
        from surgery.cluster.worker import forget

        with self._closing, contextlib.suppress(Exception):  # they may be gone
            if self._client.status == "running":
                self._client.run(forget, self._name, on_error="ignore")

    @property
    def threads(self) -> list[int]:
        """Of each worker. It waits until there is one."""
        deadline = time.monotonic() + self._timeout
        with self._connected():
            while not (found := list(self._client.nthreads().values())):
                if time.monotonic() > deadline:
                    raise SurgeryError(
                        f"The cluster at {self.address} has no worker. Start some with "
                        f"`dask worker {self.address}`."
                    )
                time.sleep(_POLL / 10)
        return found

    def task_rows(self, runner: Runner, count: int, cost: int = 1) -> int:
        """How many of `count` samples make a task, if each takes `cost` runs of the model."""
        batches = _BATCHES * (1 if runner.source.lengths is None else 4)  # lengths run apart
        evenly = math.ceil(count / _AHEAD / sum(self.threads))
        return max(1, min(batches * runner.batch_size() // cost, evenly, _MAX_ROWS))

    def split(self, runner: Runner, rows: np.ndarray, cost: int = 1) -> list[np.ndarray]:
        step = self.task_rows(runner, len(rows), cost)
        return [rows[start : start + step] for start in range(0, len(rows), step)]

    def map(
        self,
        make: Callable[[], Callable[[Item], Result]],
        items: Sequence[Item],
        stage: str,
        progress: Progress = silent,
        *,
        whole: bool = False,
    ) -> Iterator[Result]:
        """Yield `make()(item)` for each item. `make` is called once on each worker.

        Tasks change nothing but their result, so Dask can run a lost one again.
        """
        from surgery.cluster.worker import work

        job, pending, sent = uuid.uuid4().hex, deque[Any](), 0
        ahead = _AHEAD * sum(self.threads)
        with self._connected():
            content = self._client.submit(bytes, packed(make), key=f"surgery-job-{job}")
            for done in range(len(items)):
                while sent < min(len(items), done + ahead):
                    arguments = self._name, job, content, self._device, whole, items[sent]
                    pending.append(
                        self._client.submit(
                            work, *arguments, key=("surgery", job, sent), priority=-sent
                        )
                    )
                    sent += 1
                while True:
                    try:
                        result = pending[0].result(timeout=_POLL)
                        break
                    except TimeoutError:
                        ahead = _AHEAD * sum(self.threads)  # workers come and go
                pending.popleft()
                progress(stage, (done + 1) / len(items))
                yield result

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        import distributed

        try:
            yield
        except distributed.KilledWorker as error:
            raise SurgeryError(
                "One task has killed several workers, probably for lack of memory. Give them more, "
                "or a lower --memory."
            ) from error
        except (OSError, distributed.CancelledError) as error:
            raise SurgeryError(f"Lost the Dask scheduler at {self.address}: {error}") from error
        except (ImportError, RuntimeError) as error:
            if "deserializ" not in str(error) and not isinstance(error, ImportError):
                raise
            raise SurgeryError(
                "The scheduler and every worker need this version of onnx-surgery, with its "
                "cluster extra."
            ) from error
