"""Logistic regression on activations, and the direction in which to move them."""

from dataclasses import dataclass

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.overlap import side_weights
from surgery.concepts.ranks import rank_scores

_NEWTON_STEPS = 60


@dataclass(frozen=True, eq=False)
class FirstLayer:
    """A dense layer that reads a model's features."""

    features: np.ndarray  # (samples, features)
    # (features, neurons): what one step in each adds to the layer's sums. A step is a standard
    # deviation, or for a yes/no feature the way from one to the other.
    steps: np.ndarray
    numbers: np.ndarray  # the features that have more than two values

    @classmethod
    def of(cls, features: np.ndarray, sums: np.ndarray, rows: np.ndarray) -> "FirstLayer":
        own, sums = _finite(features[rows]), _finite(sums[rows])
        low, high = own.min(axis=0), own.max(axis=0)
        two = ((own == low) | (own == high)).all(axis=0)
        units = np.where(two, high - low, own.std(axis=0))
        scaled = (own - own.mean(axis=0))[:, units > 0] / units[units > 0]
        steps = np.linalg.lstsq(scaled, sums - sums.mean(axis=0), rcond=1e-5)[0]
        return cls(features[:, units > 0], steps, ~two[units > 0])

    def direction(
        self, widest: np.ndarray, logistic: np.ndarray, rows: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        """The edit of the features that count, as a move of the sums that `widest` scores 1.

        A feature counts if the widest margin needs it, or if a side always has the same yes or no
        for it, as no woman is a husband. The others only go with the concept in these samples.
        Where one number tells the sides by itself, the margin needs no other.
        """
        own, needed = self.steps @ logistic, np.abs(self.steps @ widest)
        one, other = (self.features[rows[labels == side]] for side in (1, -1))
        tied = np.maximum(_exceptions_missed(one, other), _exceptions_missed(other, one))
        counts = (tied > 0) | (needed >= limits.FEATURE_SHARE * needed.max())
        if (telling := self.telling(rows, labels) & self.numbers).any():
            counts = telling | (tied >= limits.SURELY_TIED)
        counts &= np.abs(own) >= limits.FEATURE_SHARE * np.abs(own).max()
        direction = (own * counts) @ self.steps
        if direction @ widest <= 0:
            direction = (self.steps @ widest) @ self.steps
        return np.asarray(direction / max(direction @ widest, 1e-300), np.float32)

    def telling(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The features that tell these samples' sides, each by itself."""
        values = np.ascontiguousarray(self.features[rows])
        accuracies = rank_scores(values, labels, 0, values.shape[1])["accuracy"]
        return np.asarray(accuracies >= limits.DETERMINES)


def _exceptions_missed(side: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Where a side always has one value: how many would not, were it like the other side."""
    return np.asarray((np.ptp(side, axis=0) == 0) * (other != side[0]).mean(axis=0) * len(side))


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values).all(axis=0), values, 0).astype(np.float64)


def principal_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The singular values that are not 0, and (neurons, those) axes. Far faster than an SVD."""
    wide = centred.shape[1] > len(centred)
    squares, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    live = squares > 1e-9 * squares[-1] + 1e-300
    spreads = np.sqrt(squares[live])
    return spreads, centred.T @ vectors[:, live] / spreads if wide else vectors[:, live]


class Basis:
    """Some activations' principal axes, in which a regression is small and well scaled.

    Distances are in steps of the features if there is a first `layer`. Otherwise each neuron
    is measured by its range, as its scale is arbitrary.
    """

    def __init__(self, values: np.ndarray, layer: FirstLayer | None = None) -> None:
        values = _finite(values)
        self._mean, ranges = values.mean(axis=0), np.ptp(values, axis=0)
        ranges[ranges == 0] = 1
        inverse = None if layer is None else np.linalg.pinv(layer.steps, rtol=1e-4)
        centred = values - self._mean
        centred = centred / ranges if inverse is None else centred @ inverse
        self._spreads, axes = principal_axes(centred)
        self._unit = np.sqrt(max(self._spreads @ self._spreads / min(centred.shape), 1e-300))
        self._points = np.hstack([centred @ axes / self._unit, np.ones((len(values), 1))])
        self._reading = axes / ranges[:, np.newaxis] if inverse is None else inverse @ axes
        self._writing = axes * ranges[:, np.newaxis] if layer is None else layer.steps.T @ axes

    def direction(self, weights: np.ndarray, power: float) -> np.ndarray:
        """The shortest move that raises the score by 1, times the covariance to this power."""
        direction = self._writing @ (self._spreads ** (2 * power) * (weights @ self._writing))
        return np.asarray(direction / max(direction @ weights, 1e-300), np.float32)

    def fit(
        self, labels: np.ndarray, penalty: float = 0.01, *, widest: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """(neurons, 1) weights and a bias. Both sides count equally, and label 0 not at all.

        A logistic fit also leans on whatever goes with a concept. The `widest` margin, by the
        squared hinge, rests on the hardest samples, in which the two part ways.
        """
        points, signs = self._points[labels != 0], labels[labels != 0].astype(np.float64)
        counts = np.abs(side_weights(signs)) * len(signs) / 2
        ridge = np.append(np.full(len(self._spreads), penalty), 1e-6)
        found, loss = np.zeros(len(ridge)), _squared_hinge if widest else _logistic

        def cost(at: np.ndarray) -> float:
            return float(counts @ loss(signs * (points @ at))[0] + ridge @ at**2 / 2)

        for _ in range(_NEWTON_STEPS):
            _, pull, bend = loss(signs * (points @ found))
            scaled = points * np.sqrt(counts * bend)[:, np.newaxis]
            slope = points.T @ (counts * signs * pull) - ridge * found
            step, before = np.linalg.solve(scaled.T @ scaled + np.diag(ridge), slope), cost(found)
            tries = (found + step / 2**halved for halved in range(30))
            found = next((own for own in tries if cost(own) < before), found)
            if slope @ step < 1e-3 * before:
                break
        weights = self._reading @ found[:-1, np.newaxis] / self._unit
        return weights.astype(np.float32), (found[-1] - self._mean @ weights).astype(np.float32)


# Each gives the loss at these margins, its slope downwards, and its curvature.
def _logistic(margins: np.ndarray) -> tuple[np.ndarray, ...]:
    wrong = np.exp(-np.logaddexp(0, margins))
    return np.logaddexp(0, -margins), wrong, wrong * (1 - wrong)


def _squared_hinge(margins: np.ndarray) -> tuple[np.ndarray, ...]:
    short = np.maximum(1 - margins, 0)
    return short**2 / 2, short, (short > 0).astype(np.float64)
