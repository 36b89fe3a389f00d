"""Operators that only move values about."""

import numpy as np

from surgery.autodiff.builder import Builder, Value
from surgery.autodiff.engine import Gradients, Node, rule


@rule("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def _reshape(op: Builder, node: Node, grad: Value) -> Gradients:
    return [op.shaped(grad, node[0])]


@rule("Transpose")
def _transpose(op: Builder, node: Node, grad: Value) -> Gradients:
    order = node.get("perm", range(node[0].rank)[::-1])
    return [op.Transpose(grad, perm=np.argsort(order).tolist())]


@rule("Concat")
def _concat(op: Builder, node: Node, grad: Value) -> Gradients:
    axis = node.get("axis")
    sizes = op.Concat(*(op.lengths(x, [axis % x.rank]) for x in node.inputs), axis=0)
    return op.call("Split", [grad, sizes], len(node.inputs), axis=axis)


@rule("Split", several=True)
def _split(op: Builder, node: Node, grad: Value) -> Gradients:
    parts = (
        own or op.full(op.shape(op.value(name)), 0.0, grad.dtype)
        for name, own in zip(node.proto.output, node.grads, strict=True)
    )
    return [op.Concat(*parts, axis=node.get("axis", 0))]


@rule("Slice")
def _slice(op: Builder, node: Node, grad: Value) -> Gradients:
    if set(node[4].integers) - {1}:
        return _gather(op, node, grad)
    x, starts = node[0], op.cast(node[1], "int64")
    axes = [axis % x.rank for axis in node[3].integers or range(node[1].dims[0])]
    whole = op.lengths(x, axes)
    before = op.Min(op.Max(op.Where(op.Less(starts, 0), starts + whole, starts), 0), whole)
    after = whole - before - op.lengths(node.output, axes)
    return [_padded(grad, op.Concat(before, after, axis=0), axes, x.rank)]


@rule("Pad")
def _pad(op: Builder, node: Node, grad: Value) -> Gradients:
    if node.get("mode", "constant") != "constant":
        return [_by_places(op, node, grad, node[1], op.value(""), node[3])]
    rank = node[0].rank
    return [
        _padded(grad, -node[1], [axis % rank for axis in node[3].integers or range(rank)], rank)
    ]


@rule("Trilu")
def _trilu(op: Builder, node: Node, grad: Value) -> Gradients:
    return op.again(node.proto, grad, node[1])


@rule("TopK")
def _top(op: Builder, node: Node, grad: Value) -> Gradients:
    x, axis = node[0], node.get("axis", -1)
    chosen = op.GatherElements(_places(x), op.value(node.proto.output[1]), axis=axis)
    return [scattered(grad, chosen, x)]


@rule("Gather", "GatherElements", "GatherND", "Tile", "DepthToSpace", "SpaceToDepth")
@rule("ReverseSequence", "Compress", "ai.onnx.ml.ArrayFeatureExtractor")
def _gather(op: Builder, node: Node, grad: Value) -> Gradients:
    return [_by_places(op, node, grad, *node.inputs[1:])]


@rule("Resize")
def _resize(op: Builder, node: Node, grad: Value) -> Gradients:
    """An axis at a time. Resizing an identity matrix shows what the operator does to each."""
    x, y = node[0], node.output
    cropping = node.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    if cropping or node.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise node.refuse("that crops, or keeps the aspect ratio")
    for place, axis in enumerate(own % x.rank for own in node.get("axes", range(x.rank))):
        if x.dims[axis] == y.dims[axis]:
            continue
        length, nothing = op.lengths(x, [axis]), op.value("")
        identity = op.EyeLike(op.full(op.Concat(length, length, axis=0), 0.0, np.dtype("float32")))
        if node[3]:
            wanted = nothing, op.Concat(length, op.lengths(y, [axis]), axis=0)
        else:
            wanted = op.Concat(np.ones(1, "f4"), op.Gather(node[2], [place]), axis=0), nothing
        kept = {a.name: node.get(a.name) for a in node.proto.attribute if a.name != "axes"}
        matrix = op.cast(op.Transpose(op.Resize(identity, nothing, *wanted, **kept)), grad.dtype)
        order = list(range(x.rank))
        order[axis], order[-1] = order[-1], axis
        grad = op.Transpose(op.MatMul(op.Transpose(grad, perm=order), matrix), perm=order)
    return [grad]


def scattered(grad: Value, places: Value, x: Value) -> Value:
    """Add each gradient to the place in x, counted in C order, that its value came from."""
    op = grad.op
    zeros = op.full(op.Unsqueeze(op.Size(x), [0]), 0.0, grad.dtype)
    flat = op.Reshape(op.cast(places, "int64"), [-1]), op.Reshape(grad, [-1])
    return op.shaped(op.ScatterElements(zeros, *flat, reduction="add"), x)


def _padded(x: Value, pads: Value, axes: list[int], rank: int) -> Value:
    """Pad's own input of axes breaks when onnxruntime moves a Transpose through it."""
    places = [*axes, *(rank + axis for axis in axes)]
    return x.op.Pad(x, x.op.ScatterElements([0] * 2 * rank, places, pads))


def _by_places(op: Builder, node: Node, grad: Value, *others: Value) -> Value:
    """Run the operator on each value's place, to see where it goes."""
    (moved,) = op.again(node.proto, _places(node[0]), *others)
    return scattered(grad, moved, node[0])


def _places(x: Value) -> Value:
    """As doubles, which hold them exactly, and which every such operator takes."""
    op = x.op
    return op.shaped(op.Range(0.0, op.cast(op.Size(x), "float64"), 1.0), x)
