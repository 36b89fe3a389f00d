"""Consistent selection: choose a switch's neurons without knowing what it should do.

Telling a model what it already perceives should change nothing, and telling it the opposite may.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.overlap import balanced_weights, overlap, side_weights
from surgery.concepts.readout import Readout
from surgery.concepts.strata import SIDES, Strata
from surgery.concepts.tail import Tail
from surgery.runtime.workers import in_parallel

_TRIAL_SAMPLES = 64  # on each side
_GROUPS = 100  # that the candidates are tried in, at the finest and if the tail is cheap enough
_FEWEST_GROUPS = 8
_TRIALS_PER_GROUP = 5
_FREE_WORK = 1e11  # multiplications: a few seconds
_MODEL_RUNS = 4  # over all samples, that the trials may otherwise cost


@dataclass(frozen=True, eq=False)
class Choice:
    neurons: np.ndarray  # sorted, in the tail's numbering
    values: np.ndarray  # (2, neurons): for present and absent; NaN where one leaves it alone


def rank(activations: np.ndarray, fit: Strata) -> np.ndarray:
    """The neurons that separate the sides at all, the best first.

    The class-balanced score counts as much as the plain one, to put the concept before the class.
    """
    scores = overlap(activations, side_weights(fit.labels))
    if (balanced := balanced_weights(fit.labels, fit.classes)) is not None:
        scores += overlap(activations, balanced) * (scores > 0)
    return np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]


def medians(activations: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.stack([np.median(activations[labels == side], axis=0) for side in SIDES])


def take_top(tail: Tail, fit: Strata, count: int) -> Choice:
    """The best neurons by score, with no search and no regard for side effects."""
    activations = tail.activations[fit.rows]
    neurons = np.sort(rank(activations, fit)[:count])
    return Choice(neurons, medians(activations[:, neurons], fit.labels))


def select(
    tail: Tail, readout: Readout, fit: Strata, rng: np.random.Generator, *, confounded: bool
) -> Choice:
    """Find neurons that serve both positions of the switch, then let each position add more.

    Sharing comes first, as one position alone can gain by forcing a class, which only a
    `confounded` switch may do. Adding comes second, as a concept can settle more when present than
    when absent: a passenger car means that the train is not empty, and its absence means nothing.
    """
    activations = tail.activations[fit.rows]
    candidates = rank(activations, fit)[: limits.CANDIDATES]
    values = medians(activations[:, candidates], fit.labels)
    trials = _Trials(tail, readout, fit, rng)
    places = tail.site_of(candidates)
    affordable = max(_FREE_WORK, _MODEL_RUNS * len(fit) * tail.model_cost)
    groups = affordable / (_TRIALS_PER_GROUP * 2 * _TRIAL_SAMPLES * tail.cost)
    fine = max(1, int(np.ceil(len(candidates) / np.clip(groups, _FEWEST_GROUPS, _GROUPS))))

    def gain(mask: np.ndarray, positions: Sequence[int] = (0, 1)) -> float:
        gains = (trials.gain(SIDES[p], candidates[mask], values[p, mask]) for p in positions)
        return sum(gains) - limits.NEURON_COST * int(mask.sum())

    def extended(position: int) -> np.ndarray:
        sizes = (len(candidates), 16 * fine, 4 * fine, fine)
        return _climb(lambda mask: gain(mask, [position]), shared, _groups(places, sizes))

    shared = _climb(gain, np.zeros(len(candidates), bool), _groups(places, (4 * fine, fine)))
    masks = np.stack([shared, shared])
    if confounded or gain(shared) >= limits.MIN_GAIN:
        masks = np.stack(list(in_parallel(extended, (0, 1))))
    chosen = np.flatnonzero(masks.any(axis=0))
    chosen = chosen[np.argsort(candidates[chosen])]
    return Choice(candidates[chosen], np.where(masks, values, np.float32("nan"))[:, chosen])


def _groups(places: np.ndarray, sizes: Sequence[int]) -> Iterator[np.ndarray]:
    """Neighbours in rank within one site, coarse to fine. Neurons often only act together."""
    for size in sizes:
        for place in np.unique(places):
            own = np.flatnonzero(places == place)
            yield from np.split(own, range(size, len(own), size))


def _climb(
    gain: Callable[[np.ndarray], float], kept: np.ndarray, groups: Iterator[np.ndarray]
) -> np.ndarray:
    """Add or drop each group in turn if that gains, never dropping what is `kept`."""
    mask, best = kept, gain(kept)
    for group in groups:
        for state in (True, False):
            tried = mask.copy()
            tried[group] = state | kept[group]
            if (tried != mask).any() and (score := gain(tried)) > best:
                mask, best = tried, score
                break
    return mask


class _Trials:
    """Scores one position of a switch on some of the fitting samples."""

    def __init__(self, tail: Tail, readout: Readout, fit: Strata, rng: np.random.Generator) -> None:
        self._tail, self._readout = tail, readout
        self._samples, weights = fit.thinned(_TRIAL_SAMPLES, rng)
        self._cached = tail.cache(self._samples.rows)
        scores = tail.scores[self._samples.rows]
        self._temperature = readout.temperature(scores, limits.CONFIDENCE)
        self._before = readout.probabilities(scores, self._temperature)
        self._weights = {side: weights * (self._samples.labels == side) for side in SIDES}
        self._foreign = {side: fit.foreign(side) for side in SIDES}

    def gain(self, side: int, neurons: np.ndarray, values: np.ndarray) -> float:
        """What the disagreeing samples lose of their class, less the cost of what the others lose.

        Growing surer is no change. A move into a class that this side never has counts against.
        """
        scores = self._tail.run(self._cached, neurons, values)
        moved = self._readout.probabilities(scores, self._temperature) - self._before
        lost = np.maximum(-moved[np.arange(len(moved)), self._samples.classes], 0)
        astray = np.maximum(moved[:, self._foreign[side]], 0).sum(axis=1)
        wanted = self._weights[-side] @ (lost - 2 * astray)
        return float(wanted - limits.SIDE_EFFECT_COST * self._weights[side] @ lost)
