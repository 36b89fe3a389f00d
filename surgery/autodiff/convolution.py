"""Convolutions.

The way back is a transposed convolution, but onnxruntime's is slow, most of all with groups. So it
is written as ordinary ones: with a stride of s, every s-th input meets the same few taps.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from surgery.autodiff.builder import Builder, Value
from surgery.autodiff.engine import Gradients, Node, rule

_FEW = 8  # input channels: onnxruntime computes that many at once, needed or not


@dataclass(frozen=True)
class Window:
    """Along one axis."""

    size: int
    stride: int
    dilation: int

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation

    @property
    def step(self) -> int:
        """Between the taps that one input meets."""
        return self.stride // math.gcd(self.stride, self.dilation)

    def taps(self, phase: int) -> list[int]:
        """Those that meet the inputs whose place, padding included, leaves this remainder."""
        return [tap for tap in range(self.size) if tap * self.dilation % self.stride == phase]

    def pads(self, phase: int) -> tuple[int, int]:
        """Around the gradient, so that every phase comes out equally long."""
        first, last = (self.taps(phase)[end] * self.dilation // self.stride for end in (0, -1))
        return last, self.reach // self.stride - first


def windows(node: Node, sizes: Sequence[int]) -> list[Window]:
    strides, dilations = (node.get(name, [1] * len(sizes)) for name in ("strides", "dilations"))
    return list(map(Window, sizes, strides, dilations))


@rule("Conv")
def _conv(op: Builder, node: Node, grad: Value) -> Gradients:
    outputs, inputs, *sizes = node[1].dims
    groups, order = node.get("group", 1), [0, 2, 1, *range(3, 3 + len(sizes))]
    grouped = op.Reshape(node[1], [groups, outputs // groups, inputs, *sizes])
    weights = op.Reshape(op.Transpose(grouped, perm=order), [groups * inputs, -1, *sizes])
    return [spread(node, grad, weights, windows(node, sizes), groups)]


@rule("ConvTranspose")
def _conv_transpose(op: Builder, node: Node, grad: Value) -> Gradients:
    if node.get("output_shape") or node.get("auto_pad", "NOTSET").startswith("SAME"):
        raise node.refuse("with automatic padding")
    names = ("strides", "dilations", "pads", "group")
    return [op.Conv(grad, node[1], **{name: node.get(name) for name in names})]


def spread(node: Node, grad: Value, weights: Value, axes: list[Window], groups: int) -> Value:
    """Share each output's gradient among its window. `weights` are (inputs, outputs, *taps)."""
    op, x, count = grad.op, node[0], len(axes)
    spatial, before = list(range(2, 2 + count)), _padding(node, axes)
    if (
        all(own.stride == 1 for own in axes)
        and isinstance(before, list)
        and not node.get("ceil_mode")
    ):
        after = node.get("pads", [0] * 2 * count)[count:]
        if node.get("auto_pad", "NOTSET").startswith("SAME"):
            after = [own.reach - pad for own, pad in zip(axes, before, strict=True)]
        pads = [own.reach - pad for own, pad in zip(axes * 2, [*before, *after], strict=True)]
        if min(pads) >= 0:
            return _phase(grad, weights, axes, [0] * count, groups, pads)

    patches = all(own.size == own.stride for own in axes)
    if (patches or x.dims[1] < _FEW) and groups == 1 and all(own.dilation == 1 for own in axes):
        phases = _every_phase(grad, weights, axes, x.dims[1])
    else:
        every = list(itertools.product(*(range(own.stride) for own in axes)))
        met = (p for p in every if all(map(Window.taps, axes, p)))
        found = {phase: _phase(grad, weights, axes, phase, groups) for phase in met}
        zeros = op.full(op.shape(found[every[0]]), 0.0, grad.dtype)
        phases = op.Concat(*(found.get(phase, zeros) for phase in every), axis=1)

    strides = [own.stride for own in axes]
    short = op.lengths(node.output, spatial) + [own.reach // own.stride for own in axes]
    if count == 2 and strides[0] == strides[1]:
        padded = op.DepthToSpace(phases, blocksize=strides[0])
    else:
        apart = op.Reshape(phases, op.Concat([-1, *strides, x.dims[1]], short, axis=0))
        pairs = ((2 + count + axis, 1 + axis) for axis in range(count))
        woven = op.Transpose(apart, perm=[0, 1 + count, *itertools.chain(*pairs)])
        padded = op.Reshape(woven, op.Concat([0, 0], short * strides, axis=0))
    start = op.constant(before)
    end = op.lengths(x, spatial) + start - short * strides
    return op.Pad(padded, op.Concat([0, 0], -start, [0, 0], end, axis=0))


def _every_phase(grad: Value, weights: Value, axes: list[Window], inputs: int) -> Value:
    """In one convolution, with zeros for the taps that a phase lacks."""
    op, count = grad.op, len(axes)
    sizes = [own.reach // own.stride + 1 for own in axes]
    spare = [size * own.stride - own.size for own, size in zip(axes, sizes, strict=True)]
    apart = itertools.chain(*zip(sizes, (own.stride for own in axes), strict=True))
    weights = op.Reshape(op.Pad(weights, [*[0] * (count + 4), *spare]), [inputs, -1, *apart])
    taps = list(range(2, 2 + 2 * count, 2))
    weights = op.Transpose(weights, perm=[*(axis + 1 for axis in taps), 0, 1, *taps])
    weights = op.Reshape(weights, [inputs * math.prod(own.stride for own in axes), -1, *sizes])
    for axis, size in enumerate(sizes, start=2):
        weights = op.Gather(weights, list(range(size))[::-1], axis=axis)
    return op.Conv(grad, weights, pads=[size - 1 for size in sizes] * 2)


def _phase(
    grad: Value,
    weights: Value,
    axes: list[Window],
    phase: Sequence[int],
    groups: int,
    pads: Sequence[int] = (),
) -> Value:
    op = grad.op
    for axis, taps in enumerate(map(Window.taps, axes, phase), start=2):
        weights = op.Gather(weights, taps[::-1], axis=axis)
    before, after = zip(*map(Window.pads, axes, phase), strict=True)
    dilations = [own.step * own.dilation // own.stride for own in axes]
    return op.Conv(grad, weights, group=groups, dilations=dilations, pads=pads or before + after)


def _padding(node: Node, axes: list[Window]) -> list[int] | Value:
    """Before each axis. With SAME and a stride, it depends on the input's size."""
    mode, op = node.get("auto_pad", "NOTSET"), node.op
    if not mode.startswith("SAME"):
        return list(node.get("pads", [0] * len(axes))[: len(axes)])
    odd = int(mode == "SAME_LOWER")
    if all(own.stride == 1 for own in axes):
        return [(own.reach + odd) // 2 for own in axes]
    spatial = range(2, 2 + len(axes))
    covered = (op.lengths(node.output, spatial) - 1) * [own.stride for own in axes]
    needed = covered + [own.reach + 1 for own in axes] - op.lengths(node[0], spatial)
    return (op.Max(needed, 0) + odd) / 2
