"""Add up what a change does to pairs of samples, in memory that does not grow with them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from surgery.concepts.evidence import Mean, Share, leading_column
from surgery.concepts.readout import Readout


@dataclass(frozen=True)
class Measured:
    on: str  # the target, or else the class that moves most
    mean: Mean  # the change in its probability, or in a regression's value
    size: Mean  # of each pair's largest change in any class, whatever its sign
    flipped: Share  # decisions that changed at all
    gained: Share  # and those that changed to `on`
    lost: Share  # and away from it

    def reversed(self) -> "Measured":
        """The same pairs, taken the other way."""
        mean = replace(self.mean, value=-self.mean.value)
        return replace(self, mean=mean, gained=self.lost, lost=self.gained)


@dataclass(frozen=True)
class Agreement:
    """An edit and a switch, on the same samples."""

    edit: Mean
    switch: Mean
    correlation: float | None  # of their changes, sample by sample; None if either does not vary
    decisions: Share  # that are the same under both, over the two sides


def agreement(readout: Readout, edited: np.ndarray, switched: np.ndarray) -> Agreement:
    """Both are (2, samples, scores), at present and at absent."""
    moved = [readout.outcomes(own[0]) - readout.outcomes(own[1]) for own in (edited, switched)]
    one, other = (own[:, leading_column(moved[0], readout)] for own in moved)
    varied = min(one.std(), other.std()) > 1e-4 * np.abs([one, other]).max()
    same = readout.decide(np.concatenate(edited)) == readout.decide(np.concatenate(switched))
    correlation = float(np.corrcoef(one, other)[0, 1]) if varied else None
    return Agreement(Mean.of(one), Mean.of(other), correlation, Share.of(same))


class Tally:
    def __init__(self, readout: Readout) -> None:
        self._readout, self.count, self._flipped = readout, 0, 0
        self._sizes = np.zeros(2)  # their sum, and that of their squares
        self._columns: np.ndarray | float = 0  # for each: those two, and decisions gained and lost

    def add(self, before: np.ndarray, after: np.ndarray) -> None:
        readout = self._readout
        # By columns, as NumPy is slow along short rows, and there are often just two classes.
        moved = (readout.outcomes(after) - readout.outcomes(before)).astype(np.float64, order="F")
        sizes = (
            np.abs(moved).max(axis=1)
            if readout.target is None
            else np.abs(moved[:, readout.target])
        )
        was, now = (np.asfortranarray(readout.holds(own)) for own in (before, after))
        parts = moved, moved**2, now & ~was, was & ~now
        self._columns += np.array([part.sum(axis=0) for part in parts], np.float64)
        self._sizes += sizes.sum(), sizes @ sizes
        self._flipped += int((was != now).any(axis=1).sum())
        self.count += len(moved)

    @staticmethod
    def merged(parts: Iterable[list["Tally"]]) -> list["Tally"]:
        """Each part has the same tallies, for other samples."""
        totals = next(parts := iter(parts))
        for part in parts:
            for total, own in zip(totals, part, strict=True):
                total.count, total._flipped = total.count + own.count, total._flipped + own._flipped
                total._sizes, total._columns = (
                    total._sizes + own._sizes,
                    total._columns + own._columns,
                )
        return totals

    def result(self, column: int | None = None) -> Measured:
        totals = np.asarray(self._columns)
        column = leading_column(totals[:1], self._readout) if column is None else column
        total, squares, gained, lost = totals[:, column]
        flipped, up, down = (Share(int(n), self.count) for n in (self._flipped, gained, lost))
        mean, size = self._mean(total, squares), self._mean(*self._sizes)
        return Measured(self._readout.outcome_names[column], mean, size, flipped, up, down)

    def _mean(self, total: float, squares: float) -> Mean:
        mean = float(total / self.count)
        variance = max(squares / self.count - mean**2, 0)
        return Mean(mean, math.sqrt(variance / max(self.count - 1, 1)), self.count)
