"""Put switches into a graph, and take them out again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from surgery.errors import SurgeryError
from surgery.graph import walk
from surgery.graph.fragment import Fragment, element_type, ints, remove
from surgery.graph.layout import Site

# A switch's value v picks row v * (2v + 1), which is past the end for all but 0, -1 and 1. Plain
# indexing would accept -2. Row 2 is never picked. The columns are (present, absent).
_FLAGS = np.array([[0, 0], [0, 1], [0, 0], [1, 0]], np.float32)


@dataclass(frozen=True, eq=False)
class Patch:
    """What one switch writes at one site."""

    site: Site
    neurons: np.ndarray  # (k,) indexes into the flattened site
    values: np.ndarray  # (2, k) float32: for the switch at 1 and at -1; NaN leaves a neuron alone


def splice(
    graph: onnx.GraphProto,
    switches: Mapping[str, Sequence[Patch]],
    counted: tuple[str, int] | None,
    *,
    required: bool,
    baked: Mapping[str, int],
) -> str:
    """Add an input for each switch, and a Where at each site. Returns the new names' prefix.

    `counted` is an input and its sample axis; None if the model only runs one sample.
    A `baked` switch gets a constant in place of its input.
    """
    if taken := walk.defined(graph) & switches.keys():
        raise SurgeryError(f"The model already has a tensor {min(taken)!r}. Rename the concept.")
    prefix = walk.fresh_prefix(graph, "surgery")
    fragment = Fragment(graph, prefix)
    for name in switches:
        value = helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [f"{name}_count"])
        if not baked.get(name):
            graph.input.append(value)
        if baked.get(name) or not required:
            graph.initializer.append(numpy_helper.from_array(ints(baked.get(name, 0)), name))

    fragment.at_start()
    count: str | np.ndarray = ints(1)
    if counted:
        count = fragment.add("Gather", fragment.add("Shape", counted[0]), ints(counted[1]))
    flags = _flags(fragment, list(switches), count)

    sites = {patch.site.name: patch.site for patches in switches.values() for patch in patches}
    for site in (sites[name] for name in sorted(sites)):
        masks, values = np.zeros((2, len(switches), 2, site.size), np.float32)
        for place, patches in enumerate(switches.values()):
            for patch in (patch for patch in patches if patch.site.name == site.name):
                masks[place][:, patch.neurons] = ~np.isnan(patch.values)
                values[place][:, patch.neurons] = np.nan_to_num(patch.values)
        _overwrite(fragment, site, flags, count, np.concatenate(masks), np.concatenate(values))
    return prefix


def _flags(fragment: Fragment, names: list[str], count: str | np.ndarray) -> str:
    """For each sample, a 1 for each position of each switch that is on: (samples, 2 x switches)."""
    add = fragment.add
    column = add("Concat", count, ints(1), axis=0)
    columns = []
    for name in names:
        # Expand alone would turn one sample into as many as the switch has values.
        label = f"{name} needs one value, or one for each sample"
        columns.append(add("Reshape", add("Expand", name, count, label=label), column, label=label))
    positions = add("Concat", *columns, axis=1)
    rows = add("Mul", positions, add("Add", add("Add", positions, positions), ints(1)))
    return add("Flatten", add("Gather", _FLAGS, rows, label="a switch must be 1, 0 or -1"))


def _overwrite(
    fragment: Fragment,
    site: Site,
    flags: str,
    count: str | np.ndarray,
    masks: np.ndarray,
    values: np.ndarray,
) -> None:
    """Give each neuron the mean of the values that the active switches have for it."""
    add = fragment.add
    original = fragment.take_over(site.name)
    if site.merge and site.sample_axis is not None:
        # Repeat each sample's flags for all of its rows.
        repeats = add("Div", add("Gather", add("Shape", original), ints(site.sample_axis)), count)
        grid = (count, repeats) if site.merge == "blocks" else (repeats, count)
        spread = ints(-1, 1, len(masks)) if site.merge == "blocks" else ints(1, -1, len(masks))
        full = add("Expand", add("Reshape", flags, spread), add("Concat", *grid, ints(1), axis=0))
        flags = add("Flatten", full, axis=2)

    writers = _like_site(fragment, site, original, add("MatMul", flags, masks))
    total = _like_site(fragment, site, original, add("MatMul", flags, values))
    mean = add("Div", total, add("Max", writers, np.array(1, np.float32)))
    if site.dtype != "float32":
        mean = add("Cast", mean, to=element_type(site.dtype))
    add("Where", add("Greater", writers, np.array(0, np.float32)), mean, original, output=site.name)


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


def unsplice(graph: onnx.GraphProto, switches: Sequence[str], prefix: str) -> None:
    """Undo `splice`."""
    added = [node.name.startswith(prefix) for node in graph.node]
    wheres = (n for n in graph.node if n.name.startswith(prefix) and n.op_type == "Where")
    restored = {node.input[2]: node.output[0] for node in wheres}
    remove(graph.node, added)
    for node in graph.node:
        for place, name in enumerate(node.output):
            node.output[place] = restored.get(name, name)
    for field in (graph.initializer, graph.input, graph.value_info):
        remove(field, [item.name in switches or item.name.startswith(prefix) for item in field])
