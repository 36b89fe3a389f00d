"""What every explanation method is asked, and what it gives back."""

from dataclasses import dataclass

import numpy as np

PREDICTED = -1  # in place of a class: each sample's own


@dataclass(frozen=True, eq=False)
class Aim:
    """For each sample, the score to explain: a class's, less that of any rival."""

    classes: np.ndarray
    rivals: np.ndarray | None = None

    def pick(self, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """From these samples' scores for every class."""
        each = np.arange(len(rows))
        own = scores[each, self.classes[rows]].astype(np.float64)
        return np.asarray(own if self.rivals is None else own - scores[each, self.rivals[rows]])


@dataclass(frozen=True, eq=False)
class Part:
    """Some samples' results."""

    rows: np.ndarray
    values: list[np.ndarray]  # for each explained tensor, samples first
    classes: np.ndarray
    scores: np.ndarray
    starts: np.ndarray  # the scores at the baseline, where a method has one
    evaluations: np.ndarray  # of the model, or of its gradient
    errors: list[np.ndarray] | None = None  # like `values`, if anything was left to chance
    largest_errors: np.ndarray | float = 0  # of any feature

    @property
    def sums(self) -> np.ndarray:
        flat = (own.reshape(len(own), -1) for own in self.values)
        return np.asarray(sum(own.sum(axis=1, dtype=np.float64) for own in flat))
