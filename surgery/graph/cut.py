"""Working graphs: the part of a model between some tensors and others."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from surgery.graph import walk
from surgery.graph.fragment import Fragment, element_type, remove
from surgery.graph.layout import Site
from surgery.graph.model import Model

_FUSED = ("Gemm", "MatMul", "Transpose")


def cut(model: Model, wanted: Sequence[str], given: Mapping[str, np.dtype] | None = None) -> Model:
    """The graph that computes `wanted`, in that order, from `given` and the model's inputs."""
    source, given = model.proto, given or {}
    needed = walk.upstream(source.graph, wanted, given)
    proto = onnx.ModelProto(
        ir_version=max(source.ir_version, 4),  # so that weights need not be inputs
        opset_import=source.opset_import,
        functions=source.functions,
    )
    graph = proto.graph
    graph.name = "cut"
    for node in source.graph.node:
        if any(name in needed and name not in given for name in node.output):
            graph.node.append(node)
            for place, name in enumerate(node.output):
                if name in given:  # a sibling output is needed, and this one is fed
                    graph.node[-1].output[place] = f"{name}/unused"
    graph.initializer.extend(t for t in source.graph.initializer if t.name in needed)
    graph.sparse_initializer.extend(
        t for t in source.graph.sparse_initializer if t.values.name in needed
    )
    # Before IR 4 every weight is listed as an input. Later, such an input is a real default.
    listed = source.graph.input if source.ir_version >= 4 else walk.required_inputs(source.graph)
    graph.input.extend(v for v in listed if v.name in needed and v.name not in given)
    for name, dtype in given.items():
        if name in needed:
            graph.input.append(helper.make_tensor_value_info(name, element_type(dtype), None))

    # Listing a Gemm's output can break onnxruntime's fusions, so those are copied. Copying them
    # all would cost a tenth of the run.
    fragment = Fragment(graph, walk.fresh_prefix(graph, "wanted"))
    direct = {n for n, node in walk.producers(graph).items() if node.op_type not in _FUSED}
    for name in wanted:
        graph.output.add(name=name if name in direct else fragment.add("Identity", name))
        direct.discard(name)
    return model.edited(proto)


def with_constants(model: Model, values: Mapping[str, np.ndarray]) -> Model:
    """Turn some inputs into weights."""
    if not values:
        return model
    proto = model.copy_proto()
    for field in (proto.graph.input, proto.graph.initializer):
        remove(field, [item.name in values for item in field])
    proto.graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in values.items())
    return model.edited(proto)


def with_shapes(model: Model, feeds: Mapping[str, np.ndarray]) -> Model:
    """Declare these inputs to have just those shapes, so that more can be worked out in advance."""
    proto = model.copy_proto()
    for value in (value for value in proto.graph.input if value.name in feeds):
        own = feeds[value.name]
        value.CopyFrom(
            helper.make_tensor_value_info(value.name, element_type(own.dtype), own.shape)
        )
    return model.edited(proto)


def crossing(model: Model, sites: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """The tensors to keep so that only what `sites` can change has to run again for `wanted`."""
    graph = model.proto.graph
    changed = walk.downstream(graph, sites, shapes=True)
    needed = walk.upstream(graph, wanted)
    kept = walk.variable(graph, shapes=True) - changed
    computed = walk.producers(graph)
    earliest = {name for name in sites if changed.isdisjoint(walk.reads(computed[name]))}
    nodes = [n for name, n in computed.items() if name in (changed & needed) - earliest]
    read = {name for node in nodes for name in walk.reads(node)}
    return sorted((read | set(wanted)) & (kept | earliest))


def frontiers(model: Model, sites: Sequence[str]) -> dict[str, list[str]]:
    """For each site, the tensors from which it and all later ones can be computed."""
    graph = model.proto.graph
    variable, needed = walk.variable(graph, shapes=True), walk.upstream(graph, sites)
    found, live, wanted = {}, set[str](), set(sites)
    for node in reversed(graph.node):
        live.update(wanted.intersection(node.output))
        found.update(dict.fromkeys(wanted.intersection(node.output), sorted(live)))
        if not needed.isdisjoint(node.output):
            live = live.difference(node.output) | variable.intersection(walk.reads(node))
    return found


def with_entries(tail: Model, names: Sequence[str]) -> tuple[Model, dict[str, str]]:
    """Copy these inputs from new ones, so that they have a producer to take over.

    Returns the model, and the new inputs' names.
    """
    proto = tail.copy_proto()
    prefix = walk.fresh_prefix(proto.graph, "given")
    fragment = Fragment(proto.graph, prefix)
    fragment.at_start()
    entries = {name: prefix + name for name in names}
    for value in (value for value in proto.graph.input if value.name in entries):
        fragment.add("Identity", entries[value.name], output=value.name)
        value.name = entries[value.name]
    return tail.edited(proto), entries


def with_masks(
    tail: Model, sites: Sequence[Site], *, each: bool = False
) -> tuple[Model, list[tuple[str, str]]]:
    """Let inputs say which neurons of each site to overwrite, and with what.

    Returns the model, and each site's two new inputs: the mask and the values. With `each`, a mask
    can differ along the first axis.
    """
    proto = tail.copy_proto()
    graph = proto.graph
    prefix = walk.fresh_prefix(graph, "trial")
    fragment = Fragment(graph, prefix)
    controls = [(f"{prefix}mask/{site.name}", f"{prefix}values/{site.name}") for site in sites]
    for site, (mask, values) in zip(sites, controls, strict=True):
        masked = (None, *site.shape[1:]) if each else site.shape
        for name, dtype, shape in ((mask, "bool", masked), (values, site.dtype, site.shape)):
            graph.input.append(helper.make_tensor_value_info(name, element_type(dtype), shape))
        fragment.add("Where", mask, values, fragment.take_over(site.name), output=site.name)
    return tail.edited(proto), controls
