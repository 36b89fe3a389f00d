"""How a switch depends on its number of neurons, or on the number of samples that built it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.concept import Concept
from surgery.concepts.expected import Expected
from surgery.concepts.kinds import Swept
from surgery.concepts.method import Method
from surgery.concepts.probes import Probes
from surgery.concepts.ranking import ladder, rank_candidates, rank_model
from surgery.concepts.readout import Readout
from surgery.concepts.rules import Rules
from surgery.concepts.scoring import Scoring
from surgery.concepts.steps import Series, Step, judge_series
from surgery.concepts.strata import SIDES
from surgery.concepts.study import study
from surgery.data.samples import Samples
from surgery.errors import SurgeryError, unknown
from surgery.graph.model import Model
from surgery.jobs.common import files_read
from surgery.jobs.setup import bench_for, divided, open_bench
from surgery.results import Result
from surgery.runtime.device import fitting_device
from surgery.runtime.workers import Progress, silent

_MAX_NEURONS = 1000


@dataclass(frozen=True, eq=False)
class Sweep(Result):
    over: Swept
    readout: Readout
    concepts: dict[str, list[Step]]


@fitting_device
def sweep(
    model: Model,
    samples: Samples,
    over: Swept = "neurons",
    *,
    counts: Sequence[int] = (),
    test: Samples | None = None,
    method: Method | None = None,
    rules: Rules | None = None,
    sites: Sequence[str] = (),
    scoring: Scoring | None = None,
    seed: int = 0,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Sweep:
    """Build a switch for each of the `counts`, and judge all on `test` or on held-out samples."""
    method = method or Method()
    if over not in get_args(Swept):
        raise unknown("sweep", over, get_args(Swept))
    if over == "neurons" and (method.name == "probe" or method.neurons or method.min_score):
        raise SurgeryError("This sweep sets the neurons. Leave out what else would choose them.")
    least = 1 if over == "neurons" else 2 * limits.MIN_TO_INJECT
    if min(counts, default=least) < least:
        raise SurgeryError(
            f"A switch needs at least {least} {over.removesuffix('s' * (least == 1))}."
        )
    bench, labels = open_bench(model, samples, sites, scoring, memory, progress, rules)
    concepts = [own.concept for own in divided(bench, labels, seed, method.held_out_share)]
    judged = bench_for(bench, test) if test else bench
    expected = Expected(judged.samples, bench.readout, judged.classes, rules)
    counts = sorted(set(counts))
    if over == "neurons":
        built = _by_neurons(bench, concepts, method, counts)
    else:
        pools = [
            c.fit.rows if judged is bench else np.flatnonzero(labels[c.name]) for c in concepts
        ]
        built = _by_samples(bench, concepts, pools, method, counts, rules)

    steps = {}
    for concept, series in zip(concepts, built, strict=True):
        rows = concept.held.rows if judged is bench else judged.rows
        if known := expected if expected.source(concept.name) else None:
            known.require(concept.name, rows, "Success")
        steps[concept.name] = list(judge_series(judged, concept.name, series, rows, known))
    return Sweep(over, bench.readout, steps, files=files_read(model, samples, test, rules))


def _by_neurons(
    bench: Bench, concepts: Sequence[Concept], method: Method, counts: Sequence[int]
) -> Iterator[Series]:
    most = max(counts, default=_MAX_NEURONS)
    if method.paper:
        rankings = rank_model(bench, concepts, most, method.metric)
    else:
        rankings = [rank_candidates(bench, concept.fit, most) for concept in concepts]
    for concept, ranking in zip(concepts, rankings, strict=True):
        own = counts or ladder(len(ranking), 1.5)
        yield {count: ranking.top(count, concept.fit, method.value) for count in own}


def _by_samples(
    bench: Bench,
    concepts: Sequence[Concept],
    pools: Sequence[np.ndarray],
    method: Method,
    counts: Sequence[int],
    rules: Rules | None,
) -> Iterator[Series]:
    """Each set is balanced and holds the smaller ones. It is treated as `inject` would."""
    expected = Expected(bench.samples, bench.readout, bench.classes, rules)
    for concept, pool in zip(concepts, pools, strict=True):
        labels = bench.samples.concepts[concept.name]
        sides = [concept.rng().permutation(pool[labels[pool] == side]) for side in SIDES]
        most, least = 2 * min(map(len, sides)), 2 * limits.MIN_TO_INJECT
        if max(counts, default=least) > most:
            raise SurgeryError(
                f"Too few samples for {concept.name!r}: the sweep needs "
                f"{max(counts, default=least) // 2} on each side, and has {most // 2}. Without "
                "--test, some are held out to judge on."
            )
        own = counts or sorted({min(least * rung, most) for rung in ladder(-(-most // least), 2)})
        subsets = []
        for count in own:
            taken = np.isin(np.arange(len(labels)), [rows[: count // 2] for rows in sides])
            subset = Concept.of(
                bench, concept.name, labels * taken, concept.seed, method.held_out_share
            )
            subsets.append(Probes(bench, subset))
        switches = (
            o.finding.switch for o in study(bench, subsets, method, expected, thorough=False)
        )
        yield {count: s.edits if s else () for count, s in zip(own, switches, strict=True)}
