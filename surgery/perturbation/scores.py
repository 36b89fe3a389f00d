"""The scores that are explained, from any model that runs: before its softmax or sigmoid."""

import numpy as np
import onnx

from surgery.attribution.unsquashing import LOG_ODDS, LOGITS, Unsquashing
from surgery.autodiff.narrowing import to_first_token
from surgery.concepts.readout import Readout
from surgery.graph import walk
from surgery.graph.cut import cut
from surgery.graph.fragment import Fragment, ints, remove
from surgery.graph.model import Model
from surgery.graph.scores import LastToken
from surgery.runtime import tracing
from surgery.runtime.batching import probe_rows
from surgery.runtime.runner import Runner
from surgery.runtime.session import Feeds, Session

_CLASSIFIERS = ("TreeEnsembleClassifier", "LinearClassifier")
_REPACKAGING = ("Normalizer", "Identity", "Cast")


class Scorer:
    def __init__(self, runner: Runner, readout: Readout) -> None:
        self.runner, self._site = runner, runner.survey.sites[readout.tensor]
        self.predicts_tokens = readout.kind == "next-token"
        model, tensor, self._unsquash = _before_transform(runner.model, readout)
        self._session = Session(self._narrowed(cut(model, [tensor])))
        self.unit = self._unsquash.unit

    def __call__(self, arrays: Feeds, real: np.ndarray | None) -> np.ndarray:
        """For one batch, with the samples on axis 0. `real` is as `Source.real_tokens` gives it."""
        batching, count = self.runner.survey.batching, len(next(iter(arrays.values())))
        if batching.fixed:
            filled = batching.filled(np.arange(count))
            arrays = {name: array[filled] for name, array in arrays.items()}
            real = None if real is None else real[filled]
        (tensor,) = self._session.run(batching.stack(arrays))
        return self._unsquash(self._site.neurons(tensor, batching.fixed or count, real)[:count])

    def of_samples(self, rows: np.ndarray) -> np.ndarray:
        return self(self.runner.source.take(rows), self.runner.source.real_tokens(rows))

    def _narrowed(self, model: Model) -> Model:
        """A transformer's last layers need run on one token only."""
        graph, runner, site = model.proto.graph, self.runner, self._site
        last = walk.producers(graph)[site.name] if isinstance(site, LastToken) else None
        if last and runner.source.lengths is not None:  # such batches have no padding
            if last.op_type == "MatMul" and last.input[1] not in walk.variable(graph):
                fragment = Fragment(graph, walk.fresh_prefix(graph, "last"))
                axis = 0 if site.sample_axis else 1
                last.input[0] = fragment.add("Gather", last.input[0], ints(-1), axis=axis)
                walk.put_in_order(graph)
        elif {"LayerNormalization", "Gather"} <= {node.op_type for node in graph.node}:
            types = tracing.dtypes(model, walk.defined(graph))
            feeds = runner.feeds(probe_rows(runner.source, 1))
            to_first_token(graph, tracing.trace(model, types, types, [feeds], free=True), ())
        return model


def _before_transform(model: Model, readout: Readout) -> tuple[Model, str, Unsquashing]:
    """Tree ensembles and linear classifiers have their softmax or sigmoid inside them."""
    proto = model.copy_proto()
    computed = walk.producers(proto.graph)
    node = computed[readout.tensor]
    while node.op_type in _REPACKAGING:
        node = computed.get(node.input[0], onnx.NodeProto())
    if node.op_type not in _CLASSIFIERS or not readout.squashed:
        return model, readout.tensor, Unsquashing.of(readout)
    transforms = [own.name == "post_transform" and own.s != b"NONE" for own in node.attribute]
    logistic = any(own.s == b"LOGISTIC" for own in node.attribute)
    remove(node.attribute, transforms)
    # A forest's votes were never squashed, and their logarithm is often infinite.
    tensor = node.output[1] if any(transforms) else readout.tensor
    unit = LOG_ODDS if logistic else LOGITS if any(transforms) else "probabilities"
    return (
        model.edited(proto),
        tensor,
        Unsquashing(logistic and len(readout.columns) == 2, False, unit),
    )
