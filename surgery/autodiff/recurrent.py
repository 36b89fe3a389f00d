"""LSTM, GRU and RNN layers, at any length.

Each cell is written once, going forwards. One Scan replays it to get every step's state, and a
second goes back through the steps with the gradient that the ordinary rules give for the cell.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import helper

from surgery.autodiff.builder import Builder, Value
from surgery.autodiff.engine import Gradients, Node, backward, rule
from surgery.graph.fragment import element_type

_ACTIVATIONS = {"LSTM": ("Sigmoid", "Tanh", "Tanh"), "GRU": ("Sigmoid", "Tanh"), "RNN": ("Tanh",)}
_PLAIN = {name.lower(): name for name in ("Sigmoid", "Tanh", "Relu", "Softsign", "Softplus")}
Body = Callable[[Builder, list[Value]], list[Value]]


@dataclass(frozen=True, eq=False)
class _Cell:
    """One direction of a layer."""

    node: Node
    recurrence: Value  # (gates x hidden, hidden)
    bias: Value  # of the recurrence
    peepholes: Sequence[Value]  # input, output, forget; or none
    activations: Sequence[str]

    def step(self, op: Builder, states: list[Value], fed: Value, live: Value) -> list[Value]:
        """`fed` is the input times its weights. Past a sequence's end, the states stay."""
        if self.node.kind == "LSTM":
            new = self._lstm(op, fed, *states)
        else:
            new = (self._gru if self.node.kind == "GRU" else self._plain)(op, fed, *states)
        return [op.Where(live, own, old) for own, old in zip(new, states, strict=True)]

    def _plain(self, op: Builder, fed: Value, hidden: Value) -> list[Value]:
        return [self._activated(0, fed + self._recurred(op, hidden))]

    def _lstm(self, op: Builder, fed: Value, hidden: Value, cell: Value) -> list[Value]:
        *gates, candidate = _parts(fed + self._recurred(op, hidden), 4)

        def gate(which: int, seen: Value) -> Value:
            peeped = gates[which] + seen * self.peepholes[which] if self.peepholes else gates[which]
            return self._activated(0, peeped)

        cell = gate(2, cell) * cell + gate(0, cell) * self._activated(1, candidate)
        return [gate(1, cell) * op.call(self.activations[2], [cell])[0], cell]

    def _gru(self, op: Builder, fed: Value, hidden: Value) -> list[Value]:
        own, recurred = _parts(fed, 3), _parts(self._recurred(op, hidden), 3)
        update, reset = (self._activated(0, own[gate] + recurred[gate]) for gate in (0, 1))
        if self.node.get("linear_before_reset"):
            remembered = reset * recurred[2]
        else:
            remembered = _parts(self._recurred(op, reset * hidden), 3)[2]
        return [(1.0 - update) * self._activated(1, own[2] + remembered) + update * hidden]

    def _recurred(self, op: Builder, hidden: Value) -> Value:
        return op.Gemm(hidden, self.recurrence, transB=1) + self.bias

    def _activated(self, which: int, x: Value) -> Value:
        return x.op.call(self.activations[which], [x])[0]


@rule("LSTM", "GRU", "RNN", several=True)
def _recurrent(op: Builder, node: Node, grad: Value) -> Gradients:
    x, count, dtype = node[0], 2 if node.kind == "LSTM" else 1, grad.dtype
    directions, width, size = node[2].dims
    named = [own.decode().lower() for own in node.get("activations", ())]
    if set(named) - _PLAIN.keys() or any(map(node.get, ("clip", "input_forget", "layout"))):
        raise node.refuse("with clipping, coupled gates, batches first or an unusual activation")
    activations = [_PLAIN[own] for own in named] or list(_ACTIVATIONS[node.kind]) * directions
    activations_each = len(_ACTIVATIONS[node.kind])

    steps, batch = op.lengths(x, [0]), op.lengths(x, [1])
    ends = op.cast(node[4], "int64") if node[4] else op.Expand(steps, batch)
    times = op.Unsqueeze(op.Range(0, op.Squeeze(steps), 1), [1, 2])
    live = Value(op, op.Less(times, op.Unsqueeze(ends, [1])).name, np.dtype(bool))
    zeros = op.full(op.Concat(batch, [size], axis=0), 0.0, dtype)
    to_input, to_starts = [], []
    for side in range(directions):
        biases = op.Gather(node[3], side) if node[3] else op.full([2 * width], 0.0, dtype)
        own_bias, recurrent_bias = op.call("Split", [biases], 2, num_outputs=2)
        peepholes = _parts(op.Gather(node[7], [side]), 3) if node[7] else []
        own = activations[side * activations_each :][:activations_each]
        cell = _Cell(node, op.Gather(node[2], side), recurrent_bias, peepholes, own)
        weights = op.Gather(node[1], side)
        fed = op.MatMul(x, op.Transpose(weights)) + own_bias

        starts = [op.Gather(node[5 + n], side) if node[5 + n] else zeros for n in range(count)]
        every, *lasts = [*node.grads, None, None][: 1 + count]
        outside = op.Gather(every, side, axis=1) if every else op.Expand(zeros, op.shape(live))
        seeds = [op.Gather(own, side) if own else zeros for own in lasts]
        reverse = side == 1 or node.get("direction") == "reverse"
        *to_start, to_fed = _through_time(cell, starts, fed, live, seeds, outside, reverse)
        to_input.append(op.MatMul(to_fed, weights))
        to_starts.append([op.Unsqueeze(own, [0]) for own in to_start])
    starts = [op.Concat(*own, axis=0) for own in zip(*to_starts, strict=True)]
    return [op.total(to_input), None, None, None, None, *starts]


def _through_time(
    cell: _Cell,
    starts: list[Value],
    fed: Value,
    live: Value,
    seeds: list[Value],
    outside: Value,
    reverse: bool,
) -> list[Value]:
    """Gradients at the first states and at `fed`, from those at the last states and each output."""
    op, count = fed.op, len(starts)

    def replay(inner: Builder, values: list[Value]) -> list[Value]:
        return [*cell.step(inner, values[:count], *values[count:]), *values[:count]]

    read = [*_scan(op, replay, starts, [fed, live], reverse)[count:], fed]
    twins = list(map(op.twin, read)) if op.comparing else []

    def go_back(inner: Builder, values: list[Value]) -> list[Value]:
        later, (own_live, output, *rest) = values[:count], values[count:]
        *states, own_fed = sources = rest[: count + 1]
        inner.compare(dict(zip(sources, rest[count + 1 :], strict=False)))
        ends = cell.step(inner, states, own_fed, own_live)
        later[0] = later[0] + inner.Where(own_live, output, 0.0)
        grads = backward(inner, list(inner.nodes), dict(zip(ends, later, strict=True)), sources)
        return list(filter(None, grads))

    return _scan(op, go_back, seeds, [live, outside, *read, *twins], not reverse)


def _scan(
    op: Builder, body: Body, states: list[Value], series: list[Value], reverse: bool
) -> list[Value]:
    inner = op.nested(states[0].dtype)
    inputs = [inner.fresh("input", own.dtype) for own in (*states, *series)]
    outputs = [inner.Identity(own) for own in body(inner, list(inputs))]
    taken, given = (
        [helper.make_tensor_value_info(own.name, element_type(own.dtype), None) for own in values]
        for values in (inputs, outputs)
    )
    return op.call(
        "Scan",
        [*states, *series],
        len(outputs),
        body=helper.make_graph(inner.needed(outputs), "step", taken, given),
        num_scan_inputs=len(series),
        scan_input_directions=[int(reverse)] * len(series),
        scan_output_directions=[int(reverse)] * (len(outputs) - len(states)),
    )


def _parts(x: Value, count: int) -> list[Value]:
    return x.op.call("Split", [x], count, axis=1, num_outputs=count)
