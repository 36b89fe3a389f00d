"""Trace a model's errors to the concepts that it misperceived."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from surgery.concepts.corrections import Correction, corrections
from surgery.concepts.evidence import Share
from surgery.concepts.method import Method
from surgery.concepts.probes import Probes
from surgery.concepts.readout import NONE, Readout
from surgery.concepts.scoring import Scoring
from surgery.concepts.study import build
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.graph.model import Model
from surgery.jobs.setup import bench_for, divided, open_bench
from surgery.results import Result
from surgery.runtime.device import fitting_device
from surgery.runtime.workers import Progress, silent


@dataclass(frozen=True, eq=False)
class Diagnosis(Result):
    readout: Readout
    errors: Share  # among the samples that were looked at
    left_out: int | None  # test samples that also built the switches; None without a test
    corrections: list[Correction]  # those with the most misperceived errors first


@fitting_device
def diagnose(
    model: Model,
    samples: Samples,
    *,
    test: Samples | None = None,
    sites: Sequence[str] = (),
    scoring: Scoring | None = None,
    seed: int = 0,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Diagnosis:
    """Build switches and probes on `samples`, and try them on the errors in `test`.

    Without `test`, the held-out samples serve. Either needs true classes and the concepts' labels.
    """
    if not any((test or samples).labels):
        raise SurgeryError("Errors need the samples' true classes. Name their column with --label.")
    if test:
        test = replace(test, concepts={name: test.concept(name) for name in samples.concepts})
        for name in (name for name, labels in test.concepts.items() if not labels.any()):
            raise SurgeryError(f"The test samples have no labels for {name!r}. Add that column.")
    bench, labels = open_bench(model, samples, sites, scoring, memory, progress)
    judged = bench_for(bench, test) if test else bench

    found: list[Correction] = []
    looked_at = np.zeros(len(judged.truth), bool)
    for done, probes in enumerate(divided(bench, labels, seed)):
        progress("Trying corrections", done / len(labels))
        rows = judged.rows if test else probes.concept.held.rows
        looked_at[rows] = True
        probes = Probes(bench, probes.concept.without_errors())
        switch = build(bench, probes, Method()).finding.switch
        found += corrections(bench, probes.concept, switch, judged, rows, probes)
    progress("Trying corrections", 1)
    found.sort(key=lambda own: (-own.bias.of_misperceived.total, -own.bias.mended.total))
    errors = Share.of(judged.errors[looked_at & (judged.truth != NONE)])
    return Diagnosis(bench.readout, errors, len(test) - len(judged.rows) if test else None, found)
