"""The nodes that carry out edits and probes at a site, whatever its layout."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx

from surgery.graph.edits import Edit, Move, Patch, Probe
from surgery.graph.fragment import Fragment, Operand, element_type, ints
from surgery.graph.layout import Site


def rewrite(
    fragment: Fragment, site: Site, flags: str, count: Operand, edits: Sequence[Edit | None]
) -> None:
    """Moves come first, then patches. `edits` has each switch's edit at this site."""
    add = fragment.add
    tensor = fragment.take_over(site.name)
    if site.merge and site.sample_axis is not None:
        # Repeat each sample's flags for all of its rows.
        repeats = add("Div", add("Gather", add("Shape", tensor), ints(site.sample_axis)), count)
        grid = (count, repeats) if site.merge == "blocks" else (repeats, count)
        width = 2 * len(edits)
        spread = ints(-1, 1, width) if site.merge == "blocks" else ints(1, -1, width)
        full = add("Expand", add("Reshape", flags, spread), add("Concat", *grid, ints(1), axis=0))
        flags = add("Flatten", full, axis=2)

    steps = [
        step
        for kind, step in ((Move, _moved), (Patch, _overwritten))
        if any(isinstance(edit, kind) for edit in edits)
    ]
    for step in steps:
        writers, values = step(fragment, site, tensor, flags, edits)
        if site.dtype != "float32":
            values = add("Cast", values, to=element_type(site.dtype))
        active = add("Greater", writers, np.array(0, np.float32))
        tensor = add("Where", active, values, tensor, output=site.name if step is steps[-1] else "")


def _overwritten(
    fragment: Fragment, site: Site, tensor: str, flags: str, edits: Sequence[Edit | None]
) -> tuple[str, str]:
    """For each neuron, how many active switches have a value for it, and the mean of those."""
    add = fragment.add
    masks, values = np.zeros((2, len(edits), 2, site.size), np.float32)
    for place, patch in enumerate(edits):
        if isinstance(patch, Patch):
            masks[place][:, patch.neurons] = ~np.isnan(patch.values)
            values[place][:, patch.neurons] = np.nan_to_num(patch.values)
    writers = _like_site(fragment, site, tensor, add("MatMul", flags, np.concatenate(masks)))
    total = _like_site(fragment, site, tensor, add("MatMul", flags, np.concatenate(values)))
    return writers, add("Div", total, add("Max", writers, np.array(1, np.float32)))


def _moved(
    fragment: Fragment, site: Site, tensor: str, flags: str, edits: Sequence[Edit | None]
) -> tuple[str, str]:
    """For each vector, how many switches move it, and the vector plus the sum of their moves."""
    add, width = fragment.add, 2 * len(edits)
    vectors = means = _as_float(fragment, site, tensor)
    site = next(own.layout for own in edits if isinstance(own, Move))
    if site == site.maps:
        means = add("GlobalAveragePool", vectors)
    # With its signs flipped, absent works as present does.
    signs = np.array([1, -1], np.float32)
    weights, directions = np.zeros((2, width, site.size), np.float32)
    gates, targets = np.zeros((2, width), np.float32)
    for place, move in enumerate(edits):
        if isinstance(move, Move):
            own = slice(2 * place, 2 * place + 2)
            weights[own] = np.outer(signs, move.weights)
            directions[own] = np.outer(signs, move.direction)
            gates[own], targets[own] = signs * move.gates, signs * move.targets

    shape = tuple(width if axis == site.channel else 1 for axis in range(len(site.shape)))
    on = _like_site(fragment, replace(site, shape=shape, squeezed=False), tensor, flags)
    scores = _times(fragment, site, means, weights.T)
    short = add("Cast", add("Less", scores, gates.reshape(shape)), to=onnx.TensorProto.FLOAT)
    moving = add("Mul", short, on)
    amounts = add("Mul", moving, add("Sub", targets.reshape(shape), scores))
    results = (
        _times(fragment, site, moving, np.ones((width, site.size), np.float32)),
        add("Add", vectors, _times(fragment, site, amounts, directions)),
    )
    movers, moved = (
        add("Reshape", result, add("Shape", tensor)) if site.squeezed else result
        for result in results
    )
    return movers, moved


def read(fragment: Fragment, name: str, probe: Probe, count: Operand, padding: str | None) -> None:
    """The probability of presence. Along tokens the scores are averaged, as the neurons are."""
    add, site = fragment.add, probe.site
    values = _as_float(fragment, site, site.name)
    for depth, (weights, biases) in enumerate(probe.layers):
        shape = [-1 if axis == site.channel else 1 for axis in range(len(site.shape))]
        values = _times(fragment, site, add("Relu", values) if depth else values, weights)
        values = add("Add", values, biases.reshape(shape))
    if axis := site.sample_axis:
        values = add("Transpose", values, perm=[axis, *range(axis), *range(axis + 1, len(shape))])
    if site.merge == "turns":
        values = add("Transpose", add("Reshape", values, add("Concat", ints(-1), count, axis=0)))
    rows = add("Concat", count, ints(1, -1), axis=0)
    values = add("Reshape", values, rows)
    real = add("Expand", np.array(1, np.float32), add("Shape", values))
    if padding and len(site.pooled) + bool(site.merge) == 1:
        real = add("Reshape", add("Cast", padding, to=onnx.TensorProto.FLOAT), rows)
    if probe.last:  # a real token that no real one follows
        following = np.array([[[0, 1]]], np.float32)
        real = add("Relu", add("Sub", real, add("Conv", real, following, pads=[0, 1])))
    # Pooling, as the way to name ReduceMean's axes differs between opsets.
    total = add("GlobalAveragePool", add("Mul", values, real))
    values = add("Div", total, add("GlobalAveragePool", real))
    add("Sigmoid", add("Reshape", values, ints(-1)), output=name)


def _as_float(fragment: Fragment, site: Site, tensor: str) -> str:
    single = site.dtype == "float32"
    return tensor if single else fragment.add("Cast", tensor, to=onnx.TensorProto.FLOAT)


def _times(fragment: Fragment, site: Site, tensor: str, matrix: np.ndarray) -> str:
    """Multiply along the site's channel axis."""
    order, axis = list(range(len(site.shape))), site.channel or 0
    if axis == order[-1]:
        return fragment.add("MatMul", tensor, matrix)
    order[axis], order[-1] = order[-1], axis
    product = fragment.add("MatMul", fragment.add("Transpose", tensor, perm=order), matrix)
    return fragment.add("Transpose", product, perm=order)


def _like_site(fragment: Fragment, site: Site, tensor: str, rows: str) -> str:
    """Shape (samples, neurons) so that it broadcasts against the site."""
    axis = site.sample_axis
    if site.squeezed:
        return fragment.add("Reshape", rows, fragment.add("Shape", tensor))
    if axis == 0 and len(site.shape) == 2:
        return rows
    if axis is None:
        return fragment.add("Reshape", rows, ints(*site.shape))
    shaped = fragment.add("Reshape", rows, ints(-1, *site.shape[:axis], *site.shape[axis + 1 :]))
    order = [*range(1, axis + 1), 0, *range(axis + 1, len(site.shape))]
    return fragment.add("Transpose", shaped, perm=order) if axis else shaped
