"""Where to take gradients on the line from a baseline to a sample, and how to weight them."""

from dataclasses import dataclass

import numpy as np

STEPS = 50
MAX_STEPS = 5000  # that can be asked for
_MAX_FINER = 450  # and that a sample gets by default, if it needs them
_TOLERANCE = 0.05  # of the score's range on the line, as Sundararajan et al. advise


@dataclass(frozen=True, eq=False)
class Rule:
    places: np.ndarray  # from 0 to 1
    weights: np.ndarray


def gauss(count: int, start: float = 0, stop: float = 1) -> Rule:
    places, weights = np.polynomial.legendre.leggauss(count)
    return Rule(start + (stop - start) * (places + 1) / 2, (stop - start) * weights / 2)


def too_coarse(rule: Rule, seen: np.ndarray) -> np.ndarray:
    """`seen` is (..., places, 2): the score and its slope at 0, at the rule's places, and at 1."""
    scores, slopes = seen[..., 0], seen[..., 1]
    gaps = slopes[..., 1:-1] @ rule.weights - (scores[..., -1] - scores[..., 0])
    rounding = 1e-5 * np.abs(scores).max(axis=-1)
    return np.asarray(np.abs(gaps) > _TOLERANCE * np.ptp(scores, axis=-1) + rounding)


def finer(rule: Rule, seen: np.ndarray) -> Rule | None:
    """Three times the places, most of them where the slopes fail to account for the scores."""
    if (count := 3 * len(rule.places)) > _MAX_FINER:
        return None
    places, (scores, slopes) = np.concatenate([[0], rule.places, [1]]), seen.T
    missed = np.sqrt(np.abs(np.diff(scores) - np.diff(places) * (slopes[1:] + slopes[:-1]) / 2))
    shares = np.cumsum(missed + 1e-30)
    counts = 1 + np.diff(np.rint((count - len(missed)) * shares / shares[-1]), prepend=0)
    parts = list(map(gauss, counts.astype(int), places[:-1], places[1:]))
    return Rule(np.hstack([own.places for own in parts]), np.hstack([own.weights for own in parts]))
