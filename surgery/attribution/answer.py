"""The scores that are explained, as nodes: a row for each sample, before any softmax or sigmoid."""

from dataclasses import dataclass

import numpy as np
from onnx import helper

from surgery.attribution.unsquashing import LEAST_PROBABILITY, Unsquashing
from surgery.autodiff.builder import Builder, Trace, Value
from surgery.concepts.readout import Readout
from surgery.data.text import token_role
from surgery.graph import signature, walk
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.graph.scores import Detections, LastToken
from surgery.runtime.runner import Runner


@dataclass(frozen=True, eq=False)
class Answered:
    model: Model
    rows: str  # (samples, classes)
    types: dict[str, np.dtype]  # of the new tensors


def answered(
    model: Model, runner: Runner, readout: Readout, types: dict[str, np.dtype]
) -> Answered:
    site, proto = runner.survey.sites[readout.tensor], model.copy_proto()
    op = Builder(proto.graph, Trace(types), walk.fresh_prefix(proto.graph, "answer"))
    scores = op.value(site.name)
    if isinstance(site, LastToken):
        rows = _last_token(scores, site, model, runner)
    elif isinstance(site, Detections):
        rows = _most_confident(scores, site)
    else:
        rows = op.Reshape(samples_first(scores, site.sample_axis, len(site.shape)), [-1, site.size])
    unsquashing = Unsquashing.of(readout)
    if unsquashing.two_sided:
        rows = op.Concat(-rows, rows, axis=1)
    elif unsquashing.logarithm:
        rows = op.Log(op.Max(rows, LEAST_PROBABILITY))
    op.finish([rows])
    # Only the floats and the axes matter to the rules, and no other tensor here is on their path.
    added = {name: rows.dtype for node in op.needed([rows]) for name in node.output}
    constants = (own for own in proto.graph.initializer if own.name.startswith(op.prefix))
    added |= {own.name: helper.tensor_dtype_to_np_dtype(own.data_type) for own in constants}
    return Answered(model.edited(proto), rows.name, added)


def samples_first(x: Value, axis: int | None, rank: int, *, undo: bool = False) -> Value:
    if not axis:
        return x
    order = [axis, *range(axis), *range(axis + 1, rank)]
    return x.op.Transpose(x, perm=np.argsort(order).tolist() if undo else order)


def _last_token(scores: Value, site: Site, model: Model, runner: Runner) -> Value:
    op, node = scores.op, walk.producers(model.proto.graph)[scores.name]
    # The last layer is the largest, and need only run on that token.
    projected = node.op_type == "MatMul" and node.input[1] not in walk.variable(model.proto.graph)
    tokens = samples_first(op.value(node.input[0]) if projected else scores, site.sample_axis, 3)
    masks = [port.name for port in signature.inputs(model) if token_role(port.name) == "mask"]
    if masks:
        mask = samples_first(op.value(masks[0]), runner.survey.batching.axes[masks[0]], 2)
        last = op.ArgMax(op.cast(mask, "float32"), axis=1, select_last_index=1)
        tokens = op.GatherND(tokens, Value(op, last.name, np.dtype("int64")), batch_dims=1)
    else:
        tokens = op.Gather(tokens, -1, axis=1)
    return op.MatMul(tokens, op.value(node.input[1])) if projected else tokens


def _most_confident(scores: Value, site: Detections) -> Value:
    op = scores.op
    boxes = op.Transpose(scores, perm=[0, 2, 1]) if site.boxes_last else scores

    def columns(start: int, count: int) -> Value:
        return op.Slice(boxes, [start], [start + count], [2])

    if site.style == "classes":
        confidences = columns(4, site.size)
    elif site.style == "object":
        confidences = columns(4, 1) * columns(5, site.size)
    else:
        own = op.Equal(columns(5, 1), np.arange(site.size, dtype=scores.dtype))
        confidences = columns(4, 1) * op.cast(own, scores.dtype)
    return op.ReduceMax(confidences, [1], keepdims=0)
