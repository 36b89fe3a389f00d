"""Functions of one tensor. Each states its derivative, and DeepLIFT's rule follows from that."""

import math
from collections.abc import Callable

from surgery.autodiff.builder import Builder, Value
from surgery.autodiff.engine import Gradients, Node, Rule, rule

Derivative = Callable[[Builder, Node, Value, Value], Value]  # from the input and the output


def derivative(*names: str) -> Callable[[Derivative], Derivative]:
    def register(function: Derivative) -> Derivative:
        @rule(*names, broadcasts=True)
        def chained(op: Builder, node: Node, grad: Value) -> Gradients:
            x, y = node[0], node.output
            return [grad * op.slope(x, y, function(op, node, x, y))]

        return function

    return register


def guided(plain: Derivative) -> Rule:
    """Only a positive gradient passes. Springenberg et al. (2015), arXiv:1412.6806."""
    return lambda op, node, grad: [op.Relu(grad) * plain(op, node, node[0], node.output)]


@derivative("Relu")
def _relu(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return op.above(y)  # and not x, so that the layer before can fuse with it


@derivative("Clip")
def _clip(op: Builder, node: Node, x: Value, y: Value) -> Value:
    inside = []
    for bound, sign in ((node[1], 1), (node[2], -1)):
        if bound and (known := op.trace.numbers.get(bound.name)) is not None:
            inside.append(op.above(y, float(known.item()), sign))
        elif bound:
            inside.append(op.above(y - bound, 0.0, sign))
    return inside[0] * inside[1] if inside[1:] else inside[0] if inside else x * 0.0 + 1.0


RECTIFIERS: dict[str, Rule] = {"Relu": guided(_relu), "Clip": guided(_clip)}


@derivative("LeakyRelu", "PRelu")
def _leaky(op: Builder, node: Node, x: Value, y: Value) -> Value:
    below = 1.0 - op.above(x)
    return 1.0 - below + below * (node[1] or node.number("alpha", 0.01))


@derivative("ThresholdedRelu")
def _thresholded(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return op.above(x, node.number("alpha", 1.0))


@derivative("Elu", "Celu", "Selu")
def _exponential_unit(op: Builder, node: Node, x: Value, y: Value) -> Value:
    alpha = node.number("alpha", 1.6732632 if node.kind == "Selu" else 1.0)
    gamma = node.number("gamma", 1.050701 if node.kind == "Selu" else 1.0)
    below = y / alpha + 1.0 if node.kind == "Celu" else y + alpha * gamma
    return op.Where(op.Greater(x, 0.0), gamma, below)


@derivative("Sigmoid")
def _sigmoid(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return y * (1.0 - y)


@derivative("Tanh")
def _tanh(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return 1.0 - y * y


@derivative("HardSigmoid")
def _hard_sigmoid(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return op.above(y) * op.above(y, 1.0, -1) * node.number("alpha", 0.2)


@derivative("HardSwish")
def _hard_swish(op: Builder, node: Node, x: Value, y: Value) -> Value:
    ramp = op.HardSigmoid(x, alpha=1 / 6, beta=0.5)
    return ramp + x * op.above(x, -3.0) * op.above(x, 3.0, -1) / 6.0


@derivative("Softplus")
def _softplus(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return op.Sigmoid(x)


@derivative("Softsign")
def _softsign(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return op.Pow(op.Abs(x) + 1.0, -2.0)


@derivative("Mish")
def _mish(op: Builder, node: Node, x: Value, y: Value) -> Value:
    gate = op.Tanh(op.Softplus(x))
    return gate + x * (1.0 - gate * gate) * op.Sigmoid(x)


@derivative("Swish")
def _swish(op: Builder, node: Node, x: Value, y: Value) -> Value:
    alpha = node.number("alpha", 1.0)
    gate = op.Sigmoid(x * alpha)
    return gate + y * (1.0 - gate) * alpha


@derivative("Gelu", "com.microsoft.Gelu")
def _gelu(op: Builder, node: Node, x: Value, y: Value) -> Value:
    square = x * x
    if node.get("approximate") != "tanh":
        density = op.Exp(square * -0.5) * (1 / math.sqrt(2 * math.pi))
        return op.Erf(x * math.sqrt(0.5)) * 0.5 + 0.5 + x * density
    scale, cubic = 2 * math.sqrt(2 / math.pi), 0.044715
    gate = op.Sigmoid(x * (square * (scale * cubic) + scale))
    return gate + y * (1.0 - gate) * (square * (3 * scale * cubic) + scale)


@derivative("Erf")
def _erf(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return op.Exp(-(x * x)) * (2 / math.sqrt(math.pi))


@derivative("Exp")
def _exp(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return y


@derivative("Log")
def _log(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return op.Reciprocal(x)


@derivative("Sqrt")
def _sqrt(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return op.Div(0.5, y)


@derivative("Reciprocal")
def _reciprocal(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return -(y * y)


@derivative("Pow")
def _pow(op: Builder, node: Node, x: Value, y: Value) -> Value:
    exponent = op.cast(node[1], x.dtype)
    return op.Pow(x, exponent - 1.0) * exponent


@derivative("Abs")
def _abs(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return op.Sign(x)


@derivative("Sin")
def _sin(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return op.Cos(x)


@derivative("Cos")
def _cos(op: Builder, node: Node, x: Value, y: Value) -> Value:
    return -op.Sin(x)
