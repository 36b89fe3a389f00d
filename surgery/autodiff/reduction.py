"""Operators that gather up whole axes."""

from surgery.autodiff.builder import Builder, Value
from surgery.autodiff.engine import Gradients, Node, rule


@rule("ReduceSum", "ReduceMean", "GlobalAveragePool")
def _sum(op: Builder, node: Node, grad: Value) -> Gradients:
    x, axes = node[0], _axes(node)
    grad = _kept(node, grad)
    if node.kind != "ReduceSum":
        grad = grad / op.cast(op.ReduceProd(op.lengths(x, axes)), grad.dtype)
    # The other axes are left at 1, which broadcasts: they need not be known.
    lengths = (op.lengths(x, [axis]) if axis in axes else [1] for axis in range(x.rank))
    return [op.Expand(grad, op.Concat(*lengths, axis=0))]


@rule("ReduceSumSquare")
def _sum_of_squares(op: Builder, node: Node, grad: Value) -> Gradients:
    return [_kept(node, grad * 2.0) * op.midway(node[0])]


@rule("ReduceL2")
def _length(op: Builder, node: Node, grad: Value) -> Gradients:
    length = op.midway(node.output)
    return [_kept(node, op.Where(op.Greater(length, 0.0), grad / length, 0.0)) * op.midway(node[0])]


@rule("ReduceL1")
def _sum_of_sizes(op: Builder, node: Node, grad: Value) -> Gradients:
    return [_kept(node, grad) * op.slope(node[0], op.Abs(node[0]), op.Sign(node[0]))]


@rule("ReduceMax", "ReduceMin", "GlobalMaxPool")
def _extreme(op: Builder, node: Node, grad: Value) -> Gradients:
    """Equal winners share. DeepLIFT credits those of the run whose extreme goes further."""
    x, y, axes, grad = node[0], _kept(node, node.output), _axes(node), _kept(node, grad)
    winners = op.cast(op.Equal(x, y), grad.dtype)
    shares = winners / op.ReduceSum(winners, axes)
    if op.comparing:
        further = (op.Less if node.kind == "ReduceMin" else op.Greater)(op.twin(y), y)
        shares = op.Where(further, op.twin(shares), shares)
        run = op.ReduceSum(op.Where(op.Greater(shares, 0.0), shares * (x - op.twin(x)), 0.0), axes)
        grad = grad * op.secant(y - op.twin(y), run, 1.0, y)
    return [grad * shares]


@rule("CumSum")
def _running_sum(op: Builder, node: Node, grad: Value) -> Gradients:
    backwards = 1 - node.get("reverse", 0)
    return [op.CumSum(grad, node[1], exclusive=node.get("exclusive", 0), reverse=backwards)]


@rule("Softmax")
def _softmax(op: Builder, node: Node, grad: Value) -> Gradients:
    axes, slopes = [node.get("axis", -1)], _exponential_slopes(node[0], node.output, node)
    weighted = grad * slopes
    return [weighted - _shares(slopes, axes) * op.ReduceSum(weighted, axes)]


@rule("LogSoftmax")
def _log_softmax(op: Builder, node: Node, grad: Value) -> Gradients:
    axes, slopes = [node.get("axis", -1)], _exponential_slopes(node[0], op.Exp(node.output), node)
    return [grad - _shares(slopes, axes) * op.ReduceSum(grad, axes)]


@rule("ReduceLogSumExp")
def _log_sum_exp(op: Builder, node: Node, grad: Value) -> Gradients:
    logs = node[0] - _kept(node, node.output)
    chances = op.Exp(logs)
    return [_kept(node, grad) * _shares(op.slope(logs, chances, chances), _axes(node))]


def _exponential_slopes(x: Value, chances: Value, node: Node) -> Value:
    """Of each probability against its logarithm. For a gradient that is the probability itself.

    The probabilities' changes sum to 0, so with these in their place the gradient's formulas hold
    for DeepLIFT too.
    """
    op = x.op
    if not op.comparing:
        return chances
    logs = op.Max(op.LogSoftmax(x, axis=node.get("axis", -1)), -1e4)  # a mask leaves -inf
    run, scale = logs - op.twin(logs), op.constant(100.0, x.dtype)
    return op.secant(chances - op.twin(chances), run, op.midway(chances), scale)


def _shares(slopes: Value, axes: list[int]) -> Value:
    return slopes / slopes.op.ReduceSum(slopes, axes) if slopes.op.comparing else slopes


def _axes(node: Node) -> list[int]:
    rank = node[0].rank
    if node.kind.startswith("Global"):
        return list(range(2, rank))
    if not node[1].integers and node.get("noop_with_empty_axes"):
        raise node.refuse("over no axis")
    return sorted(axis % rank for axis in node[1].integers or range(rank))


def _kept(node: Node, like_output: Value) -> Value:
    """With the axes that were gathered up, at length 1."""
    keeps = node.get("keepdims", 1)
    return like_output if keeps else like_output.op.Unsqueeze(like_output, _axes(node))
