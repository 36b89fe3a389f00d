"""The table of rules, and the reverse walk that applies them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import helper

from surgery.autodiff.builder import Builder, Dims, Value
from surgery.graph import walk

# These read only a shape or an order, which no small change of a value alters.
_BLIND = frozenset(
    {
        *("Shape", "Size", "ArgMax", "ArgMin", "NonZero", "NonMaxSuppression", "IsNaN", "IsInf"),
        *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
    }
)
_THEN_INDEXES = ("TopK", "MaxPool", "Dropout")  # only their first output holds values
_QUANTISERS = ("QuantizeLinear", "DequantizeLinear")


class NoRuleError(Exception):
    """Its arguments name the operators, or the forms of them, that cannot be differentiated."""


@dataclass(frozen=True, eq=False)
class Node:
    op: Builder
    proto: onnx.NodeProto
    grads: Sequence[Value | None]  # for each output; None where nothing depends on it

    def __getitem__(self, place: int) -> Value:
        return self.op.value(self.proto.input[place] if place < len(self.proto.input) else "")

    @property
    def inputs(self) -> list[Value]:
        return list(map(self.op.value, self.proto.input))

    @property
    def output(self) -> Value:
        return self.op.value(self.proto.output[0])

    @property
    def kind(self) -> str:
        return str(self.proto.op_type)

    def get(self, name: str, default: Any = None) -> Any:
        found = (helper.get_attribute_value(a) for a in self.proto.attribute if a.name == name)
        value = next(found, default)
        return value.decode() if isinstance(value, bytes) else value

    def number(self, name: str, default: float) -> float:
        return float(self.get(name, default))

    def refuse(self, form: str) -> NoRuleError:
        return NoRuleError(f"{self.kind} {form}")


# A rule gives one gradient for each input, in order. Those that it leaves out must be constants.
Gradients = Sequence[Value | None]
Rule = Callable[[Builder, Node, Value], Gradients]


@dataclass(frozen=True)
class _Entry:
    rule: Rule
    broadcasts: bool  # its gradients are shaped like the output, and the walk sums them down
    several: bool  # it reads `Node.grads`, and its `grad` is any one of them


RULES: dict[str, _Entry] = {}


def rule(*names: str, broadcasts: bool = False, several: bool = False) -> Callable[[Rule], Rule]:
    """Outside the standard domain, a name is "domain.Operator"."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, _Entry(function, broadcasts, several)))
        return function

    return register


def full_name(node: onnx.NodeProto) -> str:
    return str(node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}")


def path(
    nodes: Sequence[onnx.NodeProto], sources: Iterable[str], ends: Iterable[str]
) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes and the tensors through which the sources' values reach the ends."""
    reached = set(sources)
    for node in nodes:
        if not reached.isdisjoint(followed(node)):
            reached.update(node.output[: 1 if node.op_type in _THEN_INDEXES else None])
    live, found = reached.intersection(ends), []
    for node in reversed(nodes):
        if not live.isdisjoint(node.output) and (read := reached.intersection(followed(node))):
            live |= read - {""}
            found.append(node)
    return found[::-1], live


def passes_quantisers(nodes: Iterable[onnx.NodeProto]) -> bool:
    return any(node.op_type in _QUANTISERS for node in nodes)


def backward(
    op: Builder,
    nodes: Sequence[onnx.NodeProto],
    seeds: Mapping[Value, Value],
    sources: Sequence[Value],
    overrides: Mapping[str, Rule] | None = None,
) -> list[Value | None]:
    """The gradient at each source, from the `seeds` at the ends. None if it does not reach them."""
    steps, live = path(nodes, (own.name for own in sources), (own.name for own in seeds))
    parts = defaultdict(list, {end.name: [seed] for end, seed in seeds.items()})
    missing: set[str] = set()

    def total(name: str) -> Value | None:
        parts[name][:] = [op.total(parts[name])] if parts[name] else []
        return next(iter(parts[name]), None)

    for proto in reversed(steps):
        node = Node(op, proto, list(map(total, proto.output)))
        try:
            grads = _apply(node, live, overrides or {})
        except NoRuleError as error:
            missing.update(error.args)  # and go on, to name them all
            grads = dict.fromkeys(
                live.intersection(followed(proto)), op.total(filter(None, node.grads))
            ).items()
        for name, grad in grads:
            parts[name].append(grad)
    if missing:
        raise NoRuleError(*sorted(missing))
    return [total(own.name) if own.name in live else None for own in sources]


def _apply(
    node: Node, live: set[str], overrides: Mapping[str, Rule]
) -> Iterable[tuple[str, Value]]:
    name = full_name(node.proto)
    if not (entry := RULES.get(name)):
        raise NoRuleError(name)
    if any(node.grads[1:]) and not entry.several:
        raise node.refuse("with its further outputs in use")
    grad = next(filter(None, node.grads))
    given, found = dict(enumerate(overrides.get(name, entry.rule)(node.op, node, grad))), []
    for place, x in enumerate(node.inputs[: len(followed(node.proto))]):
        if x.name in live:
            if not (own := given.get(place)):
                raise node.refuse(f"whose input {place} depends on the data")
            found.append(
                (x.name, summed(own, node.output.dims, x.dims) if entry.broadcasts else own)
            )
    return found


def summed(grad: Value, dims: Dims, wanted: Dims) -> Value:
    """Undo broadcasting: from `dims` down to `wanted`."""
    extra = len(dims) - len(wanted)
    if extra:
        grad = grad.op.ReduceSum(grad, list(range(extra)), keepdims=0)
    axes = [axis for axis, length in enumerate(wanted) if length == 1 and dims[extra + axis] != 1]
    return grad.op.ReduceSum(grad, axes) if axes else grad


def followed(node: onnx.NodeProto) -> list[str]:
    """The tensors whose values a node's outputs follow."""
    to_flags = any(a.name == "to" and a.i == onnx.TensorProto.BOOL for a in node.attribute)
    if node.op_type in _BLIND or to_flags:
        return []
    inner = set(walk.reads(node)).difference(node.input)
    return [*node.input[: 1 if node.op_type == "CastLike" else None], *sorted(inner)]
