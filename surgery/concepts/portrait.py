"""What a concept's best neurons look like, and what overwriting more and more of them does."""

from dataclasses import dataclass

import numpy as np

from surgery.concepts.bench import Bench
from surgery.concepts.concept import Concept
from surgery.concepts.expected import Expected
from surgery.concepts.ranking import Ranking, ladder, rank_candidates
from surgery.concepts.sensitivity import Neuron
from surgery.concepts.steps import Step, judge_series
from surgery.concepts.strata import SIDES, Strata

_SHOWN, _BINS = 3, 24
_MAX_NEURONS, _STEP = 1000, 2.5
_FITTED, _JUDGED = 500, 200  # samples on each side; more would not show in a plot


@dataclass(frozen=True, eq=False)
class Density:
    neuron: Neuron
    span: tuple[float, float]  # of its values
    shares: np.ndarray  # (2, bins) of the present and the absent samples, in equal bins over that


@dataclass(frozen=True, eq=False)
class Portrait:
    """Neurons are chosen on the fitting samples, and shown on the held-out ones."""

    densities: list[Density]
    steps: list[Step]


def portrait(bench: Bench, concept: Concept, expected: Expected | None) -> Portrait:
    fit, held = (
        _at_most(part, count, concept.rng())
        for part, count in ((concept.fit, _FITTED), (concept.held, _JUDGED))
    )
    best = rank_candidates(bench, fit, _SHOWN, balanced=False)
    ranking = rank_candidates(bench, fit, _MAX_NEURONS)
    series = {count: ranking.top(count, fit) for count in ladder(len(ranking), _STEP)}
    return Portrait(
        [_density(best, place, concept.held) for place in range(len(best))],
        list(judge_series(bench, concept.name, series, held.rows, expected)),
    )


def _at_most(samples: Strata, count: int, rng: np.random.Generator) -> Strata:
    sides = (rng.permutation(np.flatnonzero(samples.labels == side))[:count] for side in SIDES)
    return samples[np.sort(np.concatenate(list(sides)))]


def _density(ranking: Ranking, place: int, held: Strata) -> Density:
    values = np.nan_to_num(ranking.activations[held.rows, place], posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    scaled = (values.astype(np.float64) - low) / (high - low or 1)
    counts = np.stack([np.histogram(scaled[held.labels == s], _BINS, (0, 1))[0] for s in SIDES])
    site = ranking.sites[ranking.places[place]].name
    neuron = Neuron(site, int(ranking.indexes[place]), float(ranking.scores[place]))
    return Density(neuron, (low, high), counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
