"""The main job: score, select, splice, verify and write."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.readout import Readout
from surgery.concepts.scoring import Scoring, choose_readout, stored_form
from surgery.concepts.study import study
from surgery.concepts.tail import Tail
from surgery.concepts.verdict import Finding
from surgery.concepts.verify import verify
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.files import PathLike
from surgery.graph.cut import crossing, frontiers
from surgery.graph.functions import opened
from surgery.graph.layout import Site
from surgery.graph.model import Model, check_destination, saving
from surgery.graph.record import read_record, without_switches, write_switches
from surgery.graph.sites import before_a_layer
from surgery.graph.upgrade import upgraded
from surgery.jobs.common import check_finite, hidden_tensors, laid_out
from surgery.runtime.runner import Runner
from surgery.runtime.workers import Progress, silent


@dataclass(frozen=True, eq=False)
class Injection:
    concepts: dict[str, Finding]
    readout: Readout  # which output was judged, and how it was read
    path: Path | None  # None if every concept was refused, and so nothing was written

    @property
    def refused(self) -> list[str]:
        return [name for name, finding in self.concepts.items() if finding.switch is None]


def inject(
    model: Model,
    samples: Samples,
    path: PathLike,
    *,
    sites: Sequence[str] = (),
    neurons: int | None = None,
    required: bool | None = None,
    scoring: Scoring | None = None,
    seed: int = 0,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Injection:
    """Write a copy of the model with a switch for each concept that has a sound one.

    A concept without one is no error: see `refused`, and each finding's `reason`. Switches that
    the model already has are kept, or replaced by one of the same name.

    `neurons` takes that many of the best in place of a search, and writes them whatever the
    verdict. `required` leaves the switches' inputs without a default.
    """
    if neurons is not None and neurons < 1:
        raise SurgeryError(f"A switch needs at least one neuron, not {neurons}.")
    path = Path(path)
    check_destination(model, path, samples.files)
    record, source = read_record(model), upgraded(without_switches(model))
    original = opened(source)
    names = hidden_tensors(original, sites)
    scoring = (scoring or Scoring()).over(record.scoring)
    found = scoring.locate(original)
    feeding = before_a_layer(original, found.tensor)
    if stray := [name for name in names if name not in feeding and sites]:
        raise SurgeryError(
            f"{stray[0]!r} does not come before the scores in {found.output!r}: no weighted layer "
            "lies between the two. `surgery inspect` lists the sites."
        )
    labels = samples.sides(limits.MIN_TO_INJECT)

    resumable = frontiers(original, names)
    tensors = [found.tensor, *names, *(name for kept in resumable.values() for name in kept)]
    runner = Runner.start(original, samples, tensors, memory, progress)
    usable = laid_out(runner, [name for name in names if name in feeding], sites)
    candidates = usable if sites else _head(usable)
    kept = crossing(original, [site.name for site in candidates], [found.tensor])
    if not runner.survey.dtypes.keys() >= set(kept):
        runner = Runner.start(original, samples, [*tensors, *kept], memory, progress)

    rows = np.flatnonzero(np.any(list(labels.values()), axis=0))
    runner, readout = choose_readout(runner, found, scoring, samples.inputs.vocabulary())
    tail = Tail(runner, candidates, found.tensor, rows)
    check_finite(tail.scores, samples)
    readout = readout.fitted(tail.scores[rows])
    earlier = resumable if len(candidates) < len(usable) else {}
    outcomes = study(runner, tail, readout, labels, earlier, seed, neurons)
    idle = tail.scores
    del tail  # its session holds weights, and checking the file loads them again

    findings = {outcome.finding.name: outcome.finding for outcome in outcomes}
    switches = [finding.switch for finding in findings.values() if finding.switch]
    if not switches:
        return Injection(findings, readout, None)
    batching = runner.survey.batching
    record = replace(
        record,
        switches=tuple({switch.name: switch for switch in (*record.switches, *switches)}.values()),
        counted=None if batching.fixed == 1 else next(iter(batching.axes.items())),
        required=record.required if required is None else required,
        preprocessing=record.preprocessing | samples.inputs.recipe(),
        scoring=stored_form(readout),
    )
    with saving(write_switches(source, record), path) as written:
        verify(runner, written, found.tensor, idle, outcomes)
    return Injection(findings, readout, path)


def _head(sites: list[Site]) -> list[Site]:
    """The dense layers at the end and the pooled features before them; else the last site.

    There a trial is cheap, and so is an idle switch.
    """
    return list(itertools.takewhile(lambda site: site.flat, reversed(sites)))[::-1] or sites[-1:]
