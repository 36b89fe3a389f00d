"""Skip the work that a transformer's head never reads.

A classifier takes only the first token, so the last block's dense layers need run on no other. That
is three quarters of a block, both forwards and back.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import onnx
from onnx import helper, numpy_helper

from surgery.autodiff.builder import Trace
from surgery.graph import walk
from surgery.graph.fragment import ints

_BY_TOKEN = ("Add", "Sub", "Mul", "Div", "Erf", "Gelu", "Relu", "Tanh", "Sigmoid", "Identity")


def to_first_token(graph: onnx.GraphProto, trace: Trace, kept: Collection[str]) -> Trace:
    """Changes the graph, and gives its new trace. The `kept` tensors stay whole."""
    ends = [*kept, *(value.name for value in graph.output)]
    needed = walk.upstream(graph, ends)
    steps = [node for node in graph.node if not needed.isdisjoint(node.output)]
    unread = Counter([*ends, *(name for node in steps for name in walk.reads(node))])
    changing = walk.variable(graph, shapes=True)
    narrowed, nodes = set[str](), []
    for node in reversed(steps):
        if _takes_first(node, trace) and node.input[1] not in changing:
            unread[node.input[0]] -= 1
        elif _by_token(node, trace) and not unread[node.output[0]]:
            unread.subtract(node.input)
            narrowed.add(node.output[0])
            nodes.append(node)
    if not any(node.op_type == "MatMul" for node in nodes):
        return trace

    prefix = walk.fresh_prefix(graph, "first")
    entries = {n for node in nodes for n in node.input if _has_tokens(n, trace)} - narrowed
    for node in nodes:
        node.input[:] = [prefix + name if name in entries else name for name in node.input]
    graph.initializer.append(numpy_helper.from_array(ints(0), prefix))
    taken = [helper.make_node("Gather", [n, prefix], [prefix + n], axis=1) for n in sorted(entries)]
    graph.node.extend(taken)
    walk.put_in_order(graph)
    old = {name: name for name in narrowed} | {prefix + name: name for name in entries}
    return replace(
        trace,
        dtypes={**trace.dtypes, **{new: trace.dtypes[name] for new, name in old.items()}},
        dims={
            **trace.dims,
            **{new: (trace.dims[n][0], 1, trace.dims[n][2]) for new, n in old.items()},
        },
        fixed={
            **trace.fixed,
            **{new: (trace.fixed[n][0], 1, trace.fixed[n][2]) for new, n in old.items()},
        },
    )


def _has_tokens(name: str, trace: Trace) -> bool:
    return len(trace.dims.get(name, ())) == 3


def _takes_first(node: onnx.NodeProto, trace: Trace) -> bool:
    along_tokens = node.op_type == "Gather" and [own.i for own in node.attribute] == [1]
    place = trace.integers.get(node.input[1]) if along_tokens else None
    return place is not None and not place.any() and _has_tokens(node.input[0], trace)


def _by_token(node: onnx.NodeProto, trace: Trace) -> bool:
    """Whether each token's output depends on that token alone."""
    if len(node.output) != 1 or not _has_tokens(node.output[0], trace):
        return False
    ranks = [len(trace.dims[name]) if name in trace.dims else None for name in node.input]
    if node.op_type == "MatMul":
        return ranks == [3, 2]
    last_axis = all(own.i in (-1, 2) for own in node.attribute if own.name == "axis")
    fitting = node.op_type in (*_BY_TOKEN, "LayerNormalization") and last_axis
    return fitting and set(ranks) <= {0, 1, 3}
