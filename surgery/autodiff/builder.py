"""Write ONNX nodes as expressions: `op.Relu(x) * 2.0`.

A Python float becomes a constant of the data's type. An int or a list of them becomes int64.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from surgery.graph import walk
from surgery.graph.fragment import element_type

OPSET = 18  # the least that the nodes written here need
Dims = tuple[int, ...]
Operand: TypeAlias = "Value | float | Sequence[int] | np.ndarray"
_INDEX = np.dtype(np.int64)


@dataclass(frozen=True)
class Trace:
    """What running a graph showed of its tensors."""

    dtypes: Mapping[str, np.dtype]
    dims: Mapping[str, Dims] = field(default_factory=dict)  # where all that can vary was over 1
    fixed: Mapping[str, tuple[int | None, ...]] = field(default_factory=dict)  # None if it varies
    integers: Mapping[str, np.ndarray] = field(default_factory=dict)
    numbers: Mapping[str, np.ndarray] = field(default_factory=dict)  # constants of one value
    body: np.dtype | None = None  # in a loop's body, every tensor is a matrix of this type


@dataclass(frozen=True)
class Value:
    """A tensor. One with no name stands for an input that was left out, and is false."""

    op: "Builder"
    name: str
    dtype: np.dtype

    def __bool__(self) -> bool:
        return bool(self.name)

    @property
    def dims(self) -> Dims:
        """Only a tensor that was traced has them."""
        return (2, 2) if self.op.trace.body is not None else self.op.trace.dims[self.name]

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def integers(self) -> list[int]:
        """For the likes of axes and steps, which no sample changes."""
        return list(self.op.trace.integers[self.name].ravel().tolist()) if self else []

    def __add__(self, other: Operand) -> "Value":
        return self.op.Add(self, other)

    def __sub__(self, other: Operand) -> "Value":
        return self.op.Sub(self, other)

    def __rsub__(self, other: Operand) -> "Value":
        return self.op.Sub(other, self)

    def __mul__(self, other: Operand) -> "Value":
        return self.op.Mul(self, other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.op.Div(self, other)

    def __neg__(self) -> "Value":
        return self.op.Neg(self)


class Builder:
    """Collects nodes that read a graph's tensors, and can compute those for a reference input."""

    def __init__(self, graph: onnx.GraphProto, trace: Trace, prefix: str = "") -> None:
        self.graph, self.trace, self.nodes = graph, trace, list[onnx.NodeProto]()
        self.prefix = prefix or walk.fresh_prefix(graph, "gradient")
        self.constants: dict[tuple[str, Dims, bytes], onnx.TensorProto] = {}
        self._numbers = itertools.count()
        self._producers = walk.producers(graph)
        self._twins: dict[str, str] = {}
        self._varying: set[str] = set()  # what the reference input changes

    def __getattr__(self, op_type: str) -> Callable[..., Value]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return lambda *operands, **attributes: self.call(op_type, operands, **attributes)[0]

    def value(self, name: str) -> Value:
        otherwise = _INDEX if self.trace.body is None else self.trace.body
        return Value(self, name, self.trace.dtypes.get(name, otherwise))

    def fresh(self, stem: str, dtype: np.dtype) -> Value:
        return Value(self, f"{self.prefix}{next(self._numbers)}/{stem}", dtype)

    def call(
        self, op_type: str, operands: Sequence[Operand], outputs: int = 1, **attributes: Any
    ) -> list[Value]:
        dtypes = (own.dtype for own in operands if isinstance(own, Value) and own.dtype.kind == "f")
        dtype = next(dtypes, _INDEX)
        names = [self.constant(own, dtype).name for own in operands]
        results = [self.fresh(op_type, dtype) for _ in range(outputs)]
        made = [own.name for own in results]
        self._keep(helper.make_node(op_type, names, made, made[0], **attributes))
        return results

    def again(self, node: onnx.NodeProto, *operands: Operand, outputs: int = 1) -> list[Value]:
        """The same operator with the same attributes, on other inputs."""
        results = self.call(node.op_type, operands, outputs, domain=node.domain)
        self.nodes[-1].attribute.extend(node.attribute)
        return results

    def constant(self, operand: Operand, dtype: np.dtype = _INDEX) -> Value:
        if isinstance(operand, Value):
            return operand
        array = np.asarray(operand, dtype if isinstance(operand, float) else None)
        array = array if isinstance(operand, float | np.ndarray) else array.astype(_INDEX)
        key = array.dtype.name, array.shape, array.tobytes()
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, self.fresh("constant", dtype).name)
        return Value(self, self.constants[key].name, array.dtype)

    def cast(self, x: Value, dtype: np.dtype | str) -> Value:
        return Value(self, self.Cast(x, to=element_type(dtype)).name, np.dtype(dtype))

    def lengths(self, x: Value, axes: Iterable[int] | None = None) -> Value:
        """Part of a shape. A constant if it can be, as asking for a shape stops layers fusing."""
        axes, fixed = list(range(x.rank) if axes is None else axes), self.trace.fixed[x.name]
        known = [length for axis in axes if (length := fixed[axis]) is not None]
        return self.constant(known) if len(known) == len(axes) else self.Gather(self.shape(x), axes)

    def shape(self, x: Value) -> Value:
        return Value(self, self.Shape(x).name, _INDEX)

    def shaped(self, data: Value, like: Value) -> Value:
        fixed = self.trace.fixed[like.name]
        if fixed.count(None) > 1:
            return self.Reshape(data, self.shape(like))
        return self.Reshape(data, [-1 if length is None else length for length in fixed])

    def full(self, shape: Operand, number: float, dtype: np.dtype) -> Value:
        return self.Expand(self.constant(number, dtype), shape)

    def above(self, x: Value, bound: float = 0.0, sign: int = 1) -> Value:
        """1 where x is strictly above the bound (below, if `sign` is -1), and 0 elsewhere."""
        if x.dtype != np.float32:
            return self.cast((self.Greater if sign > 0 else self.Less)(x, bound), x.dtype)
        # A ramp that is narrower than one float. onnxruntime runs it many times faster than a
        # comparison, and without leaving its convolutions' memory layout.
        steep = sign * 2.0 ** min(100, 26 - np.frexp(bound)[1] if bound else 100)
        return self.HardSigmoid(x, alpha=float(steep), beta=float(-steep * bound))

    def compare(self, references: Mapping[Value, Value]) -> None:
        """From now on gradients are DeepLIFT's multipliers, from these tensors' other values."""
        self._twins = {own.name: other.name for own, other in references.items()}
        both = onnx.GraphProto(node=[*self.graph.node, *self.nodes])
        self._varying = walk.downstream(both, self._twins)

    @property
    def comparing(self) -> bool:
        return bool(self._twins)

    def twin(self, x: Value) -> Value:
        """The same tensor for the reference input; itself if there is none."""
        waiting = [x.name] if x.name in self._varying else []
        while waiting:
            if (name := waiting.pop()) in self._twins:
                continue
            node = self._producers[name]
            if needed := self._varying.intersection(node.input) - self._twins.keys():
                waiting += [name, *sorted(needed)]
                continue
            copy = onnx.NodeProto()
            copy.CopyFrom(node)
            self._twins |= {own: self.fresh("twin", x.dtype).name for own in node.output if own}
            copy.input[:] = [self._twins.get(own, own) for own in node.input]
            copy.output[:] = [self._twins.get(own, own) for own in node.output]
            copy.name = self._twins[name]
            self.nodes.append(copy)
        return Value(self, self._twins.get(x.name, x.name), x.dtype)

    def midway(self, x: Value) -> Value:
        """A product's change is exactly each factor's change times the other's midway value."""
        return x if (twin := self.twin(x)) == x else (x + twin) * 0.5

    def secant(self, rise: Value, run: Value, slope: Operand, scale: Value) -> Value:
        """Rise over run, or `slope` where the run is lost in the rounding of `scale`."""
        close = self.LessOrEqual(self.Abs(run), self.Abs(scale) * 1e-4 + 1e-10)
        return self.Where(close, slope, rise / run)

    def slope(self, x: Value, y: Value, derivative: Value) -> Value:
        """Of an elementwise function: at x, or on average from the reference to x."""
        if not self.comparing:
            return derivative
        return self.secant(y - self.twin(y), x - self.twin(x), derivative, x)

    def nested(self, dtype: np.dtype) -> "Builder":
        """For the body of a loop. Its constants stay out here, where it can see them."""
        prefix = self.fresh("body", dtype).name + "/"
        inner = Builder(onnx.GraphProto(), Trace({}, body=dtype), prefix)
        inner.constants = self.constants
        return inner

    def needed(self, outputs: Iterable[Value]) -> list[onnx.NodeProto]:
        """Rules give a gradient for every input, and most of those are never asked for."""
        used = walk.upstream(onnx.GraphProto(node=self.nodes), (own.name for own in outputs))
        return [node for node in self.nodes if not used.isdisjoint(node.output)]

    def finish(self, outputs: Sequence[Value]) -> None:
        """Append to the graph what it takes to compute these, and any new tensor that it reads."""
        wanted = (self.value(name) for node in self.graph.node for name in walk.reads(node))
        nodes = self.needed([*outputs, *wanted])
        read = {*itertools.chain(*map(walk.reads, nodes)), *(own.name for own in outputs)}
        self.graph.node.extend(nodes)
        self.graph.initializer.extend(own for own in self.constants.values() if own.name in read)

    def total(self, parts: Iterable[Value]) -> Value:
        return functools.reduce(Value.__add__, parts)

    def _keep(self, node: onnx.NodeProto) -> None:
        self.nodes.append(node)
        self._producers |= dict.fromkeys(node.output, node)
        if node.op_type != "Shape" and not self._varying.isdisjoint(node.input):
            self._varying.update(node.output)
