"""Say which parts of each input its score rests on."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import get_args

import numpy as np

from surgery.attribution import quadrature
from surgery.attribution.baselines import Baseline, choose_baseline
from surgery.attribution.graphs import Explaining
from surgery.attribution.maps import by_channel, default_map
from surgery.attribution.origins import check_shapes
from surgery.attribution.running import Pass, per_sample
from surgery.attribution.store import Store, save_npz
from surgery.autodiff.engine import passes_quantisers
from surgery.concepts.kinds import Explainer
from surgery.concepts.readout import Readout
from surgery.concepts.scoring import Scoring
from surgery.data.samples import Samples
from surgery.errors import SurgeryError, unknown
from surgery.files import PathLike, check_output, staged
from surgery.graph.cut import cut
from surgery.graph.model import Model
from surgery.jobs.common import files_read
from surgery.jobs.differentiate import Ready, get_ready
from surgery.results import Result
from surgery.runtime.workers import Progress, silent

_COMPLETE = ("integrated-gradients", "deeplift")


@dataclass(frozen=True, eq=False)
class Attribution(Result):
    method: Explainer
    readout: Readout
    samples: Samples
    classes: np.ndarray  # (samples,) that were explained, as indexes into readout.columns
    scores: np.ndarray  # (samples,) of those classes, before any softmax or sigmoid
    baseline: str | None  # these three are None unless the values sum to the change from it
    baseline_scores: np.ndarray | None
    gaps: np.ndarray | None  # each sample's sum, less that change
    steps: np.ndarray  # (samples,) gradients that it took
    layer: str | None  # Grad-CAM's
    at_site: bool  # the values are for a hidden tensor
    straight_through: bool  # the gradient ignores the model's rounding to a quantised grid
    _stores: dict[str, Store] = field(repr=False)

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """For each input, or the site: (samples, ...) shaped like it."""
        return {name: store.array() for name, store in self._stores.items()}

    def features(self, row: int) -> list[tuple[str, float]]:
        """One sample's values by word, column or element; none for an image or a site."""
        own = {name: values[row] for name, values in self.values.items()}
        return [] if self.at_site else self.samples.inputs.features(row, own)

    def save(self, path: PathLike) -> Path:
        """As an .npz file with the arrays in `values`."""
        check_output(path := Path(path), self.files)
        with staged(path) as draft:
            save_npz(self._stores, draft)
        return path


def explain(
    model: Model,
    samples: Samples,
    method: Explainer = "integrated-gradients",
    *,
    baseline: float | Samples | None = None,
    steps: int | None = None,
    site: str | None = None,
    scoring: Scoring | None = None,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Attribution:
    """Share out the score of `scoring.target`, or of each sample's predicted class.

    `baseline` is a number, or samples: their mean or, for as many arrays, each one's own. The
    default is zero, and for a table the mean row. `site` is Grad-CAM's layer, and for the other
    methods a hidden tensor to explain in place of the inputs.
    """
    if steps is not None and (
        method != "integrated-gradients" or not 0 < steps <= quadrature.MAX_STEPS
    ):
        raise SurgeryError(
            f"--steps is for integrated-gradients, from 1 to {quadrature.MAX_STEPS:,}."
        )
    check_method(method, baseline)
    ready = get_ready(model, samples, [site] if site else (), scoring, memory, progress)
    graph = explaining(ready, samples, method, baseline, site)
    working, found = graph.working, graph.attributions(method)
    ends = [graph.chosen, graph.score(graph.rows), graph.score(working.op.twin(graph.rows))]
    outputs = [*found.values(), *ends]
    whole = cut(working.finished(outputs), [own.name for own in outputs])
    integrating = method == "integrated-gradients"
    count = (steps or quadrature.STEPS) if integrating else 1
    run = Pass(
        ready.runner, whole, list(found), ready.room_for(working), graph.baseline.paired, count
    )

    shapes = (np.broadcast_to(np.False_, working.op.trace.dims[own.name]) for own in found)
    stores = {
        own.name: Store(len(samples), per_sample(own, empty, ready.traced_count).shape[1:])
        for own, empty in zip(found, shapes, strict=True)
    }
    figures = np.empty((5, len(samples)))
    for part in run.integrated(steps) if integrating else run.once():
        figures[:, part.rows] = part.classes, part.steps, part.scores, part.starts, part.sums
        if broken := part.rows[~np.isfinite(figures[:, part.rows]).all(axis=0)].tolist():
            raise SurgeryError(
                f"The score or its gradient is not finite for {samples.names[broken[0]]}. Check it "
                "for missing values, and try another --baseline."
            )
        for store, values in zip(stores.values(), part.values, strict=True):
            store.put(part.rows, values)
    (classes, taken), (scores, starts, sums) = figures[:2].astype(int), figures[2:]
    complete = method in _COMPLETE
    return Attribution(
        method,
        ready.readout,
        samples,
        classes,
        scores,
        graph.baseline.text if complete else None,
        starts if complete else None,
        sums - (scores - starts) if complete else None,
        taken,
        graph.layer.name if graph.layer else None,
        bool(site and not graph.layer),
        passes_quantisers(working.steps),
        stores,
        files=files_read(model, samples, baseline if isinstance(baseline, Samples) else None),
    )


def check_method(method: Explainer, baseline: float | Samples | None) -> None:
    if method not in get_args(Explainer):
        raise unknown("method", method, get_args(Explainer))
    if baseline is not None and method not in _COMPLETE:
        raise SurgeryError(f"{method} has no baseline. It is for {' and '.join(_COMPLETE)}.")


def explaining(
    ready: Ready,
    samples: Samples,
    method: Explainer,
    baseline: float | Samples | None,
    site: str | None,
) -> Explaining:
    layer = None
    if method.endswith("grad-cam"):
        layer = ready.sites[0] if site else default_map(ready.model, ready.sites)
        layer = by_channel(ready.model, layer)
    origins = ready.origins(ready.sites if site and not layer else ())
    sources = [own.site.name for own in origins if method != "grad-cam"]
    sources += [layer.name] if layer else []
    also = [name for own in origins for name in (own.site.name, own.owner.name)]
    working, rows = ready.traced(sources, also)
    check_shapes(origins, working.op.trace.dims)
    start = (
        choose_baseline(baseline, samples, ready.runner, origins)
        if method in _COMPLETE
        else Baseline("0")
    )
    return Explaining(
        working, rows, origins, start, samples.inputs.special_ids(), ready.target, layer
    )
