"""Measure a file's switches on samples that did not build them."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from surgery.cluster.client import Cluster
from surgery.concepts.evidence import Effect, effect
from surgery.concepts.expected import Expected, Success, rule_labels
from surgery.concepts.readout import Readout
from surgery.concepts.rules import Rules
from surgery.concepts.scoring import Scoring
from surgery.concepts.strata import SIDES
from surgery.concepts.tail import Tail
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.graph.model import Model
from surgery.jobs.common import (
    check_finite,
    files_read,
    positions,
    require_switches,
    settable_switches,
    start_unswitched,
)
from surgery.results import Result
from surgery.runtime.device import fitting_device
from surgery.runtime.workers import Progress, silent

MAX_TOGETHER = 6  # switches; every combination of their positions is run


@dataclass(frozen=True, eq=False)
class Evaluated:
    effect: Effect
    success: Success | None  # None if nothing says which classes to expect
    source: str | None  # of the expected classes: rules, columns or pairs


@dataclass(frozen=True, eq=False)
class Evaluation(Result):
    readout: Readout
    samples: int
    switches: dict[str, Evaluated]
    together: Success | None


@fitting_device
def evaluate(
    model: Model,
    samples: Samples,
    switches: Sequence[str] = (),
    *,
    rules: Rules | None = None,
    together: bool = False,
    scoring: Scoring | None = None,
    cluster: Cluster | None = None,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Give the effect of each named switch, or of all, and how often it gets the expected class.

    That class comes from `rules`, from the columns NAME_if_present and NAME_if_absent, or from the
    samples' pairs. `together` also tries every combination of the switches, and needs rules.
    """
    stored = require_switches(model)
    names = [switches] if isinstance(switches, str) else list(dict.fromkeys(switches))
    names = names or settable_switches(model)
    positions(model, dict.fromkeys(names, True))  # refuses one that is unknown, or baked
    if together and not (rules and rules.classes and 2 <= len(names) <= MAX_TOGETHER):
        raise SurgeryError(
            f"--together needs --rules with a [classes] table, and 2 to {MAX_TOGETHER} switches."
        )
    settings = [{}, *({name: side} for name in names for side in SIDES)]
    combinations = itertools.product(SIDES, repeat=len(names)) if together else ()
    settings += (dict(zip(names, sides, strict=True)) for sides in combinations)

    concepts = {name: samples.concept(name) for name in (*samples.concepts, *names)}
    samples = replace(samples, concepts=concepts)
    if rules:
        rule_labels(rules, samples)  # a mistake in them should not wait for the model
    active = [switch for switch in stored.values() if switch.baked or switch.name in names]
    table = np.array([[own.get(s.name, s.baked) for s in active] for own in settings])
    make = functools.partial(
        _Trying, model, samples, [s.name for s in active], table, scoring, memory
    )
    trying, rows = make(progress), np.arange(len(samples))
    runner, readout = trying.runner, trying.readout
    width = runner.survey.sites[readout.tensor].size
    runner.spare.require(4 * (len(settings) + 4) * len(rows) * width, "Evaluating these samples")
    if cluster:
        parts = cluster.map(make, cluster.split(runner, rows), "Trying switches", progress)
        scores = np.concatenate(list(parts), axis=1)
    else:
        scores = trying(rows)
    check_finite(scores[0], samples.names)

    readout = readout.fitted(scores[0])
    decisions = np.stack([readout.decide(own) for own in scores])
    expected, results = Expected(samples, readout, decisions[0], rules), {}
    for place, name in enumerate(names):
        own, labels = slice(1 + 2 * place, 3 + 2 * place), samples.concepts[name]
        if source := expected.source(name):
            expected.require(name, rows, "Success")
        results[name] = Evaluated(
            effect(
                labels,
                samples.pairs(labels),
                readout,
                scores[0],
                scores[own],
                readout.margin(scores[0]),
            ),
            expected.both_ways(name, decisions[own], rows) if source else None,
            source,
        )
    joint = zip(settings, decisions, strict=True)
    trials = [expected.trial(setting, own, rows) for setting, own in joint if len(setting) > 1]
    jointly, files = Success(trials) if trials else None, files_read(model, samples, rules)
    return Evaluation(readout, len(rows), results, jointly, files=files)


class _Trying:
    """From rows to (settings, rows, scores), with the named switches in those positions."""

    def __init__(
        self,
        model: Model,
        samples: Samples,
        names: Sequence[str],
        settings: np.ndarray,
        scoring: Scoring | None,
        memory: str | int | None,
        progress: Progress = silent,
    ) -> None:
        self.runner, self.readout = start_unswitched(model, samples, scoring, memory, progress)
        edits = [own.edits for name, own in require_switches(model).items() if name in names]
        self._ask = Tail.after(self.runner, edits, self.readout.tensor).what_if(edits, settings)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self._ask(rows)[self.readout.tensor]
