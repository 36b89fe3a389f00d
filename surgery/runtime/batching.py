"""How to stack samples so that a model accepts them."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from surgery.graph.signature import Port
from surgery.runtime.session import Feeds, RunError

PROBE_COUNT = 3
_MAX_ARRANGEMENTS = 16


class Source(Protocol):
    """Samples, wherever they are kept."""

    def __len__(self) -> int: ...

    @property
    def nbytes(self) -> int:
        """The most memory that they hold."""

    @property
    def lengths(self) -> np.ndarray | None:
        """Each sample's length, if it varies."""

    @property
    def shared(self) -> Feeds:
        """Inputs that are the same for all samples, such as a temperature."""

    def real_tokens(self, rows: np.ndarray) -> np.ndarray | None:
        """(rows, tokens) booleans, false for padding. None if these samples have no tokens."""

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """An array for each model input, with the samples on axis 0."""


@dataclass(frozen=True)
class Batching:
    axes: dict[str, int]  # each input's sample axis
    fixed: int | None = None  # the only batch size that runs

    def stack(self, samples: Feeds) -> dict[str, np.ndarray]:
        """Turn arrays with the samples on axis 0 into feeds."""
        return {
            name: np.ascontiguousarray(
                np.moveaxis(array, 0, self.axes[name]) if self.axes[name] else array
            )
            for name, array in samples.items()
        }

    def filled(self, rows: np.ndarray) -> np.ndarray:
        """The rows, repeated if need be to fill a batch of fixed size."""
        return np.resize(rows, self.fixed or len(rows))


def probe_rows(source: Source, count: int) -> np.ndarray:
    """A few rows from far apart, as neighbours are often alike."""
    rows = np.linspace(0, len(source) - 1, count).round().astype(np.intp)
    if source.lengths is not None:
        rows[0] = source.lengths.argmax()  # sizes measured on these then hold for all
    return rows


def find_batching(
    ports: list[Port], source: Source, run: Callable[[Feeds], np.ndarray]
) -> Batching:
    """Try each way to stack samples. Declared shapes only narrow the search: they often lie."""
    one = source.take(probe_rows(source, 1))
    failure = RunError("The model's answer does not grow with the number of samples.")
    arrangements = list(itertools.islice(_arrangements(ports, one), _MAX_ARRANGEMENTS))
    arrangements.sort(key=lambda batching: batching.fixed is not None)  # as in [5 steps, N]
    singly = [Batching(batching.axes, 1) for batching in arrangements if not batching.fixed]
    for batching in arrangements + singly:
        counts = [batching.fixed] if batching.fixed else [1, PROBE_COUNT]
        try:
            answers = [run(batching.stack(source.take(probe_rows(source, n)))) for n in counts]
        except RunError as error:
            failure = error
            continue
        if answers[-1].size == answers[0].size * counts[-1] // counts[0]:
            return batching
    raise failure


def _arrangements(ports: list[Port], one: Feeds) -> Iterator[Batching]:
    names = [port.name for port in ports]
    for axes in itertools.product(*(port.sample_axes(one[port.name].shape[1:]) for port in ports)):
        lengths = [port.shape[axis] for port, axis in zip(ports, axes, strict=True) if port.shape]
        fixed = {length for length in lengths if isinstance(length, int)}
        if len(fixed) <= 1:
            yield Batching(dict(zip(names, axes, strict=True)), next(iter(fixed), None))
