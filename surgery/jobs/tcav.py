"""Does a class's score rise along a concept's direction?"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surgery.attribution.baselines import Baseline
from surgery.attribution.graphs import Explaining
from surgery.attribution.maps import by_channel
from surgery.attribution.parts import PREDICTED, Aim
from surgery.attribution.running import Pass
from surgery.attribution.vectors import Influence, influence
from surgery.concepts import thresholds as limits
from surgery.concepts.readout import Readout
from surgery.concepts.scoring import Scoring
from surgery.concepts.strata import SIDES
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.graph.cut import cut
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.jobs.common import files_read, no_neurons
from surgery.jobs.differentiate import Ready, get_ready
from surgery.jobs.setup import head, keep_neurons
from surgery.results import Result
from surgery.runtime.device import fitting_device
from surgery.runtime.runner import Runner
from surgery.runtime.workers import Progress, silent


@dataclass(frozen=True, eq=False)
class Tcav(Result):
    readout: Readout
    target: str
    samples: int  # of that class
    influences: list[Influence]  # by site, and there the strongest first


@fitting_device
def tcav(
    model: Model,
    samples: Samples,
    *,
    test: Samples | None = None,
    sites: Sequence[str] = (),
    scoring: Scoring | None = None,
    seed: int = 0,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Tcav:
    """Test each concept against `scoring.target`. Its absent samples are the random ones.

    `test` has samples of that class. Without it, those that the model gives the class serve. By
    default the site is what the head reads.
    """
    labels = samples.sides(limits.MIN_TO_INJECT)
    ready = get_ready(model, test or samples, sites, scoring, memory, progress)
    if ready.target == PREDICTED:
        raise SurgeryError("TCAV asks about one class. Name it with --target.")
    if not ready.sites:
        raise no_neurons(model)
    chosen = ready.sites if sites else head(ready.sites)[:1]
    chosen = [by_channel(ready.model, site) for site in chosen]
    gradients, predicted = _gradients(ready, chosen)
    target = ready.readout.columns[ready.target]
    if not (own := np.ones(len(predicted), bool) if test else predicted == ready.target).any():
        raise SurgeryError(
            f"The model gives no sample the class {target!r}. Give some with --test."
        )

    runner = ready.runner.over(samples) if test else ready.runner
    runner = functools.reduce(Runner.with_site, chosen, runner)
    rows = np.flatnonzero(np.any(list(labels.values()), axis=0))
    values = keep_neurons(runner, [site.name for site in chosen], rows)
    found: list[Influence] = []
    for site, grads in zip(chosen, gradients, strict=True):
        here = []
        for name, sides in labels.items():
            examples, randoms = (values[site.name][sides == side] for side in SIDES)
            rng, comparisons = np.random.default_rng(seed), len(chosen) * len(labels)
            here.append(
                influence((name, site.name), examples, randoms, grads[own], comparisons, rng)
            )
        found += sorted(here, key=lambda one: (-round(one.score, 2), -one.alignment))
    return Tcav(
        ready.readout, target, int(own.sum()), found, files=files_read(model, samples, test)
    )


def _gradients(ready: Ready, sites: Sequence[Site]) -> tuple[list[np.ndarray], np.ndarray]:
    """By channel, for a move that is the same at every place. Also gives the predicted classes."""
    working, rows = ready.traced([site.name for site in sites])
    op, graph = working.op, Explaining(working, rows, [], Baseline("0"), [], ready.target)
    grads = graph.gradients([op.value(site.name) for site in sites])
    sums = [
        op.ReduceSum(grad, list(site.pooled), noop_with_empty_axes=1)
        for site, grad in zip(sites, grads, strict=True)
    ]
    outputs = [*sums, graph.predicted, graph.score(rows), graph.score(rows)]
    whole = cut(working.finished(outputs), [own.name for own in outputs])
    count = len(ready.runner.source)
    gradients, predicted = (
        [np.empty((count, site.size), "f4") for site in sites],
        np.empty(count, int),
    )
    every, aim = np.arange(len(predicted)), Aim(np.full(len(predicted), ready.target))
    for part in Pass(ready.runner, whole, sites, every, ready.room_for(working)).once(every, aim):
        predicted[part.rows] = part.classes
        for own, values in zip(gradients, part.values, strict=True):
            own[part.rows] = values.reshape(len(part.rows), -1)
    if not all(np.isfinite(own).all() for own in gradients):
        raise SurgeryError("The gradient is not finite. Check the samples for missing values.")
    return gradients, predicted
