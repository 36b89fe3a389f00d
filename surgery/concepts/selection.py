"""Consistent selection: choose a switch's neurons without knowing what it should do.

Telling a model what it already perceives should change nothing, and telling it the opposite may.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.concept import Concept
from surgery.concepts.counterparts import Matches, find_counterparts, wrong_ways
from surgery.concepts.ranking import Ranking, ladder, rank_candidates
from surgery.concepts.strata import SIDES, Strata
from surgery.concepts.tail import Part
from surgery.graph.cut import with_masks
from surgery.graph.edits import Patch
from surgery.runtime.session import Session
from surgery.runtime.workers import in_parallel

_TRIAL_SAMPLES = 64  # on each side
_GROUPS = 100  # that the candidates are tried in, at the finest and if the tail is cheap enough
_FEWEST_GROUPS = 8
_TRIALS_PER_GROUP = 5
_RUNGS = 6  # numbers of neurons tried at an earlier site, up to half of it
_AT_ONCE = 16  # trials in one call to a GPU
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

    def gain(masks: np.ndarray, positions: Sequence[int] = (0, 1)) -> np.ndarray:
        gains = (trials.gains(SIDES[p], masks, values[p]) for p in positions)
        return np.asarray(sum(gains) - limits.NEURON_COST * masks.sum(axis=1))

    def extended(position: int) -> np.ndarray:
        groups = _groups(places, (len(candidates), 16 * fine, 4 * fine, fine))
        return _climb(lambda masks: gain(masks, [position]), shared, groups, trials.at_once)

    places = candidates.places
    nothing = np.zeros(len(candidates), bool)
    shared = _climb(gain, nothing, _groups(places, (4 * fine, fine)), trials.at_once)
    masks = np.stack([shared, shared])
    if concept.coinciding or gain(shared[np.newaxis])[0] >= limits.MIN_GAIN:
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
    gain: Callable[[np.ndarray], np.ndarray],
    kept: np.ndarray,
    groups: Iterator[np.ndarray],
    at_once: int,
) -> np.ndarray:
    """Add or drop each group in turn if that gains, never dropping what is `kept`.

    Several steps are tried `at_once`. Those after one that gains are tried again from there.
    """
    steps = [(group, state) for group in groups for state in (True, False)]
    mask, (best,), start = kept, gain(kept[np.newaxis]), 0

    def changes() -> Iterator[tuple[int, np.ndarray]]:
        for number in range(start, len(steps)):
            (group, state), tried = steps[number], mask.copy()
            tried[group] = state | kept[group]
            if (tried != mask).any():
                yield number, tried

    while tried := dict(itertools.islice(changes(), at_once)):
        start = max(tried) + 1
        for (number, own), score in zip(
            tried.items(), gain(np.stack([*tried.values()])), strict=True
        ):
            if score > best:
                mask, best, start = own, score, number // 2 * 2 + 2  # on to the next group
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
        self.at_once = _AT_ONCE if bench.runner.model.gpu and self.tail.repeats else 1
        masked, self._controls = with_masks(
            self.tail.model, candidates.sites, each=self.at_once > 1
        )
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

    def gains(self, side: int, chosen: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each row of (trials, candidates) booleans."""
        controls, candidates, count = dict[str, np.ndarray](), self._candidates, len(chosen)
        for place, (site, names) in enumerate(zip(candidates.sites, self._controls, strict=True)):
            own = candidates.places == place
            mask, written = np.zeros((count, site.size), bool), np.zeros(site.size, site.dtype)
            mask[:, candidates.indexes[own]] = chosen[:, own]
            written[candidates.indexes[own]] = values[own]
            shape = site.shape if count == 1 else (count, *site.shape[1:])
            controls |= {names[0]: mask.reshape(shape), names[1]: written.reshape(site.shape)}
        parts = []
        for part in self._parts:
            size, feeds = len(part.rows), controls
            if count > 1:  # the samples over again, with a mask for each
                part = Part(
                    np.tile(part.rows, count),
                    {n: np.concatenate([x] * count) for n, x in part.feeds.items()},
                )
                feeds = controls | {n: controls[n].repeat(size, axis=0) for n, _ in self._controls}
            parts.append(self.tail.run(self._session, part, feeds)[0].reshape(count, size, -1))
        return np.array(
            [self._gain(side, own) for own in np.concatenate(parts, 1, dtype=np.float32)]
        )

    def _gain(self, side: int, scores: np.ndarray) -> float:
        """What the disagreeing samples lose of their class, less the cost of what the others lose.

        Growing surer is no change. A move the wrong way counts against.
        """
        moved = self._readout.probabilities(scores, self._temperature) - self._before
        lost = np.maximum(-moved[np.arange(len(moved)), self._samples.classes], 0)
        classes, costs = self._astray[side]
        astray = (np.maximum(moved[:, classes], 0) * costs).sum(axis=1)
        wanted = self._weights[-side] @ (lost - astray)
        return float(wanted - limits.SIDE_EFFECT_COST * self._weights[side] @ lost)
