"""Put switches into a graph, and take them out again."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from surgery.errors import SurgeryError
from surgery.graph import nodes, walk
from surgery.graph.edits import Edit, Probe
from surgery.graph.fragment import ORIGINAL, Fragment, Operand, ints, remove
from surgery.graph.layout import Site

# A switch's value v picks row v * (2v + 1), which is past the end for all but 0, -1 and 1. Plain
# indexing would accept -2. Row 2 is never picked. The columns are (present, absent).
_FLAGS = np.array([[0, 0], [0, 1], [0, 0], [1, 0]], np.float32)


def splice(
    graph: onnx.GraphProto,
    switches: Mapping[str, Sequence[Edit]],
    counted: tuple[str, int] | None,
    *,
    required: bool,
    baked: Mapping[str, int],
    probes: Mapping[str, Probe],
    padding: str | None = None,
) -> str:
    """Add an input for each switch, and a Where at each site. Returns the new names' prefix.

    `counted` is an input and its sample axis; None if the model only runs one sample.
    A `baked` switch gets a constant in place of its input. Each of the `probes` becomes an output;
    `padding` is the input that tells them which tokens are real.
    """
    if taken := walk.defined(graph) & {*switches, *probes}:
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
    count: Operand = ints(1)
    if counted:
        count = fragment.add("Gather", fragment.add("Shape", counted[0]), ints(counted[1]))
    flags = _flags(fragment, list(switches), count)

    sites = widest(edit.site for edits in switches.values() for edit in edits)
    for site in (sites[name] for name in sorted(sites)):
        edits = [
            next((e for e in own if e.site.name == site.name), None) for own in switches.values()
        ]
        nodes.rewrite(fragment, site, flags, count, edits)

    fragment.at_end()
    for name, probe in probes.items():
        nodes.read(fragment, name, probe, count, padding)
        graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None]))
    return prefix


def widest(sites: Iterable[Site]) -> dict[str, Site]:
    """One layout for each tensor. A move's, which has a neuron for each map, follows from it."""
    return {site.name: site for site in sorted(sites, key=lambda site: site.size)}


def _flags(fragment: Fragment, names: list[str], count: Operand) -> str:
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


def unsplice(graph: onnx.GraphProto, ports: Sequence[str], prefix: str) -> None:
    """Undo `splice`. `ports` are the inputs and outputs that it added."""
    remove(graph.node, [node.name.startswith(prefix) for node in graph.node])
    for node in graph.node:
        for place, name in enumerate(node.output):
            node.output[place] = name.removeprefix(prefix + ORIGINAL)
    for field in (graph.initializer, graph.input, graph.output, graph.value_info):
        remove(field, [item.name in ports or item.name.startswith(prefix) for item in field])
