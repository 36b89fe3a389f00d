"""A model made ready to be differentiated."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from surgery.autodiff import engine
from surgery.autodiff.builder import OPSET, Builder, Value
from surgery.autodiff.narrowing import to_first_token
from surgery.errors import NoGradientError, SurgeryError
from surgery.graph import walk
from surgery.graph.model import Model
from surgery.graph.upgrade import upgraded
from surgery.runtime import tracing
from surgery.runtime.session import Feeds

WITHOUT_GRADIENTS = (
    "These need no gradient: `surgery explain` with --method occlusion, lime or kernel-shap; "
    "`surgery audit`; and `surgery discover`."
)
_IR = 8  # that came with that opset


def flattened(model: Model) -> Model:
    """With no local functions, at an opset that the rules can read and write."""
    if model.proto.functions:
        model = model.edited(onnx.inliner.inline_local_functions(model.proto, convert_version=True))
    proto = upgraded(_dense(model), OPSET).copy_proto()
    if not any(entry.domain in ("", "ai.onnx") for entry in proto.opset_import):
        proto.opset_import.append(helper.make_opsetid("", OPSET))
    proto.ir_version = max(proto.ir_version, _IR)
    del proto.graph.value_info[:]  # declared shapes can be wrong, and onnxruntime trusts them
    return model.edited(proto)


def _dense(model: Model) -> Model:
    """The converter between opsets does not know sparse weights."""
    if not model.proto.graph.sparse_initializer:
        return model
    proto = model.copy_proto()
    for sparse in proto.graph.sparse_initializer:
        values, places = map(numpy_helper.to_array, (sparse.values, sparse.indices))
        weights = np.zeros(sparse.dims, values.dtype)
        (weights.ravel() if places.ndim == 1 else weights)[*np.atleast_2d(places.T)] = values
        proto.graph.initializer.append(numpy_helper.from_array(weights, sparse.values.name))
    del proto.graph.sparse_initializer[:]
    return model.edited(proto)


@dataclass(frozen=True, eq=False)
class Working:
    """A copy of a model, to which `op` adds nodes."""

    model: Model
    op: Builder
    steps: Sequence[onnx.NodeProto]  # from the sources to the end

    @classmethod
    def traced(
        cls,
        model: Model,
        types: dict[str, np.dtype],
        sources: Sequence[str],
        end: str,
        runs: Sequence[Feeds],
        *,
        free: bool,
        also: Sequence[str] = (),
    ) -> "Working":
        steps, _ = engine.path(model.proto.graph.node, sources, [end])
        touched = itertools.chain(*((*node.input, *node.output) for node in steps))
        found = tracing.trace(model, types, {*sources, end, *also, *touched}, runs, free=free)
        proto = model.copy_proto()
        found = to_first_token(proto.graph, found, [*sources, end, *also])
        steps, _ = engine.path(proto.graph.node, sources, [end])
        return cls(model.edited(proto), Builder(proto.graph, found), steps)

    @property
    def traced_bytes(self) -> int:
        """Of the tensors on the path, in the run that was traced. The way back keeps them."""
        dims = self.op.trace.dims
        held = sum(math.prod(dims.get(name, ())) for node in self.steps for name in node.output)
        return 4 * held

    def gradients(
        self,
        end: Value,
        seed: Value,
        sources: Sequence[Value],
        overrides: Mapping[str, engine.Rule] | None = None,
    ) -> list[Value]:
        try:
            found = engine.backward(self.op, self.steps, {end: seed}, sources, overrides)
        except engine.NoRuleError as error:
            raise NoGradientError(
                f"{self.model.path.name} cannot be differentiated: there is no gradient rule for "
                f"{'; '.join(error.args)}. {WITHOUT_GRADIENTS}"
            ) from None
        for source in (own for own, grad in zip(sources, found, strict=True) if not grad):
            raise SurgeryError(f"The scores do not follow {source.name!r} smoothly, or not at all.")
        return list(filter(None, found))

    def finished(self, outputs: Sequence[Value]) -> Model:
        self.op.finish(outputs)
        walk.put_in_order(self.op.graph)  # nodes that were there may now read new ones
        return self.model
