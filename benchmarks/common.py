"""What the benchmarks share: the real data, the plain baseline, and how a figure is printed."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

import surgery

BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64)
COMMAND = Path(sys.executable).with_name("surgery")
Feeds = Mapping[str, np.ndarray]


def data_folder() -> Path:
    if not os.environ.get("SURGERY_DATA"):
        print("Skipped: SURGERY_DATA does not name the folder with the real models and data.")
        sys.exit(0)
    return Path(os.environ["SURGERY_DATA"])


def bare(path: Path) -> onnxruntime.InferenceSession:
    """onnxruntime as it comes, with nothing from this project."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def decoded(samples: surgery.Samples) -> Feeds:
    return samples.take(np.arange(len(samples)))


def outputs(session: onnxruntime.InferenceSession, feeds: Feeds, batch: int, **extra: int) -> list:
    count = len(next(iter(feeds.values())))
    switches = {name: np.array([value]) for name, value in extra.items()}
    return [
        session.run(None, {n: a[start : start + batch] for n, a in feeds.items()} | switches)[0]
        for start in range(0, count, batch)
    ]


def best_batch(
    session: onnxruntime.InferenceSession,
    feeds: Feeds,
    tried_on: int = 128,
    sizes: Sequence[int] = BATCH_SIZES,
) -> int:
    some = {name: array[:tried_on] for name, array in feeds.items()}
    sizes = [size for size in sizes if size <= tried_on]
    outputs(session, some, max(sizes))
    return min(sizes, key=lambda size: seconds(lambda: outputs(session, some, size)))


def plain(
    path: Path,
    feeds: Feeds,
    repeats: int = 3,
    tried_on: int = 128,
    sizes: Sequence[int] = BATCH_SIZES,
) -> float:
    """Seconds for the unchanged model on decoded samples, at its best batch size."""
    session = bare(path)
    batch = best_batch(session, feeds, tried_on, sizes)
    return float(
        np.median([seconds(lambda: outputs(session, feeds, batch)) for _ in range(repeats)])
    )


def command(*arguments: object) -> tuple[float, float]:
    """Run `surgery`, and give its seconds and its peak memory in GB."""
    # A child's peak starts at its parent's size, so a small process stands between the two.
    script = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "done = subprocess.run(sys.argv[1:], capture_output=True, text=True);"
        "done.returncode and sys.exit(done.stderr);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    words = [sys.executable, "-c", script, COMMAND, *map(str, arguments)]
    elapsed, peak = subprocess.check_output(words, text=True).split()
    return float(elapsed), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9


def success(
    session: onnxruntime.InferenceSession,
    feeds: Feeds,
    concept: str,
    classes: np.ndarray,
    expected: Sequence[np.ndarray],
) -> float:
    """The share with the expected class, averaged over the sets S1 to S4 that are not empty.

    `classes` are the true ones, and `expected` those with the concept present and absent.
    """
    shares = []
    for position, wanted in zip((1, -1), expected, strict=True):
        scores = np.concatenate(outputs(session, feeds, 16, **{f"switch_{concept}": position}))
        right = scores.argmax(axis=1) == wanted
        shares += [right[own].mean() for own in (wanted == classes, wanted != classes) if own.any()]
    return float(np.mean(shares))


def report(
    what: str, value: float, *, least: float | None = None, most: float | None = None
) -> None:
    target = ""
    if least is not None:
        target = f"at least {least:g}: {'met' if value >= least else 'MISSED'}"
    if most is not None:
        target = f"at most {most:g}: {'met' if value <= most else 'MISSED'}"
    print(f"{what:<68} {value:>10.4g}  {target}".rstrip(), flush=True)
