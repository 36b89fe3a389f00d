"""Questions about how a graph's tensors depend on each other."""

from collections.abc import Collection, Iterable, Iterator

import onnx

_SHAPE_ONLY = frozenset({"Shape", "Size"})


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes, and those inside their If, Loop and Scan bodies."""
    for node in nodes:
        yield node
        for body in subgraphs(node):
            yield from all_nodes(body.node)


def reads(node: onnx.NodeProto) -> list[str]:
    """A node's inputs, and the outer tensors that its bodies read without listing them."""
    names = [name for name in node.input if name]
    for body in subgraphs(node):
        inner = [name for child in body.node for name in reads(child)]
        own = defined(body)
        names += (name for name in (*inner, *(out.name for out in body.output)) if name not in own)
    return names


def weight_names(graph: onnx.GraphProto) -> set[str]:
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    return {tensor.name for tensor in (*graph.initializer, *sparse)}


def required_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The inputs that have no default value."""
    defaults = weight_names(graph)
    return [value for value in graph.input if value.name not in defaults]


def defined(graph: onnx.GraphProto) -> set[str]:
    return {*(value.name for value in graph.input), *weight_names(graph), *producers(graph)}


def producers(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    """Each computed tensor's node, in the order of the graph."""
    return {name: node for node in graph.node for name in node.output if name}


def downstream(graph: onnx.GraphProto, sources: Iterable[str], *, shapes: bool = False) -> set[str]:
    """`sources` and what depends on their values or, with `shapes`, even on their shapes."""
    reached = set(sources)
    for node in graph.node:
        if (shapes or node.op_type not in _SHAPE_ONLY) and not reached.isdisjoint(reads(node)):
            reached.update(filter(None, node.output))
    return reached


def variable(graph: onnx.GraphProto, *, shapes: bool = False) -> set[str]:
    """The tensors that depend on the model's inputs."""
    return downstream(graph, (value.name for value in required_inputs(graph)), shapes=shapes)


def upstream(
    graph: onnx.GraphProto, targets: Iterable[str], given: Collection[str] = ()
) -> set[str]:
    """`targets` and what it takes to compute them, looking no further back than `given`."""
    needed = set(targets)
    for node in reversed(graph.node):
        if any(name in needed and name not in given for name in node.output):
            needed.update(reads(node))
    return needed


def put_in_order(graph: onnx.GraphProto) -> None:
    """Each node after those it reads. Some exporters write them in another order."""
    if (ordered := _in_order(graph)) != list(graph.node):
        del graph.node[:]
        graph.node.extend(ordered)


def _in_order(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    made_here = producers(graph).keys()
    ready: set[str] = set()
    ordered, waiting = [], list(graph.node)
    while waiting:
        blocked = []
        for node in waiting:
            if all(name in ready or name not in made_here for name in reads(node)):
                ordered.append(node)
                ready.update(node.output)
            else:
                blocked.append(node)
        if len(blocked) == len(waiting):
            return ordered + blocked  # a cycle, which onnxruntime will name
        waiting = blocked
    return ordered


def fresh_prefix(graph: onnx.GraphProto, stem: str) -> str:
    """A prefix that no tensor or node has yet."""
    names = defined(graph)
    for node in all_nodes(graph.node):
        names.update((node.name, *node.output))
    while any(name.startswith(f"{stem}/") for name in names):
        stem += "_"
    return f"{stem}/"
