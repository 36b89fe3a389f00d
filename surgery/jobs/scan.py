"""Rank a model's neurons by how well they separate each concept's samples."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surgery.cluster.client import Cluster
from surgery.concepts import thresholds as limits
from surgery.concepts.depth import Depth, with_shuffles
from surgery.concepts.kinds import Metric
from surgery.concepts.method import Method
from surgery.concepts.overlap import side_weights
from surgery.concepts.sensitivity import Neuron, best_neurons, score_sites
from surgery.data.labels import ABSENT, PRESENT
from surgery.data.samples import Samples
from surgery.graph.functions import opened
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.graph.record import without_switches
from surgery.graph.scores import answer_tensor
from surgery.jobs.common import files_read, hidden_tensors, laid_out, start_scanning
from surgery.results import Result
from surgery.runtime.device import fitting_device
from surgery.runtime.workers import Progress, silent

_SCORING = 2  # about what scoring every neuron costs, in runs of the model


@dataclass(frozen=True, eq=False)
class Sensitivity:
    name: str
    present: int  # samples on each side
    absent: int
    scores: dict[str, np.ndarray]  # for each site, from 0 to 1, shaped like `Site.shape`
    chance: dict[str, float] | None = None  # each site's best score with the labels shuffled

    @property
    def depth(self) -> Depth:
        best = np.array([values.max() for values in self.scores.values()])
        chance = np.array(list(self.chance.values())) if self.chance else None
        return Depth(list(self.scores), best, chance, self.present + self.absent)

    def top(self, count: int = 20) -> list[Neuron]:
        return best_neurons({site: values.ravel() for site, values in self.scores.items()}, count)


@dataclass(frozen=True, eq=False)
class Scan(Result):
    metric: Metric
    sites: dict[str, Site]
    concepts: dict[str, Sensitivity]


@fitting_device
def scan(
    model: Model,
    samples: Samples,
    *,
    metric: Metric = "overlap",
    chance: bool = False,
    sites: Sequence[str] = (),
    seed: int = 0,
    cluster: Cluster | None = None,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Scan:
    """Score every neuron. It gets 1 if the sides never meet, and 0 (an accuracy 0.5) if alike.

    `chance` also scores shuffled labels, which costs as much as one more concept.

    De Sousa Ribeiro and Leite (2025), "On Modifying the Perception of a Neural Network".
    """
    Method("paper", metric=metric)  # refuses an unknown one
    hidden_tensors(opened(without_switches(model)), sites)  # and a model that has none
    labels = samples.sides(limits.MIN_TO_SCAN)
    weights = np.stack([side_weights(own) for own in labels.values()])
    weights, shuffles = (
        with_shuffles(weights, np.random.default_rng(seed)) if chance else (weights, [])
    )
    make = functools.partial(_Scanning, model, samples, sites, weights, metric, memory)
    found = (scanning := make(progress)).sites
    if cluster:  # by site, so that scores cross the network and activations do not
        groups = _even_groups(found, len(cluster.threads))
        parts = cluster.map(make, groups, "Scoring neurons", progress, whole=True)
        scores = {name: values for part in parts for name, values in part.items()}
    else:
        scores = scanning(list(found))
    concepts = {
        name: Sensitivity(
            name,
            int((own == PRESENT).sum()),
            int((own == ABSENT).sum()),
            {site: values[place].reshape(found[site].shape) for site, values in scores.items()},
            {s: float(v[shuffles[place]].max()) for s, v in scores.items()} if chance else None,
        )
        for place, (name, own) in enumerate(labels.items())
    }
    return Scan(metric, found, concepts, files=files_read(model, samples))


class _Scanning:
    """From some sites' names to their (concepts, neurons) scores."""

    def __init__(
        self,
        model: Model,
        samples: Samples,
        named: Sequence[str],
        weights: np.ndarray,
        metric: Metric,
        memory: str | int | None,
        progress: Progress = silent,
    ) -> None:
        model, self._weights, self._metric = opened(without_switches(model)), weights, metric
        names, answer = hidden_tensors(model, named), [answer_tensor(model)]
        self._runner, self._frontiers = start_scanning(
            model, samples, names, answer, memory, progress
        )
        self.sites = {site.name: site for site in laid_out(self._runner, names, named)}

    def __call__(self, sites: Sequence[str]) -> dict[str, np.ndarray]:
        frontiers = {name: self._frontiers[name] for name in sites}
        return score_sites(self._runner, frontiers, self._weights, self._metric)


def _even_groups(sites: dict[str, Site], count: int) -> list[list[str]]:
    """Of neighbours. Each scores its own neurons, but runs the model from the start to its end."""
    names, sizes = list(sites), np.cumsum([0, *(site.size for site in sites.values())])

    def within(limit: float) -> list[list[str]]:
        starts = [0]
        for end in range(2, len(names) + 1):
            scoring = _SCORING * (sizes[end] - sizes[starts[-1]]) / sizes[-1]
            starts += [end - 1] * bool(scoring + end / len(names) > limit)
        return [names[a:b] for a, b in itertools.pairwise([*starts, len(names)])]

    tried = map(within, np.linspace(1, 1.01 + _SCORING, 100).tolist())
    return next(groups for groups in tried if len(groups) <= count)
