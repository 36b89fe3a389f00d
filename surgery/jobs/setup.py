"""Run a model on its samples once, ready for any job that builds switches."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.concept import Concept
from surgery.concepts.expected import Expected, rule_labels
from surgery.concepts.kinds import EXCLUSIVE
from surgery.concepts.linear import FirstLayer
from surgery.concepts.meter import Meter
from surgery.concepts.probes import Probes
from surgery.concepts.rules import Rules
from surgery.concepts.scoring import Scoring, choose_readout
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.graph.functions import opened
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.graph.record import without_switches
from surgery.graph.scores import LastToken
from surgery.graph.sites import before_a_layer, dense_layers
from surgery.graph.upgrade import upgraded
from surgery.jobs.common import (
    check_finite,
    full_scoring,
    hidden_tensors,
    laid_out,
    start_scanning,
    start_unswitched,
    true_classes,
)
from surgery.runtime.runner import Runner
from surgery.runtime.workers import Progress

_MAX_FEATURES = 1000  # more are pixels or the like, where no concept is one feature
_SPREAD_SAMPLES = 32
_COPIES = 3  # of the activations: all samples, the fitting ones, and those in a trial


def open_bench(
    model: Model,
    samples: Samples,
    sites: Sequence[str],
    scoring: Scoring | None,
    memory: str | int | None,
    progress: Progress,
    rules: Rules | None = None,
) -> tuple[Bench, dict[str, np.ndarray]]:
    """Also gives each concept's labels. `rules` can stand in for true classes.

    Any switches that the model has are left out.
    """
    original = opened(upgraded(without_switches(model)))
    names = hidden_tensors(original, sites)
    scoring = full_scoring(model, scoring)
    found = scoring.locate(original)
    feeding = before_a_layer(original, found.tensor)
    if stray := [name for name in names if name not in feeding and sites]:
        raise SurgeryError(
            f"{stray[0]!r} does not come before the scores in {found.output!r}: no weighted layer "
            "lies between the two. `surgery inspect` lists the sites."
        )
    if rules:
        rule_labels(rules, samples)  # a mistake in them should not wait for the model
    labels = samples.sides(limits.MIN_TO_INJECT)

    names = [name for name in names if name in feeding]
    dense = {} if sites else dense_layers(original, names)
    tensors = [found.tensor, *itertools.chain(*dense.values())]
    runner, frontiers = start_scanning(original, samples, names, tensors, memory, progress)
    usable = laid_out(runner, names, sites)
    runner, readout = choose_readout(runner, found, scoring, samples.inputs.vocabulary())
    candidates = usable if sites else head(usable)
    if readout.kind == "next-token":
        candidates = [LastToken(**vars(own)) if _has_tokens(own) else own for own in candidates]
        runner = functools.reduce(Runner.with_site, candidates, runner)
    movable, features = _movable(candidates, dense, names, runner.survey.sites)

    rows = np.flatnonzero(np.any(list(labels.values()), axis=0))
    kept = [*(site.name for site in (*candidates, *movable)), found.tensor]
    values = keep_neurons(runner, [*kept, *features.values()], rows)
    check_finite(values[found.tensor], samples.names)
    layers = {own: FirstLayer.of(values[read], values[own], rows) for own, read in features.items()}
    readout = readout.fitted(values[found.tensor][rows])
    truth = true_classes(samples.labels, readout, len(samples))
    if rules and not any(samples.labels):
        truth = Expected(samples, readout, truth, rules).unswitched
    bench = Bench(
        runner,
        samples,
        readout,
        rows,
        {site.name: frontiers[site.name] for site in usable},
        candidates,
        movable,
        {name: values[name] for name in kept},
        {name: layer for name, layer in layers.items() if layer.steps.any()},
        truth,
        readout.margin(values[found.tensor][rows]),
    )
    return bench, labels


def open_meter(
    model: Model,
    samples: Samples,
    scoring: Scoring | None,
    memory: str | int | None,
    progress: Progress,
) -> Meter:
    """For a job that needs only the model's answers, and so no hidden neurons."""
    runner, readout = start_unswitched(model, samples, scoring, memory, progress)
    # A few samples give the margin; a cutoff, clusters or sets of labels take more.
    count = _SPREAD_SAMPLES if readout.kind in (*EXCLUSIVE, "sigmoid") else 10 * _SPREAD_SAMPLES
    rows = np.sort(np.random.default_rng(0).permutation(len(samples))[:count])
    scores = Meter(runner, readout, 0).scores(samples, rows)
    readout = readout.fitted(scores, switching=False)
    return Meter(runner, readout, readout.margin(scores))


def bench_for(bench: Bench, samples: Samples) -> Bench:
    """The same model and sites with test samples, less those that it has already."""
    seen = {bench.samples.inputs.fingerprint(row) for row in bench.rows.tolist()}
    rows = np.flatnonzero([samples.inputs.fingerprint(n) not in seen for n in range(len(samples))])
    if not len(rows):
        raise SurgeryError("Every test sample is also among those that build the switches.")
    runner = bench.runner.over(samples)
    values = keep_neurons(runner, list(bench.values), rows)
    check_finite(values[bench.readout.tensor], samples.names)
    truth = true_classes(samples.labels, bench.readout, len(samples))
    return replace(bench, runner=runner, samples=samples, rows=rows, values=values, truth=truth)


def divided(
    bench: Bench, labels: Mapping[str, np.ndarray], seed: int, share: float = limits.HELD_OUT_SHARE
) -> list[Probes]:
    """Hold out some of each concept's samples. Its probes are fitted as they are needed."""
    concepts = [Concept.of(bench, name, own, seed, share) for name, own in labels.items()]
    if bench.samples.originals is not None and not any(len(own.pairs) for own in concepts):
        raise SurgeryError(
            "No edited sample is on the other side of a concept from its original. Check --pair."
        )
    return [Probes(bench, concept) for concept in concepts]


def keep_neurons(
    runner: Runner, names: Sequence[str], rows: np.ndarray, copies: int = _COPIES
) -> dict[str, np.ndarray]:
    width = sum(runner.survey.sites[name].size for name in set(names))
    runner.spare.require(copies * 4 * len(rows) * width, "Keeping these neurons")
    return runner.collect_each(names, rows, "Running the model")


def head(sites: list[Site]) -> list[Site]:
    """The dense layers at the end and the pooled features before them; else the last site.

    There a trial is cheap, and so is an idle switch.
    """
    return list(itertools.takewhile(lambda site: site.flat, reversed(sites)))[::-1] or sites[-1:]


def _movable(
    candidates: Sequence[Site],
    dense: Mapping[str, tuple[str, str]],
    hidden: Sequence[str],
    laid: Mapping[str, Site],
) -> tuple[list[Site], dict[str, str]]:
    """Where probe switches can go, and the features that any of those come straight from.

    A change of the input shifts a layer's sums evenly, and its activations unevenly.
    """
    movable, features = [], {}
    for site in candidates:
        read, sums = (laid.get(name) for name in dense.get(site.name, ("", "")))
        movable.append(sums if sums and sums.flat else site)
        first = read and read.name not in hidden and read.flat and read.size <= _MAX_FEATURES
        if read and first and movable[-1] is sums:
            features[movable[-1].name] = read.name
    return [site for site in movable if site.channel is not None], features


def _has_tokens(site: Site) -> bool:
    return len(site.pooled) + bool(site.merge) == 1 and site.channel == len(site.shape) - 1
