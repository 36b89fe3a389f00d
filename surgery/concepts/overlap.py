"""The overlap score: 1 minus the area that a neuron's present and absent densities share.

De Sousa Ribeiro and Leite (2025), with one Gaussian bandwidth for both sides: the pooled
within-side deviation times n ** -0.2, and at least a 31st of the range. The score is then half the
L1 norm of one smoothed, signed histogram.

Samples can arrive in parts, before the range is known. Each value is shared between the two
nearest nodes of a grid whose step is a power of two. When the range outgrows the grid, the
histogram moves to a coarser one, and is exactly what that one would have collected from the start.
"""

import numpy as np

from surgery.concepts import kernel
from surgery.concepts.definition import NODES

BYTES_PER_NEURON = 4 * (NODES + len(kernel.STATS))


def side_weights(labels: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 over the present samples, and to -1 over the absent ones."""
    present, absent = labels > 0, labels < 0
    weights: np.ndarray = present / present.sum() - absent / absent.sum()
    return weights


def balanced_weights(labels: np.ndarray, classes: np.ndarray) -> np.ndarray | None:
    """Side weights that give both sides the same mix of classes, if any class has both.

    A neuron that only encodes the class scores low with these.
    """
    weights = np.zeros(len(labels))
    for within in (classes == value for value in np.unique(classes)):
        if shared := min((within & (labels > 0)).sum(), (within & (labels < 0)).sum()):
            weights += shared * side_weights(labels * within)
    return weights / weights[weights > 0].sum() if weights.any() else None


class Histograms:
    """The signed histograms of a run of neurons."""

    def __init__(self, neurons: int) -> None:
        self._histograms = np.zeros((neurons, NODES), np.float32)
        self._stats = np.zeros((len(kernel.STATS), neurons), np.float32)
        self._seen = self._squares = 0.0

    def add(self, values: np.ndarray, weights: np.ndarray, start: int = 0) -> None:
        """Add samples. `values` is C-ordered float32, with these neurons from column `start`."""
        rows = np.flatnonzero(weights)
        if not len(rows):
            return
        rows = rows[np.argsort(weights[rows], kind="stable")]
        changes = np.flatnonzero(np.diff(weights[rows], prepend=0, append=0))
        bounds = np.union1d(changes, np.arange(0, len(rows), kernel.MAX_GROUP))
        shared = weights[rows[bounds[:-1]]].astype(np.float32)
        state = self._histograms, self._stats
        kernel.add_samples(*state, values, start, rows, bounds, shared, self._seen)
        self._seen += float(np.abs(weights).sum())
        self._squares += float(np.square(weights).sum())

    def scores(self) -> np.ndarray:
        """From 0 to 1. Constant neurons, and those with a value that is not finite, score 0."""
        per_side = 2 / self._squares  # the harmonic mean of the two counts, if weights are even
        scores: np.ndarray = kernel.score_histograms(self._histograms, self._stats, per_side**-0.2)
        return scores


def overlap(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Score each column of `values`, which is (samples, neurons)."""
    histograms = Histograms(values.shape[1])
    histograms.add(np.ascontiguousarray(values, np.float32), weights)
    return histograms.scores()
