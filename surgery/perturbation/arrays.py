"""Pictures, arrays and tables as a game: a hidden feature takes a stand-in's values."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from surgery.attribution.settings import Settings
from surgery.data.features import FeatureInputs
from surgery.data.samples import Samples
from surgery.data.text import steering
from surgery.errors import SurgeryError
from surgery.perturbation.fills import choose_fill
from surgery.perturbation.game import Task, Turns
from surgery.perturbation.patches import Patches
from surgery.perturbation.scores import Scorer

_DEALT = 2**22  # elements of stand-ins that are held at a time


def layouts_of(samples: Samples, patch: int | None) -> dict[str, Patches]:
    """For each input that has features. Masks, positions and lengths only steer the model."""
    one, table = samples.take(np.arange(1)), isinstance(samples.inputs, FeatureInputs)
    if table and patch:
        raise SurgeryError("A table's features are its columns. Leave out --patch.")

    skipped = () if table else steering({name: array.shape for name, array in one.items()})
    names = [name for name in one if name not in skipped] or list(one)
    return {name: Patches.of(one[name].shape[1:], patch) for name in names}


def grid_of(layouts: Mapping[str, Patches]) -> tuple[int, ...]:
    first, *others = layouts.values()
    return (sum(own.count for own in layouts.values()),) if others else first.grid


class ArrayGame:
    def __init__(self, scorer: Scorer, samples: Samples, asked: Settings) -> None:
        self.scorer, self.samples, self.scores = scorer, samples, scorer.of_samples
        self.layouts, first = layouts_of(samples, asked.patch), np.arange(1)
        self.fill = choose_fill(samples, self.layouts, asked)
        self.text, self.undrawn, self.unit = self.fill.text, self.fill.undrawn, scorer.unit
        self.shapes = {
            n: own.shape[1:] for n, own in samples.take(first).items() if n in self.layouts
        }
        self.ordered = len(self.layouts) == 1 and not isinstance(samples.inputs, FeatureInputs)
        self.largest = grid_of(self.layouts)
        draws = ArrayDeal(self, first).differs.shape[1]
        self._step = max(1, _DEALT // (draws * sum(map(math.prod, self.shapes.values()))))

    def deals(self, rows: np.ndarray) -> Iterator["ArrayDeal"]:
        return (
            ArrayDeal(self, rows[at : at + self._step]) for at in range(0, len(rows), self._step)
        )


class ArrayDeal:
    def __init__(self, game: ArrayGame, rows: np.ndarray) -> None:
        self._game, self.rows, self.grid = game, rows, game.largest
        self._x, self._real = game.samples.take(rows), game.samples.real_tokens(rows)
        stand_ins, differing = game.fill.stand_ins(rows, self._x), []
        self._pools = {}  # the samples, and then the stand-ins: for all of them, or for each
        for name, layout in game.layouts.items():
            x, other = self._x[name][:, np.newaxis], stand_ins[name]
            if self._real is not None and self._real.shape[1:] == x.shape[2:3]:  # padding stays
                real = self._real.reshape(len(x), 1, -1, *[1] * (x.ndim - 3))
                other = np.where(real, other, x)
            differs = (x != other) & ((x == x) | (other == other))
            self._pools[name] = np.vstack([own.reshape(-1, *layout.shape) for own in (x, other)])
            differing.append(layout.summed(differs.reshape(*differs.shape[:2], *layout.shape)) > 0)
        self.differs = np.concatenate(differing, axis=2)

    def tasks(self, turns: Turns) -> list[Task]:
        batches = self._game.scorer.runner.batches(np.arange(len(turns.samples)))
        return [functools.partial(self._run, turns, batch) for batch in batches]

    def spread(self, places: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
        return [
            layout.shared(own).reshape(len(values), *self._game.shapes[name])
            for name, layout, own in self._by_input(values)
        ]

    def pooled(self, place: int, values: Sequence[np.ndarray]) -> np.ndarray:
        layouts = zip(self._game.layouts.values(), values, strict=True)
        return np.hstack([layout.summed(own.reshape(layout.shape)) for layout, own in layouts])

    def _run(self, turns: Turns, batch: np.ndarray) -> int:
        samples, draws = turns.samples[batch], turns.draws[batch]
        arrays = {n: x.take(samples, axis=0) for n, x in self._x.items() if n not in self._pools}
        for name, layout, hidden in self._by_input(turns.hidden(batch)):
            pool, count = self._pools[name], self.differs.shape[1]
            others = len(self.rows) + draws + samples * count * (len(pool) > len(self.rows) + count)
            if layout.count == 1:  # a column: strings are slow to copy, so each is taken once
                own = pool.take(np.where(hidden[:, 0], others, samples), axis=0)
            else:
                own = pool.take(samples, axis=0)
                np.copyto(own, pool.take(others, axis=0), where=layout.stretched(hidden))
            arrays[name] = own.reshape(len(batch), *self._game.shapes[name])
        real = None if self._real is None else self._real[samples]
        turns.record(batch, self._game.scorer(arrays, real))
        return len(batch)

    def _by_input(self, values: np.ndarray) -> Iterator[tuple[str, Patches, np.ndarray]]:
        start = 0
        for name, layout in self._game.layouts.items():
            yield name, layout, values[:, start : (start := start + layout.count)]
