"""Pooling over windows."""

import numpy as np

from surgery.autodiff.builder import Builder, Value
from surgery.autodiff.convolution import spread, windows
from surgery.autodiff.engine import Gradients, Node, rule
from surgery.autodiff.movement import scattered


@rule("MaxPool")
def _max_pool(op: Builder, node: Node, grad: Value) -> Gradients:
    """DeepLIFT credits the winner of the run with the higher maximum, which changed enough."""
    if node.get("storage_order"):
        raise node.refuse("in column order")
    x, y = node[0], node.output
    _, winners = op.again(node.proto, x, outputs=2)
    if op.comparing:
        before, top = op.Reshape(op.twin(x), [-1]), op.twin(y)
        # A plain baseline has windows of equal values, and then the sample's winner is one of its.
        beaten = op.Greater(top - op.Abs(top) * 1e-5, op.Gather(before, winners))
        winners = op.Where(op.And(beaten, op.Greater(top, y)), op.twin(winners), winners)
        run = op.Gather(op.Reshape(x, [-1]) - before, winners)
        grad = grad * op.secant(y - op.twin(y), run, 1.0, y)
    return [scattered(grad, winners, x)]


@rule("AveragePool")
def _average_pool(op: Builder, node: Node, grad: Value) -> Gradients:
    """Pooling ones gives each window's divisor, however the edges are counted."""
    x, sizes = node[0], node.get("kernel_shape")
    ones = op.full(op.Concat([1, 1], op.lengths(x, range(2, x.rank)), axis=0), 1.0, grad.dtype)
    names = ("kernel_shape", "strides", "dilations", "pads", "auto_pad", "ceil_mode")
    counts = op.LpPool(ones, p=1, **{name: node.get(name) for name in names})
    shares = op.again(node.proto, ones)[0] / op.Max(counts, 1.0)
    weights = op.constant(np.ones((x.dims[1], 1, *sizes), grad.dtype))
    return [spread(node, grad * shares, weights, windows(node, sizes), x.dims[1])]
