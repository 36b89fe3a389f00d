"""Get a model ready for any job that takes its gradients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surgery.attribution.answer import answered
from surgery.attribution.origins import Origin, float_origins, laid_out
from surgery.attribution.working import WITHOUT_GRADIENTS, Working, flattened
from surgery.autodiff.builder import Value
from surgery.concepts.readout import Readout
from surgery.concepts.scoring import Scoring
from surgery.data.samples import Samples
from surgery.errors import NoGradientError, SurgeryError
from surgery.graph import signature, walk
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.graph.record import with_defaults
from surgery.graph.sites import before_a_layer, choose_sites
from surgery.jobs.common import explained_class, scoring_to_explain, start_answering
from surgery.runtime import tracing
from surgery.runtime.batching import probe_rows
from surgery.runtime.runner import Runner
from surgery.runtime.workers import Progress


@dataclass(frozen=True, eq=False)
class Ready:
    model: Model  # flattened
    runner: Runner
    readout: Readout
    target: int  # or PREDICTED
    types: dict[str, np.dtype]
    inputs: dict[str, str]  # see `float_origins`
    sites: list[Site]  # those that were named, or else the default ones before the scores
    deployed: bool
    limited: bool  # a memory budget was given

    @property
    def traced_count(self) -> int:
        """The samples in the batch whose shapes a trace holds."""
        return self.runner.survey.batching.fixed or 2

    def origins(self, sites: Sequence[Site] = ()) -> list[Origin]:
        """Of the inputs, unless the attribution is for these sites."""
        if not (sites or self.inputs):
            raise NoGradientError(
                f"No input of {self.model.path.name} reaches its scores as floats, so there is no "
                f"gradient. {WITHOUT_GRADIENTS}"
            )
        return laid_out(self.runner, {own.name: own.name for own in sites} or self.inputs)

    def traced(self, sources: Sequence[str], also: Sequence[str] = ()) -> tuple[Working, Value]:
        """Also gives the scores, as (samples, classes)."""
        runner, source, batching = self.runner, self.runner.source, self.runner.survey.batching
        answer = answered(
            self.model if self.deployed else runner.model, runner, self.readout, self.types
        )
        counts = [self.traced_count] if batching.fixed else [self.traced_count, 1]
        runs = [runner.feeds(probe_rows(source, n)) | dict(source.shared) for n in counts]
        free = self._declares_free_axes() if self.deployed else source.lengths is not None
        types = self.types | answer.types
        working = Working.traced(
            answer.model, types, sources, answer.rows, runs, free=free, also=also
        )
        return working, working.op.value(answer.rows)

    def room_for(self, working: Working) -> int:
        """How many batches can be differentiated side by side within the budget."""
        runner = self.runner
        each = working.traced_bytes * runner.batch_size() // self.traced_count + 1
        # The weights are packed once more for the way back, and DeepLIFT keeps the baseline's run.
        budget = runner.budget.less(runner.weight_bytes + each * working.op.comparing)
        if self.limited:
            budget.require(each, "Taking these gradients")
        return budget.free // each

    def _declares_free_axes(self) -> bool:
        axes = self.runner.survey.batching.axes
        return any(
            isinstance(length, str) and axis != axes.get(port.name)
            for port in signature.inputs(self.model)
            for axis, length in enumerate(port.shape or "??")
        )


def get_ready(
    model: Model,
    samples: Samples,
    sites: Sequence[str],
    scoring: Scoring | None,
    memory: str | int | None,
    progress: Progress,
    *,
    deployed: bool = False,
) -> Ready:
    """A `deployed` result keeps its weights, and takes any size that the model declares."""
    asked, scoring = scoring, scoring_to_explain(model, scoring)
    model = with_defaults(model)
    model = flattened(model if deployed else model.lightened())
    end, names = scoring.locate(model).tensor, choose_sites(model, sites)
    graph = model.proto.graph
    types = tracing.dtypes(model, walk.upstream(graph, [end]))
    inputs = float_origins(model, types, end)
    tensors = [*inputs, *names]
    runner, readout = start_answering(
        model, samples, scoring, tensors, memory, progress, deciding=False
    )
    target = explained_class(readout, asked)
    feeding = walk.upstream(graph, [end]) if sites else before_a_layer(model, end)
    usable = [
        runner.survey.sites[name] for name in names if name in feeding & runner.survey.sites.keys()
    ]
    if sites and len(usable) < len(names):
        stray = next(name for name in names if name not in (own.name for own in usable))
        raise SurgeryError(
            f"{stray!r} does not hold floats for each sample, or the scores do not depend on it. "
            "`surgery inspect` lists the sites."
        )
    return Ready(
        model, runner, readout, target, types, inputs, usable, deployed, memory is not None
    )
