"""What a switch does to samples that had no part in building it."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from surgery.concepts.readout import Readout
from surgery.concepts.strata import Strata

_Z = 1.96  # for 95% intervals


@dataclass(frozen=True)
class Share:
    """How many decisions changed, out of how many."""

    changed: int
    total: int

    @classmethod
    def of(cls, changed: np.ndarray) -> "Share":
        return cls(int(changed.sum()), changed.size)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval."""
        count, total = self.changed, self.total
        if not total:
            return 0, 1
        spread = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4)
        centre, scale = count + _Z**2 / 2, total + _Z**2
        return max((centre - spread) / scale, 0), min((centre + spread) / scale, 1)


@dataclass(frozen=True)
class Move:
    """Samples whose predicted class went from one to another."""

    before: str
    after: str
    count: int


@dataclass(frozen=True)
class Response:
    """What one position of a switch does."""

    effect: Share  # on the samples from the other side
    side_effect: Share  # on those that already agree with it
    moves: tuple[Move, ...]  # of the former, the commonest first
    shift: float  # of the former, the mean distance that the output moves: see `Readout.distance`


def response(
    held: Strata, side: int, readout: Readout, before: np.ndarray, after: np.ndarray
) -> Response:
    """`before` and `after` are the scores with the switch at 0, and at `side`."""
    decisions, classes = readout.decide(after), readout.classes
    changed, agrees = decisions != held.classes, held.labels == side
    wanted = changed & ~agrees
    counts = Counter(zip(held.classes[wanted], decisions[wanted], strict=True))
    moves = (Move(classes[a], classes[b], count) for (a, b), count in counts.most_common())
    shift = float(readout.distance(before, after)[~agrees].mean())
    return Response(Share.of(changed[~agrees]), Share.of(changed[agrees]), tuple(moves), shift)
