"""The gap between a concept's two groups, and the columns that carry it.

A column carries the gap as far as the score moves when its value is one from the first group and
not one from the second. That takes a column that both predicts the concept and moves the score.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.evidence import Mean, leading_column
from surgery.concepts.meter import Meter
from surgery.concepts.overlap import side_weights
from surgery.concepts.ranks import rank_scores
from surgery.concepts.strata import SIDES
from surgery.concepts.tally import Measured
from surgery.data.edits import Versions
from surgery.data.features import FeatureInputs
from surgery.data.samples import Samples

_ROWS_PER_CATEGORY = 4
_MAX_GROUP, _MAX_DRAWS = 5000, 2000  # samples on each side; more would only cost time


@dataclass(frozen=True)
class Gap:
    on: str
    mean: Mean  # the output where the concept is present, less that where it is absent

    def remains(self, margin: float) -> bool:
        low, high = self.mean.interval
        return low * high > 0 and abs(self.mean.value) > margin


@dataclass(frozen=True)
class Carrier:
    column: str
    predicts: float  # how often the best rule on this column alone tells the concept
    carried: Measured


def groups(labels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    return [np.sort(rng.permutation(np.flatnonzero(labels == s))[:_MAX_GROUP]) for s in SIDES]


def gap(meter: Meter, present: np.ndarray, absent: np.ndarray, preferred: str | None) -> Gap:
    """From the two groups' scores. On the `preferred` class, unless another's is twice that."""
    one, other = (meter.readout.outcomes(scores) for scores in (present, absent))
    gaps, names = one.mean(axis=0) - other.mean(axis=0), meter.readout.outcome_names
    column = leading_column(gaps[np.newaxis], meter.readout)
    if preferred in names and abs(gaps[names.index(preferred)]) >= abs(gaps[column]) / 2:
        column = names.index(preferred)
    high, low = Mean.of(one[:, column]), Mean.of(other[:, column])
    mean = Mean(
        high.value - low.value, math.hypot(high.error, low.error), min(high.count, low.count)
    )
    return Gap(names[column], mean)


def carriers(
    meter: Meter, samples: Samples, sides: list[np.ndarray], on: str, rng: np.random.Generator
) -> list[Carrier]:
    """For every column, if the samples are features. `sides` has each group's rows."""
    inputs = samples.inputs
    if not isinstance(inputs, FeatureInputs):
        return []
    # No value is drawn twice, so that the interval also covers chance differences between groups.
    count, found = min(_MAX_DRAWS, *map(len, sides)), []
    present, absent = (rng.permutation(rows)[:count] for rows in sides)
    rows = rng.permutation(np.concatenate([present, absent]))[:count]
    for name in inputs.names:
        values = inputs.column(name)
        edited = inputs.edited(np.tile(rows, 2), name, values[np.concatenate([absent, present])])
        column = meter.readout.outcome_names.index(on)
        carried = meter.edit(Versions([name], rows, edited), samples, column)[0]
        found.append(Carrier(name, predicts(values, sides), carried))
    return found


def proxies(found: Sequence[Carrier], own: list[str], margin: float) -> list[Carrier]:
    """Those that clearly carry something and are not the concept's own, the largest first."""

    def clear(carried: Mean) -> bool:
        low, high = carried.bounds(limits.PROXY_CAUTION * len(found))
        return low * high > 0 and abs(carried.value) > limits.PROXY_SHARE * margin

    named = (c for c in found if c.column not in own and clear(c.carried.mean))
    return sorted(named, key=lambda carrier: -abs(carrier.carried.mean.value))


def predicts(values: np.ndarray, sides: list[np.ndarray]) -> float:
    """By the best threshold on a number, or the best side for each category."""
    rows, labels = np.concatenate(sides), np.repeat(SIDES, list(map(len, sides)))
    if values.dtype != object:
        numbers = np.nan_to_num(values[rows].astype(np.float32), nan=-1e38)[:, np.newaxis]
        return float(rank_scores(np.ascontiguousarray(numbers), labels, 0, 1)["accuracy"][0])
    _, codes = np.unique(values[rows].astype(str), return_inverse=True)
    if codes.max() > len(codes) / _ROWS_PER_CATEGORY:
        return 0.5  # a name or an id would fit any labels
    return float(0.5 + np.abs(np.bincount(codes, side_weights(labels))).sum() / 4)
