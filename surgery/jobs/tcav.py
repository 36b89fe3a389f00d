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
from surgery.attribution.unsquashing import Unsquashing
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
    runner, scores = ready.runner.over(samples) if test else ready.runner, ready.readout.tensor
    runner, every = functools.reduce(Runner.with_site, chosen, runner), np.arange(len(samples))
    rows = np.flatnonzero(np.any(list(labels.values()), axis=0)) if test else every
    values = keep_neurons(runner, [*(site.name for site in chosen), scores], rows)
    predicted = Unsquashing.of(ready.readout)(values[scores]).argmax(axis=1)
    own = np.arange(len(test)) if test else every[predicted == ready.target]
    target = ready.readout.columns[ready.target]
    if not len(own):
        raise SurgeryError(
            f"The model gives no sample the class {target!r}. Give some with --test."
        )

    gradients = _gradients(ready, chosen, own)
    found: list[Influence] = []
    for site, grads in zip(chosen, gradients, strict=True):
        here = []
        for name, sides in labels.items():
            examples, randoms = (values[site.name][sides == side] for side in SIDES)
            rng, comparisons = np.random.default_rng(seed), len(chosen) * len(labels)
            here.append(influence((name, site.name), examples, randoms, grads, comparisons, rng))
        found += sorted(here, key=lambda one: (-round(one.score, 2), -one.alignment))
    return Tcav(ready.readout, target, len(own), found, files=files_read(model, samples, test))


def _gradients(ready: Ready, sites: Sequence[Site], rows: np.ndarray) -> list[np.ndarray]:
    """By channel, for a move that is the same at every place."""
    working, scores = ready.traced([site.name for site in sites])
    op, graph = working.op, Explaining(working, scores, [], Baseline("0"), [], ready.target)
    grads = graph.gradients([op.value(site.name) for site in sites])
    sums = [
        op.ReduceSum(grad, list(site.pooled), noop_with_empty_axes=1)
        for site, grad in zip(sites, grads, strict=True)
    ]
    outputs = [*sums, graph.chosen, graph.score(scores), graph.score(scores)]
    whole = cut(working.finished(outputs), [own.name for own in outputs])
    gradients = [np.empty((len(rows), site.size), "f4") for site in sites]
    aim = Aim(np.full(len(ready.runner.source), ready.target))
    for part in Pass(ready.runner, whole, sites, rows, ready.room_for(working)).once(rows, aim):
        for own, values in zip(gradients, part.values, strict=True):
            own[np.searchsorted(rows, part.rows)] = values.reshape(len(part.rows), -1)
    if not all(np.isfinite(own).all() for own in gradients):
        raise SurgeryError("The gradient is not finite. Check the samples for missing values.")
    return gradients
