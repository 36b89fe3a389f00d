"""Layers that scale their input, by stored statistics or by its own."""

from surgery.autodiff.builder import Builder, Value
from surgery.autodiff.engine import Gradients, Node, rule


@rule("BatchNormalization")
def _batch(op: Builder, node: Node, grad: Value) -> Gradients:
    if node.get("training_mode"):
        raise node.refuse("in training mode")
    deviation = op.Sqrt(op.cast(node[4], grad.dtype) + node.get("epsilon", 1e-5))
    return [grad * _by_channel(op.cast(node[1], grad.dtype) / deviation, node[0].rank)]


@rule("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def _layer(op: Builder, node: Node, grad: Value) -> Gradients:
    x, centred = node[0], node.kind == "LayerNormalization"
    axes = list(range(node.get("axis", -1) % x.rank, x.rank))
    return [_standardised(x, grad * node[1], axes, node.get("epsilon", 1e-5), centred)]


@rule("InstanceNormalization")
def _instance(op: Builder, node: Node, grad: Value) -> Gradients:
    x, scaled = node[0], grad * _by_channel(node[1], node[0].rank)
    return [_standardised(x, scaled, list(range(2, x.rank)), node.get("epsilon", 1e-5))]


@rule("GroupNormalization")
def _group(op: Builder, node: Node, grad: Value) -> Gradients:
    x, scales = node[0], node[1]
    # There is a scale for each group up to opset 20, and for each channel after.
    scaled = op.Reshape(grad, [0, scales.dims[0], -1]) * _by_channel(scales, 3)
    grouped, scaled = (op.Reshape(own, [0, node.get("num_groups"), -1]) for own in (x, scaled))
    return [op.shaped(_standardised(grouped, scaled, [2], node.get("epsilon", 1e-5)), x)]


@rule("LpNormalization")
def _unit_length(op: Builder, node: Node, grad: Value) -> Gradients:
    if node.get("p", 2) != 2:
        raise node.refuse("with p = 1")
    x, axis = node[0], node.get("axis", -1)
    count = op.cast(op.lengths(x, [axis % x.rank]), grad.dtype)
    return [_standardised(x, grad / op.Sqrt(count), [axis], 1e-30, centred=False)]


def _standardised(
    x: Value, grad: Value, axes: list[int], epsilon: float, centred: bool = True
) -> Value:
    """Back through x times the inverse of its deviation: a product of two things that change."""
    op = x.op
    x = x - op.ReduceMean(x, axes) if centred else x
    inverse = op.Reciprocal(op.Sqrt(op.ReduceMean(x * x, axes) + epsilon))
    both, midway = inverse * op.twin(inverse), op.midway(x)
    through_variance = op.ReduceMean(grad * midway, axes) * both * (both / op.midway(inverse))
    grad = grad * op.midway(inverse) - midway * through_variance
    return grad - op.ReduceMean(grad, axes) if centred else grad


def _by_channel(values: Value, rank: int) -> Value:
    return values.op.Reshape(values, [-1, *[1] * (rank - 2)])
