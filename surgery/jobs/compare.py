"""Check the explanation methods on a model, and rank them for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from surgery.attribution.settings import Settings
from surgery.checks.outcome import Checked, NotApplicableError
from surgery.concepts.kinds import Check, Explainer, Fill
from surgery.concepts.readout import Readout
from surgery.concepts.scoring import Scoring
from surgery.data.samples import Samples
from surgery.errors import SurgeryError, unknown
from surgery.graph.functions import opened
from surgery.graph.model import Model
from surgery.graph.record import with_defaults
from surgery.jobs.common import files_read
from surgery.jobs.explainers import Explainers
from surgery.jobs.trial import Trial
from surgery.results import Result
from surgery.runtime.device import fitting_device
from surgery.runtime.workers import Progress, silent

_MAX_COUNT = 10_000


@dataclass(frozen=True, eq=False)
class Comparison(Result):
    readout: Readout
    methods: list[Explainer]
    checks: dict[Check, Checked]
    skipped: dict[str, str]  # methods and checks that did not run, and why
    picture: np.ndarray | None  # the first sample, if it is one

    def passed(self, method: Explainer) -> int:
        return sum(
            bool(own.scores[method].passed) for own in self.checks.values() if method in own.scores
        )

    @property
    def ranked(self) -> list[Explainer]:
        """By the checks passed. Ties go by the tasks with a known answer, and then by deletion."""
        tasks = [
            self.checks[n]
            for n in get_args(Check)[::-1]
            if n in self.checks and self.checks[n].references
        ]

        def standing(method: Explainer) -> tuple[float, ...]:
            values = (
                own.scores[method].value if method in own.scores else -math.inf for own in tasks
            )
            return self.passed(method), *values

        return sorted(self.methods, key=standing, reverse=True)


@fitting_device
def compare(
    model: Model,
    samples: Samples,
    methods: Sequence[Explainer] = (),
    checks: Sequence[Check] = (),
    *,
    count: int = 20,
    baseline: float | Samples | None = None,
    fill: Fill | None = None,
    draws: int | None = None,
    patch: int | None = None,
    evaluations: int | None = None,
    radius: int | None = None,
    scoring: Scoring | None = None,
    seed: int = 0,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Run the `checks` on the `methods`, with `count` samples drawn from these.

    By default that is all which apply, but on a large model not the methods that run it hundreds of
    times for each sample. One that was named and does not apply is an error.
    """
    for kind, names, known in (("method", methods, Explainer), ("check", checks, Check)):
        for name in (name for name in names if name not in get_args(known)):
            raise unknown(kind, name, get_args(known))
    if not 2 <= count <= _MAX_COUNT:
        raise SurgeryError(f"--count is from 2 to {_MAX_COUNT:,}, and not {count:,}.")
    asked = Settings(
        "occlusion", baseline, None, None, fill, draws, patch, evaluations, radius, seed=seed
    )
    for method in methods or get_args(Explainer):
        asked.for_method(method)
    files = files_read(model, samples, baseline if isinstance(baseline, Samples) else None)
    trial = Trial(
        Explainers(opened(with_defaults(model)), samples, asked, scoring, memory, progress),
        methods,
        count,
    )
    results: dict[Check, Checked] = {}
    for name in dict.fromkeys(checks or get_args(Check)):
        try:
            results[name] = trial.run(name)
        except NotApplicableError as error:
            if checks:
                raise SurgeryError(f"The check {name!r} cannot run here. {error}") from None
            trial.skipped[name] = str(error)
    judged = [own for own in trial.methods if any(own in c.scores for c in results.values())]
    picture = samples.inputs.look(int(trial.rows[0])).picture
    return Comparison(trial.staged.readout, judged, results, trial.skipped, picture, files=files)
