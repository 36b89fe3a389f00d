"""Spread work over the cores. onnxruntime, Pillow, NumPy and the kernels all release the GIL."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Called with a stage's name and the share of it that is done.
Progress = Callable[[str, float], None]

_CORES = ContextVar("cores", default=0)
_COUNTING, _LIMITS = threading.RLock(), list[Any]()


def silent(stage: str, done: float) -> None:
    """Report no progress."""


@contextmanager
def with_cores(count: int) -> Iterator[None]:
    """For a thread that shares the machine with others like it."""
    before = _CORES.set(count)
    try:
        yield
    finally:
        _CORES.reset(before)


def cores() -> int:
    if count := _CORES.get():
        return count
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """Yield `work(item)` in order, running only a little ahead so that memory stays flat."""
    if cores() == 1:
        yield from map(work, items)
        return
    threads = threads or cores()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    with _one_blas_thread():
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """After each product of matrices, BLAS's own threads spin, and take the cores from ours."""
    with _COUNTING:
        _LIMITS.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _COUNTING:  # whichever pool ends last restores what the first one found
            _LIMITS.pop().restore_original_limits()


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
