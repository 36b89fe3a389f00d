"""Write a model that returns its own explanation."""

from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from surgery.attribution.settings import Settings
from surgery.concepts.kinds import BY_PERTURBATION, Explainer
from surgery.concepts.scoring import Scoring
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.files import PathLike
from surgery.graph.fragment import remove
from surgery.graph.model import Model, check_destination, saving
from surgery.graph.record import KEY
from surgery.jobs.by_gradient import explaining
from surgery.jobs.common import files_read
from surgery.jobs.differentiate import get_ready
from surgery.runtime.session import Session
from surgery.runtime.workers import Progress, silent


def export_explainer(
    model: Model,
    samples: Samples,
    path: PathLike,
    method: Explainer = "deeplift",
    *,
    baseline: float | Samples | None = None,
    site: str | None = None,
    scoring: Scoring | None = None,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> list[str]:
    """Write one ONNX file with the model's outputs and `attribution_<input>`, and name the latter.

    Its optional input `explained_class` has a class for each sample, or -1 for the predicted one.
    The `samples` show the model's shapes. The rest is as for `explain`.
    """
    path = Path(path)
    asked = Settings(method, baseline, site=site).checked()
    if method in ("integrated-gradients", *BY_PERTURBATION):
        raise SurgeryError(f"{method} takes many runs. Export deeplift, which takes one.")
    others = baseline if isinstance(baseline, Samples) else None
    check_destination(model, path, files_read(samples, others))
    ready = get_ready(
        model, samples, [site] if site else (), scoring, memory, progress, deployed=True
    )
    graph = explaining(ready, samples, asked)
    if graph.baseline.paired:
        raise SurgeryError("An exported file holds one baseline, and not one for each sample.")
    op, found = graph.working.op, graph.attributions(method)
    values = [op.cast(own, "float32") for own in found.values()]
    result = graph.working.finished(values)
    names = [f"attribution_{owner.name}" for owner in found]
    for name, own, owner in zip(names, values, found, strict=True):
        op.graph.node.append(helper.make_node("Identity", [own.name], [name]))
        op.graph.output.append(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * len(owner.shape))
        )
    # Any switches are now part of the graph, and can no longer be stripped.
    remove(result.proto.metadata_props, [entry.key == KEY for entry in result.proto.metadata_props])

    with saving(result, path) as written:
        feeds = ready.runner.feeds(np.arange(1)) | dict(samples.shared)
        if not all(np.isfinite(own).all() for own in Session(written).run(feeds)[-len(names) :]):
            raise SurgeryError(
                f"The gradient is not finite for {samples.names[0]}. Nothing was written."
            )
    return names
