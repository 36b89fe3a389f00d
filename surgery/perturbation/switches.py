"""Concepts as a game: a hidden concept's switch is set to absent, and the others are left alone."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from surgery.attribution.unsquashing import Unsquashing
from surgery.concepts.readout import Readout
from surgery.concepts.tail import Part, Tail
from surgery.data.labels import ABSENT
from surgery.graph.record import Switch
from surgery.perturbation.game import Task, Turns
from surgery.runtime.runner import Runner

_DEALT = 4096  # samples at a time
_KEPT_BYTES = 200e6


class SwitchGame:
    """`runner` has the model without its switches. What comes before them is reused."""

    text, ordered, undrawn = "every concept switched to absent", False, 0.0

    def __init__(self, runner: Runner, readout: Readout, switches: Sequence[Switch]) -> None:
        edits = [switch.edits for switch in switches]
        self.runner, self.tail = runner, Tail.after(runner, edits, readout.tensor)
        self._switched = self.tail.switched(edits)
        self._baked = np.array([switch.baked for switch in switches])
        self._unsquash, self._begun = Unsquashing.of(readout), dict[bytes, Part]()
        self.shapes = {own.input: tuple[int, ...]() for own in switches if not own.baked}
        self.largest, self.unit = (len(self.shapes),), self._unsquash.unit

    def scores(self, rows: np.ndarray) -> np.ndarray:
        part = self.tail.begin(rows)
        size = sum(tensor.nbytes for tensor in part.feeds.values())
        if len(self._begun) * size < _KEPT_BYTES:  # the same batch will be asked for again
            self._begun[rows.tobytes()] = Part(rows, {n: x.copy() for n, x in part.feeds.items()})
        return self._unsquash(self._switched(part, self._baked)[0])

    def without(self, rows: np.ndarray, hidden: np.ndarray) -> Iterator[np.ndarray]:
        """The scores of one batch, for each row of (coalitions, concepts) booleans."""
        part = self._begun.pop(rows.tobytes(), None) or self.tail.begin(rows)
        settings = np.tile(self._baked, (len(hidden), 1))
        settings[:, self._baked == 0] = ABSENT * hidden
        return (self._unsquash(self._switched(part, own)[0]) for own in settings)

    def deals(self, rows: np.ndarray) -> Iterator["SwitchDeal"]:
        return (SwitchDeal(self, rows[at : at + _DEALT]) for at in range(0, len(rows), _DEALT))


class SwitchDeal:
    def __init__(self, game: SwitchGame, rows: np.ndarray) -> None:
        self._game, self.rows, self.grid = game, rows, game.largest
        self.differs = np.ones((len(rows), 1, *self.grid), bool)

    def tasks(self, turns: Turns) -> list[Task]:
        """Every sample has the same coalitions, so a batch is some samples in one of them."""
        places = np.unique(turns.samples)
        table, rows = np.arange(len(turns.samples)).reshape(len(places), -1), self.rows[places]

        def run(batch: np.ndarray) -> int:
            own = table[np.searchsorted(rows, batch)]
            each = self._game.without(batch, turns.hidden(own[0]))
            for column, scores in zip(own.T, each, strict=True):
                turns.record(column, scores)
            return own.size

        return [functools.partial(run, batch) for batch in self._game.runner.batches(rows)]

    def spread(self, places: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
        return list(values.T)

    def pooled(self, place: int, values: Sequence[np.ndarray]) -> np.ndarray:
        return np.hstack(values)
