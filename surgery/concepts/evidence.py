"""What a switch does to samples that had no part in building it."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.kinds import EXCLUSIVE
from surgery.concepts.overlap import side_weights
from surgery.concepts.readout import Readout
from surgery.concepts.strata import Strata

Interval = tuple[float, float]


def _z(comparisons: int) -> float:
    """Standard errors for 95% intervals that hold together over so many comparisons."""
    return NormalDist().inv_cdf(1 - 0.025 / comparisons)


@dataclass(frozen=True)
class Share:
    count: int
    total: int

    @classmethod
    def of(cls, flags: np.ndarray) -> "Share":
        return cls(int(flags.sum()), flags.size)

    @property
    def share(self) -> float:
        return self.count / max(self.total, 1)

    @property
    def interval(self) -> Interval:
        return self.bounds(1)

    def bounds(self, comparisons: int) -> Interval:
        """Wilson's interval."""
        count, total, z = self.count, self.total, _z(comparisons)
        if not total:
            return 0, 1
        spread = z * math.sqrt(count * (total - count) / total + z**2 / 4)
        centre, scale = count + z**2 / 2, total + z**2
        return max((centre - spread) / scale, 0), min((centre + spread) / scale, 1)


@dataclass(frozen=True)
class Mean:
    value: float
    error: float  # its standard error
    count: int

    @classmethod
    def of(cls, values: np.ndarray) -> "Mean":
        values, count = values.astype(np.float64), len(values)
        return cls(float(values.mean()), float(values.std() / math.sqrt(max(count - 1, 1))), count)

    @property
    def interval(self) -> Interval:
        return self.bounds(1)

    def bounds(self, comparisons: int) -> Interval:
        """Student's interval, by the first terms of Fisher's expansion."""
        if self.count < 2:
            return -math.inf, math.inf
        z, freedom = _z(comparisons), self.count - 1
        t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
        return self.value - t * self.error, self.value + t * self.error


@dataclass(frozen=True)
class Effect:
    """The output with the switch at present, less that with it at absent."""

    on: str  # the target, or else the class that moves most
    mean: Mean  # of that class's probability, or of a regression's value
    size: Mean  # of each sample's largest change in any class, whatever its sign
    large: Share  # of the samples, in which that is several margins
    margin: float
    gap: float | None  # between the two sides' own outputs: what the samples alone would suggest
    pairs: Mean | None = None  # the true effect, where there are edited pairs
    miss: Mean | None = None  # by how much the switch exceeds it, on those pairs


def leading_column(differences: np.ndarray, readout: Readout) -> int:
    """Of two classes the second, as people ask about "yes"."""
    if readout.target is not None:
        return readout.target
    if differences.shape[1] == 2 and readout.kind in EXCLUSIVE:
        return 1
    return int(np.abs(differences.mean(axis=0)).argmax())


def effect(
    labels: np.ndarray,
    pairs: np.ndarray,
    readout: Readout,
    before: np.ndarray,
    after: np.ndarray,
    margin: float,
) -> Effect:
    """`before` has the samples' scores, and `after` those at present and at absent."""
    idle, present, absent = (readout.outcomes(scores) for scores in (before, *after))
    moved = present - absent
    column = leading_column(moved, readout)
    size = np.abs(moved).max(axis=1) if readout.target is None else np.abs(moved[:, column])
    idle, moved = idle[:, column], moved[:, column]
    name = readout.outcome_names[column]
    gap = float(side_weights(labels) @ idle) if labels.min() < 0 < labels.max() else None
    found = Effect(
        name, Mean.of(moved), Mean.of(size), Share.of(size > limits.LARGE * margin), margin, gap
    )
    if not len(pairs):
        return found
    true = idle[pairs[:, 0]] - idle[pairs[:, 1]]
    return replace(found, pairs=Mean.of(true), miss=Mean.of(moved[pairs].mean(axis=1) - true))


@dataclass(frozen=True)
class Change:
    """Samples whose predicted class went from one to another."""

    before: str
    after: str
    count: int


@dataclass(frozen=True)
class Response:
    """What one position of a switch does."""

    flipped: Share  # decisions changed, among the samples from the other side
    side_effect: Share  # and among those that already agree with it
    changes: tuple[Change, ...]  # of the former, the commonest first
    shift: float  # of the former, the mean distance that the output moves: see `Readout.distance`


def response(
    held: Strata, side: int, readout: Readout, before: np.ndarray, after: np.ndarray
) -> Response:
    """`before` and `after` are the scores with the switch at 0, and at `side`."""
    decisions, classes = readout.decide(after), readout.classes
    changed, agrees = decisions != held.classes, held.labels == side
    wanted = changed & ~agrees
    counts = Counter(zip(held.classes[wanted], decisions[wanted], strict=True))
    changes = (Change(classes[a], classes[b], count) for (a, b), count in counts.most_common())
    shift = float(readout.distance(before, after)[~agrees].mean())
    return Response(Share.of(changed[~agrees]), Share.of(changed[agrees]), tuple(changes), shift)
