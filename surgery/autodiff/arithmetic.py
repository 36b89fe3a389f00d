"""Sums, products and choices between tensors."""

import numpy as np

from surgery.autodiff.builder import Builder, Value
from surgery.autodiff.engine import Gradients, Node, rule, summed


@rule("Identity", "Dropout", "QuantizeLinear", "DequantizeLinear")
def _identity(op: Builder, node: Node, grad: Value) -> Gradients:
    """Rounding has no useful slope, so the gradient passes straight through it."""
    return [grad]


@rule("Cast", "CastLike")
def _cast(op: Builder, node: Node, grad: Value) -> Gradients:
    if {node[0].dtype.kind, node.output.dtype.kind} != {"f"}:
        raise node.refuse("to or from whole numbers")
    return [op.cast(grad, node[0].dtype)]


@rule("Neg")
def _neg(op: Builder, node: Node, grad: Value) -> Gradients:
    return [-grad]


@rule("Add", "Sum", "Expand", broadcasts=True)
def _add(op: Builder, node: Node, grad: Value) -> Gradients:
    return [grad] * len(node.inputs)


@rule("Mean", broadcasts=True)
def _mean(op: Builder, node: Node, grad: Value) -> Gradients:
    return [grad / float(len(node.inputs))] * len(node.inputs)


@rule("Sub", broadcasts=True)
def _sub(op: Builder, node: Node, grad: Value) -> Gradients:
    return grad, -grad


@rule("Mul", broadcasts=True)
def _mul(op: Builder, node: Node, grad: Value) -> Gradients:
    return grad * op.midway(node[1]), grad * op.midway(node[0])


@rule("Div", broadcasts=True)
def _div(op: Builder, node: Node, grad: Value) -> Gradients:
    inverse = op.Reciprocal(node[1])
    return grad * op.midway(inverse), -(grad * op.midway(node[0]) * inverse * op.twin(inverse))


@rule("Where", broadcasts=True)
def _where(op: Builder, node: Node, grad: Value) -> Gradients:
    return None, op.Where(node[0], grad, 0.0), op.Where(node[0], 0.0, grad)


@rule("Max", "Min", broadcasts=True)
def _extreme(op: Builder, node: Node, grad: Value) -> Gradients:
    """Two at a time: max(a, b) is b + relu(a - b)."""
    grads, inputs = [], node.inputs
    while len(inputs) > 1:
        *inputs, last = inputs
        (rest,) = op.again(node.proto, *inputs)
        lead = last - rest if node.kind == "Max" else rest - last
        share = op.slope(lead, op.Relu(lead), op.above(lead))
        grads.append(grad * share)
        grad = grad - grads[-1]
    return [grad, *reversed(grads)]


@rule("MatMul")
def _matmul(op: Builder, node: Node, grad: Value) -> Gradients:
    a, b = node.inputs
    # A vector is a matrix of one row on the left, and of one column on the right.
    left, left_dims = (op.Unsqueeze(a, [0]), (1, *a.dims)) if a.rank == 1 else (a, a.dims)
    right, right_dims = (op.Unsqueeze(b, [1]), (*b.dims, 1)) if b.rank == 1 else (b, b.dims)
    if added := [-1] * (b.rank == 1) + [-2] * (a.rank == 1):
        grad = op.Unsqueeze(grad, added)
    batch = np.broadcast_shapes(left_dims[:-2], right_dims[:-2])
    to_right = op.MatMul(_swapped(op.midway(left), len(left_dims)), grad)
    to_right = summed(to_right, (*batch, *right_dims[-2:]), right_dims)
    if len(right_dims) == 2:  # Gemm reads the weights where they are, with no transposed copy
        rows = op.Flatten(grad, axis=len(batch) + 1)
        to_left = op.shaped(op.Gemm(rows, op.midway(right), transB=1), a)
    else:
        to_left = op.MatMul(grad, _swapped(op.midway(right), len(right_dims)))
        to_left = summed(to_left, (*batch, *left_dims[-2:]), a.dims)
    return to_left, op.shaped(to_right, b) if b.rank == 1 else to_right


@rule("Gemm")
def _gemm(op: Builder, node: Node, grad: Value) -> Gradients:
    a, b, alpha = op.midway(node[0]), op.midway(node[1]), node.get("alpha", 1.0)
    flip_a, flip_b = node.get("transA", 0), node.get("transB", 0)
    to_a = (
        op.Gemm(b, grad, alpha=alpha, transA=flip_b, transB=1)
        if flip_a
        else op.Gemm(grad, b, alpha=alpha, transB=1 - flip_b)
    )
    to_b = (
        op.Gemm(grad, a, alpha=alpha, transA=1, transB=flip_a)
        if flip_b
        else op.Gemm(a, grad, alpha=alpha, transA=1 - flip_a)
    )
    if not node[2]:
        return to_a, to_b
    return to_a, to_b, summed(grad * node.get("beta", 1.0), node.output.dims, node[2].dims)


@rule("Einsum")
def _einsum(op: Builder, node: Node, grad: Value) -> Gradients:
    """Each operand trades places with the output."""
    given, arrow, made = node.get("equation").replace(" ", "").partition("->")
    terms, grads = given.split(","), []
    for place, term in enumerate(terms):
        others = [made, *terms[:place], *terms[place + 1 :]]
        letters = term.replace("...", ".")
        plain = len(set(letters)) == len(letters) and set(letters) <= set("".join(others))
        if not (arrow and plain and len(terms) <= 2):
            raise node.refuse(f"with the equation {node.get('equation')}")
        operands = [op.midway(x) for own, x in enumerate(node.inputs) if own != place]
        result = op.Einsum(grad, *operands, equation=f"{','.join(others)}->{term}")
        grads.append(op.shaped(result, node[place]))
    return grads


@rule("ai.onnx.ml.Scaler")
def _scaler(op: Builder, node: Node, grad: Value) -> Gradients:
    return [op.cast(grad * np.array(node.get("scale"), grad.dtype), node[0].dtype)]


@rule("ai.onnx.ml.Imputer")
def _imputer(op: Builder, node: Node, grad: Value) -> Gradients:
    gap = node.get("replaced_value_float", 0.0)
    return [op.Where(op.IsNaN(node[0]) if np.isnan(gap) else op.Equal(node[0], gap), 0.0, grad)]


def _swapped(x: Value, rank: int) -> Value:
    return x.op.Transpose(x, perm=[*range(rank - 2), rank - 1, rank - 2])
