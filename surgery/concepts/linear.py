"""Logistic regression on activations, and the direction in which to move them."""

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.overlap import side_weights

_NEWTON_STEPS = 40


def first_layer(features: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """(features, neurons): what one step in each of a layer's inputs adds to its sums.

    A step is a standard deviation, or for a yes/no feature the way from one to the other.
    """
    features, sums = _finite(features), _finite(sums)
    low, high = features.min(axis=0), features.max(axis=0)
    two = ((features == low) | (features == high)).all(axis=0)
    steps = np.where(two, high - low, features.std(axis=0))
    scaled = (features - features.mean(axis=0))[:, steps > 0] / steps[steps > 0]
    return np.asarray(np.linalg.lstsq(scaled, sums - sums.mean(axis=0), rcond=1e-5)[0])


def feature_direction(layer: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The shortest edit of the features that count, as a move of the sums that scores 1."""
    own = layer @ weights
    direction = (own * (np.abs(own) >= limits.FEATURE_SHARE * np.abs(own).max())) @ layer
    return np.asarray(direction / max(direction @ weights, 1e-300), np.float32)


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values).all(axis=0), values, 0).astype(np.float64)


class Basis:
    """Some activations' principal axes, in which a regression is small and well scaled.

    Distances are in steps of the features if `layer` is from `first_layer`. Otherwise each neuron
    is measured by its range, as its scale is arbitrary.
    """

    def __init__(self, values: np.ndarray, layer: np.ndarray | None = None) -> None:
        values = _finite(values)
        self._mean, ranges = values.mean(axis=0), np.ptp(values, axis=0)
        ranges[ranges == 0] = 1
        inverse = None if layer is None else np.linalg.pinv(layer, rtol=1e-4)
        centred = values - self._mean
        centred = centred / ranges if inverse is None else centred @ inverse
        wide = centred.shape[1] > len(centred)
        squares, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
        self._unit = np.sqrt(max(squares.mean(), 1e-300))
        live = squares > 1e-9 * squares[-1] + 1e-300
        self._spreads = np.sqrt(squares[live])
        axes = centred.T @ vectors[:, live] / self._spreads if wide else vectors[:, live]
        self._points = np.hstack([centred @ axes / self._unit, np.ones((len(values), 1))])
        self._reading = axes / ranges[:, np.newaxis] if inverse is None else inverse @ axes
        self._writing = axes * ranges[:, np.newaxis] if layer is None else layer.T @ axes

    def direction(self, weights: np.ndarray, power: float) -> np.ndarray:
        """The shortest move that raises the score by 1, times the covariance to this power."""
        direction = self._writing @ (self._spreads ** (2 * power) * (weights @ self._writing))
        return np.asarray(direction / max(direction @ weights, 1e-300), np.float32)

    def fit(self, labels: np.ndarray, penalty: float = 0.01) -> tuple[np.ndarray, np.ndarray]:
        """(neurons, 1) weights and a bias. Both sides count equally, and label 0 not at all.

        Newton's method takes less time here than importing a library's solver does.
        """
        points, signs = self._points[labels != 0], labels[labels != 0].astype(np.float64)
        counts = np.abs(side_weights(signs)) * len(signs) / 2
        ridge = np.append(np.full(len(self._spreads), penalty), 1e-6)
        found = np.zeros(len(ridge))
        for _ in range(_NEWTON_STEPS):
            wrong = np.exp(-np.logaddexp(0, signs * (points @ found)))
            scaled = points * np.sqrt(counts * wrong * (1 - wrong))[:, np.newaxis]
            slope = points.T @ (counts * signs * wrong) - ridge * found
            step = np.linalg.solve(scaled.T @ scaled + np.diag(ridge), slope)
            found += step
            if slope @ step < 1e-2 * penalty:
                break
        weights = self._reading @ found[:-1, np.newaxis] / self._unit
        return weights.astype(np.float32), (found[-1] - self._mean @ weights).astype(np.float32)
