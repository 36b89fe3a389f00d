"""Get a gradient method ready."""

import numpy as np

from surgery.attribution import quadrature
from surgery.attribution.baselines import Baseline, choose_baseline
from surgery.attribution.graphs import Explaining
from surgery.attribution.maps import by_channel, default_map
from surgery.attribution.origins import check_shapes
from surgery.attribution.prepared import Prepared
from surgery.attribution.running import Pass, per_sample
from surgery.attribution.settings import COMPLETE, Settings
from surgery.attribution.unsquashing import Unsquashing
from surgery.autodiff.engine import passes_quantisers
from surgery.data.samples import Samples
from surgery.graph.cut import cut
from surgery.jobs.differentiate import Ready


def by_gradient(
    ready: Ready, samples: Samples, asked: Settings, rows: np.ndarray, *, rivals: bool = False
) -> Prepared:
    """For about as many samples as `rows`. With `rivals`, every aim must have those."""
    graph = explaining(ready, samples, asked, rivals=rivals)
    working, found = graph.working, graph.attributions(asked.method)
    ends = [graph.chosen, graph.score(graph.rows), graph.score(working.op.twin(graph.rows))]
    outputs = [*found.values(), *ends]
    whole = cut(working.finished(outputs), [own.name for own in outputs])
    integrating = asked.method == "integrated-gradients"
    steps = (asked.steps or quadrature.STEPS) if integrating else 1
    room, paired = ready.room_for(working), graph.baseline.paired
    run = Pass(ready.runner, whole, list(found), rows, room, paired, steps)

    def shape(own: tuple[int, ...]) -> np.ndarray:
        return np.broadcast_to(np.False_, own)

    dims, count = working.op.trace.dims, ready.traced_count
    return Prepared(
        ready.runner,
        3 * steps,
        ready.readout,
        ready.target,
        {own.name: per_sample(own, shape(dims[own.name]), count).shape[1:] for own in found},
        (lambda *own: run.integrated(*own, refine=not asked.steps)) if integrating else run.once,
        Unsquashing.of(ready.readout).unit,
        graph.baseline.text if asked.method in COMPLETE else None,
        graph.layer.name if graph.layer else None,
        passes_quantisers(working.steps),
    )


def explaining(
    ready: Ready, samples: Samples, asked: Settings, *, rivals: bool = False
) -> Explaining:
    method, layer = asked.method, None
    if method.endswith("grad-cam"):
        layer = (
            ready.sites[0] if asked.site else default_map(ready.model, ready.runner, ready.sites)
        )
        layer = by_channel(ready.model, layer)
    origins = ready.origins(ready.sites if asked.site and not layer else ())
    sources = [own.site.name for own in origins if method != "grad-cam"]
    sources += [layer.name] if layer else []
    also = [name for own in origins for name in (own.site.name, own.owner.name)]
    working, rows = ready.traced(sources, also)
    check_shapes(origins, working.op.trace.dims)
    start = (
        choose_baseline(asked.baseline, samples, ready.runner, origins)
        if method in COMPLETE
        else Baseline("0")
    )
    special = samples.inputs.special_ids()
    return Explaining(working, rows, origins, start, special, ready.target, layer, rivals)
