"""Consistent selection: choose a switch's neurons without knowing what it should do.

Telling a model what it already perceives should change nothing, and telling it the opposite may.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.concept import Concept
from surgery.concepts.counterparts import Matches, find_counterparts, wrong_ways
from surgery.concepts.ranking import Ranking, ladder, rank_candidates
from surgery.concepts.strata import SIDES, Strata
from surgery.graph.cut import with_masks
from surgery.graph.edits import Patch
from surgery.runtime.session import Session
from surgery.runtime.workers import in_parallel

_TRIAL_SAMPLES = 64  # on each side
_GROUPS = 100  # that the candidates are tried in, at the finest and if the tail is cheap enough
_FEWEST_GROUPS = 8
_TRIALS_PER_GROUP = 5
_RUNGS = 6  # numbers of neurons tried at an earlier site, up to half of it
_FREE_WORK = 1e11  # multiplications: a few seconds
_MODEL_RUNS = 4  # over all samples, that the trials may otherwise cost


def select(bench: Bench, concept: Concept) -> tuple[Patch, ...]:
    """If the candidates cannot keep the classes apart, take the best neurons of an earlier site.

    There the counterparts say what should happen, so only their number has to be searched for.
    """
    fit = concept.fit[concept.clear_cases(concept.fit)]
    found = find_counterparts(bench, fit)
    patches = _consistent(bench, concept, fit, found.matches if found else {})
    if not found:
        return patches
    best = found.reached(fit, next(bench.decisions([patches], fit.rows))) if patches else 0
    for site in found.sites:
        if best >= limits.KEPT_APART:
            break
        ranking = rank_candidates(found.bench, fit, site.size // 2, [site])
        switches = [ranking.top(count, fit) for count in ladder(len(ranking), 1.5)[-_RUNGS:]]
        for tried, decisions in zip(
            switches, found.bench.decisions(switches, fit.rows), strict=True
        ):
            if (reached := found.reached(fit, decisions)) > best:
                patches, best = tried, reached
    return patches


def _consistent(bench: Bench, concept: Concept, fit: Strata, matches: Matches) -> tuple[Patch, ...]:
    """Find neurons that serve both positions of the switch, then let each position add more.

    Sharing comes first, as one position alone can gain by forcing a class, which only a
    `confounded` switch may do. Adding comes second, as a concept can settle more when present than
    when absent: a passenger car means that the train is not empty, and its absence means nothing.
    """
    candidates = rank_candidates(bench, fit, limits.CANDIDATES)
    if not len(candidates):
        return ()
    trials, values = _Trials(bench, candidates, fit, matches, concept.rng()), candidates.values(fit)
    cost, model_cost = trials.tail.costs
    affordable = max(_FREE_WORK, _MODEL_RUNS * len(fit) * model_cost)
    groups = affordable / (_TRIALS_PER_GROUP * 2 * _TRIAL_SAMPLES * cost)
    fine = max(1, int(np.ceil(len(candidates) / np.clip(groups, _FEWEST_GROUPS, _GROUPS))))

    def gain(mask: np.ndarray, positions: Sequence[int] = (0, 1)) -> float:
        gains = (trials.gain(SIDES[p], mask, values[p]) for p in positions)
        return sum(gains) - limits.NEURON_COST * int(mask.sum())

    def extended(position: int) -> np.ndarray:
        sizes = (len(candidates), 16 * fine, 4 * fine, fine)
        return _climb(lambda mask: gain(mask, [position]), shared, _groups(places, sizes))

    places = candidates.places
    shared = _climb(gain, np.zeros(len(candidates), bool), _groups(places, (4 * fine, fine)))
    masks = np.stack([shared, shared])
    if concept.coinciding or gain(shared) >= limits.MIN_GAIN:
        masks = np.stack(list(in_parallel(extended, (0, 1))))
    chosen = np.flatnonzero(masks.any(axis=0))
    return candidates[chosen].patches(np.where(masks, values, np.float32("nan"))[:, chosen])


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
    """Scores one position of a switch on some of the fitting samples.

    Masks and values are inputs of the tail, so one session serves every trial.
    """

    def __init__(
        self,
        bench: Bench,
        candidates: Ranking,
        fit: Strata,
        matches: Matches,
        rng: np.random.Generator,
    ) -> None:
        self._readout, self._candidates = bench.readout, candidates
        self.tail = bench.tail(candidates.sites)
        masked, self._controls = with_masks(self.tail.model, candidates.sites)
        self._session = Session(masked)
        samples, weights = fit.thinned(_TRIAL_SAMPLES, rng)
        self._parts = self.tail.cache(samples.rows)
        order = np.searchsorted(samples.rows, np.concatenate([part.rows for part in self._parts]))
        self._samples, weights = samples[order], weights[order]
        scores = bench.scores[self._samples.rows]
        self._temperature = self._readout.temperature(scores, limits.CONFIDENCE)
        self._before = self._readout.probabilities(scores, self._temperature)
        self._weights = {side: weights * (self._samples.labels == side) for side in SIDES}
        self._astray = {
            side: wrong_ways(fit, side, self._samples.classes, matches) for side in SIDES
        }

    def gain(self, side: int, chosen: np.ndarray, values: np.ndarray) -> float:
        """What the disagreeing samples lose of their class, less the cost of what the others lose.

        Growing surer is no change. A move the wrong way counts against.
        """
        controls, candidates = dict[str, np.ndarray](), self._candidates
        for place, (site, names) in enumerate(zip(candidates.sites, self._controls, strict=True)):
            own = chosen & (candidates.places == place)
            mask, written = np.zeros(site.shape, bool), np.zeros(site.shape, site.dtype)
            mask.flat[candidates.indexes[own]], written.flat[candidates.indexes[own]] = (
                1,
                values[own],
            )
            controls |= {names[0]: mask, names[1]: written}
        parts = [self.tail.run(self._session, part, controls)[0] for part in self._parts]
        scores = np.concatenate(parts, dtype=np.float32)
        moved = self._readout.probabilities(scores, self._temperature) - self._before
        lost = np.maximum(-moved[np.arange(len(moved)), self._samples.classes], 0)
        classes, costs = self._astray[side]
        astray = (np.maximum(moved[:, classes], 0) * costs).sum(axis=1)
        wanted = self._weights[-side] @ (lost - astray)
        return float(wanted - limits.SIDE_EFFECT_COST * self._weights[side] @ lost)
