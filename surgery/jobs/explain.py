"""Say which parts of each input, or which concepts, its score rests on."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from surgery.attribution.parts import Aim, Part
from surgery.attribution.prepared import Prepared
from surgery.attribution.settings import COMPLETE, Settings
from surgery.attribution.store import Store, save_npz
from surgery.cluster.client import Cluster
from surgery.concepts.kinds import Explainer, Fill
from surgery.concepts.readout import Readout
from surgery.concepts.scoring import Scoring
from surgery.data.samples import Samples
from surgery.errors import NoGradientError, SurgeryError
from surgery.files import PathLike, check_output, staged
from surgery.graph.model import Model
from surgery.jobs.common import files_read
from surgery.jobs.explainers import Explainers
from surgery.results import Result
from surgery.runtime.device import fitting_device
from surgery.runtime.workers import Progress, silent


@dataclass(frozen=True, eq=False)
class Attribution(Result):
    method: Explainer
    readout: Readout
    samples: Samples
    about: Literal["inputs", "site", "concepts"]
    classes: np.ndarray  # (samples,) that were explained, as indexes into readout.columns
    scores: np.ndarray  # (samples,) of those classes, before any softmax or sigmoid
    unit: str  # of the scores and the values
    baseline: str | None  # what stands in for a feature that is not there
    baseline_scores: np.ndarray | None  # these two are None unless the values sum to the change
    gaps: np.ndarray | None  # each sample's sum, less the change from the baseline
    evaluations: np.ndarray  # (samples,) of the model or of its gradient
    largest_errors: np.ndarray | None  # (samples,) of any feature; None if nothing was sampled
    layer: str | None  # Grad-CAM's
    straight_through: bool  # the gradient ignores the model's rounding to a quantised grid
    _values: dict[str, Store] = field(repr=False)
    _errors: dict[str, Store] = field(repr=False)

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """For each input, switch or site: (samples, ...) shaped like it."""
        return {name: store.array() for name, store in self._values.items()}

    @cached_property
    def errors(self) -> dict[str, np.ndarray] | None:
        """Standard errors. A feature's elements share its error, as they do its value."""
        return {name: store.array() for name, store in self._errors.items()} or None

    def features(
        self, row: int, arrays: Mapping[str, np.ndarray] | None = None
    ) -> list[tuple[str, float]]:
        """One sample's `values`, or `errors`, by word, column or concept. None for an image."""
        own = {name: values[row] for name, values in (arrays or self.values).items()}
        if self.about == "concepts":
            return [(name.removeprefix("switch_"), float(value)) for name, value in own.items()]
        return self.samples.inputs.features(row, own) if self.about == "inputs" else []

    def save(self, path: PathLike) -> Path:
        """As an .npz file with the arrays in `values`."""
        check_output(path := Path(path), self.files)
        with staged(path) as draft:
            save_npz(self._values, draft)
        return path


@fitting_device
def explain(
    model: Model,
    samples: Samples,
    method: Explainer | None = None,
    *,
    baseline: float | Samples | None = None,
    steps: int | None = None,
    site: str | None = None,
    fill: Fill | None = None,
    draws: int | None = None,
    patch: int | None = None,
    evaluations: int | None = None,
    radius: int | None = None,
    by_concept: bool = False,
    scoring: Scoring | None = None,
    seed: int = 0,
    cluster: Cluster | None = None,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Attribution:
    """Share out the score of `scoring.target`, or of each sample's predicted class.

    The default is integrated-gradients. It is kernel-shap for a model without a gradient, and
    `by_concept`, where the features are the file's switches.

    `baseline` is a number, or samples: their mean, draws from them or, for as many arrays, each
    one's own. `site` is Grad-CAM's layer, or a hidden tensor to explain.
    """
    first: Explainer = method or ("kernel-shap" if by_concept else "integrated-gradients")
    options = baseline, steps, site, fill, draws, patch, evaluations, radius, by_concept or None
    asked, rows = Settings(first, *options, seed).checked(), np.arange(len(samples))
    explainers = Explainers(model, samples, asked, scoring, memory, progress)
    try:
        prepared = explainers.prepare(first, rows)
    except NoGradientError:
        if method or steps or site:
            raise
        asked = asked.for_method("kernel-shap")
        prepared = explainers.prepare(asked.method, rows)
    if cluster:
        make = functools.partial(_explaining, model, samples, asked, scoring, memory)
        tasks = cluster.split(prepared.runner, rows, prepared.cost)
        parts: Iterable[Part] = itertools.chain.from_iterable(
            cluster.map(make, tasks, "Explaining", progress)
        )
    else:
        parts = prepared.parts(rows, Aim(np.full(len(rows), prepared.target)))
    files = files_read(model, samples, baseline if isinstance(baseline, Samples) else None)
    return _gathered(prepared, parts, samples, asked, files)


def _explaining(
    model: Model,
    samples: Samples,
    asked: Settings,
    scoring: Scoring | None,
    memory: str | int | None,
) -> Callable[[np.ndarray], list[Part]]:
    """For a cluster's worker."""
    explainers = Explainers(model, samples, asked, scoring, memory, silent)
    prepared = explainers.prepare(asked.method, np.arange(1))
    aim = Aim(np.full(len(samples), prepared.target))
    return lambda rows: list(prepared.parts(rows, aim))


def _gathered(
    prepared: Prepared,
    parts: Iterable[Part],
    samples: Samples,
    asked: Settings,
    files: tuple[Path, ...],
) -> Attribution:
    def stores() -> dict[str, Store]:
        return {name: Store(len(samples), shape) for name, shape in prepared.shapes.items()}

    values, errors, complete = stores(), dict[str, Store](), asked.method in COMPLETE
    classes, evaluations = np.empty((2, len(samples)), int)
    scores, starts, sums, largest = np.zeros((4, len(samples)))
    for part in parts:
        rows = part.rows
        classes[rows], evaluations[rows] = part.classes, part.evaluations
        scores[rows], sums[rows], largest[rows] = part.scores, part.sums, part.largest_errors
        starts[rows] = part.starts if complete else 0
        if broken := rows[~np.isfinite(scores[rows] + sums[rows] + starts[rows])].tolist():
            raise SurgeryError(
                f"The score or its explanation is not finite for {samples.names[broken[0]]}. Check "
                "it for missing values, and try another --baseline."
            )
        errors = errors or (stores() if part.errors else {})
        for own, arrays in ((values, part.values), (errors, part.errors or ())):
            for store, array in zip(own.values(), arrays, strict=False):
                store.put(rows, array)
    hidden = asked.site and not prepared.layer
    return Attribution(
        asked.method,
        prepared.readout,
        samples,
        "concepts" if asked.by_concept else "site" if hidden else "inputs",
        classes,
        scores,
        prepared.unit,
        prepared.baseline,
        starts if complete else None,
        sums - (scores - starts) if complete else None,
        evaluations,
        largest if errors else None,
        prepared.layer,
        prepared.straight_through,
        values,
        errors,
        files=files,
    )
