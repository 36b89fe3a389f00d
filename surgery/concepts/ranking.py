"""A concept's neurons, the best first. The first few of them make a switch."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from surgery.concepts.bench import Bench
from surgery.concepts.concept import Concept
from surgery.concepts.kinds import Metric, ValueRule
from surgery.concepts.overlap import balanced_weights, overlap, side_weights
from surgery.concepts.sensitivity import best_neurons, score_sites
from surgery.concepts.strata import Strata
from surgery.concepts.values import neuron_values
from surgery.graph.edits import Patch
from surgery.graph.layout import Site


@dataclass(frozen=True, eq=False)
class Ranking:
    sites: Sequence[Site]
    places: np.ndarray  # each neuron's site, as its place in `sites`
    indexes: np.ndarray  # and its index there
    scores: np.ndarray
    activations: np.ndarray  # (samples, neurons)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Ranking":
        parts = self.places[chosen], self.indexes[chosen], self.scores[chosen]
        return Ranking(self.sites, *parts, self.activations[:, chosen])

    def values(self, fit: Strata, rule: ValueRule = "median") -> np.ndarray:
        return neuron_values(rule, self.activations[fit.rows], fit.labels)

    def patches(self, values: np.ndarray) -> tuple[Patch, ...]:
        """Split (2, neurons) values by site."""
        order = np.lexsort((self.indexes, self.places))
        return tuple(
            Patch(site, self.indexes[own], values[:, own])
            for place, site in enumerate(self.sites)
            if len(own := order[self.places[order] == place])
        )

    def top(self, count: int, fit: Strata, rule: ValueRule = "median") -> tuple[Patch, ...]:
        best = self[:count]
        return best.patches(best.values(fit, rule)) if len(best) else ()


def ladder(top: int, step: float) -> list[int]:
    """Counts from 1 to `top`, each about `step` times the last."""
    rungs = step ** np.arange(np.log(max(top, 1)) / np.log(step) - 0.5)
    return sorted({*rungs.round().astype(int).tolist(), top} - {0})


def rank_candidates(
    bench: Bench, fit: Strata, count: int, sites: Sequence[Site] = (), *, balanced: bool = True
) -> Ranking:
    """The best of the neurons that separate the sides at all.

    The class-balanced score counts as much as the plain one, to put the concept before the class.
    """
    sites = sites or bench.candidates
    activations = np.hstack([bench.values[site.name][fit.rows] for site in sites])
    scores = overlap(activations, side_weights(fit.labels))
    if balanced and (weights := balanced_weights(fit.labels, fit.classes)) is not None:
        scores += overlap(activations, weights) * (scores > 0)
    best = np.argsort(-scores, kind="stable")[: min(count, np.count_nonzero(scores))]
    bounds = np.cumsum([0, *(site.size for site in sites)])
    places = np.searchsorted(bounds, best, side="right") - 1
    indexes, columns = best - bounds[places], np.empty((len(bench.scores), len(best)), np.float32)
    for place, site in enumerate(sites):
        columns[:, places == place] = bench.values[site.name][:, indexes[places == place]]
    return Ranking(sites, places, indexes, scores[best], columns)


def rank_model(
    bench: Bench,
    concepts: Sequence[Concept],
    count: int,
    metric: Metric = "overlap",
    least: float = 0,
) -> list[Ranking]:
    """The best of every neuron before the scores. The concepts share the runs of the model."""
    runner = bench.runner
    weights = np.zeros((len(concepts), len(runner.source)))
    for row, concept in zip(weights, concepts, strict=True):
        row[concept.fit.rows] = side_weights(concept.fit.labels)
    scores = score_sites(runner, bench.frontiers, weights, metric)
    sites = [runner.survey.sites[name] for name in scores]
    numbers = {site.name: place for place, site in enumerate(sites)}

    rankings = []
    for number in range(len(concepts)):
        best = best_neurons({site: values[number] for site, values in scores.items()}, count)
        chance = 0.5 if metric == "accuracy" else 0
        best = [n for n in best if n.score > chance and n.score >= np.float32(least)]
        places = np.array([numbers[neuron.site] for neuron in best], np.intp)
        indexes = np.array([neuron.index for neuron in best], np.intp)
        own = np.array([neuron.score for neuron in best])
        rankings.append(Ranking(sites, places, indexes, own, np.empty((len(runner.source), 0))))
    del scores

    keys = [list(zip(own.places.tolist(), own.indexes.tolist(), strict=True)) for own in rankings]
    wanted = {key: column for column, key in enumerate(sorted(set(itertools.chain(*keys))))}
    if not wanted:
        return rankings
    runner.spare.require(8 * len(runner.source) * len(wanted), "Keeping these neurons")
    by_site = itertools.groupby(wanted, key=lambda key: key[0])
    picks = {sites[place].name: np.array([key[1] for key in own]) for place, own in by_site}
    activations = runner.collect(picks, bench.rows, "Reading the best neurons")
    return [
        replace(ranking, activations=activations[:, [wanted[key] for key in own]])
        for ranking, own in zip(rankings, keys, strict=True)
    ]
