"""Choose, from the graph alone, which hidden tensors to look at."""

import itertools
from collections.abc import Sequence

import onnx

from surgery.errors import SurgeryError, unknown
from surgery.graph import walk
from surgery.graph.model import Model

# Parts of operator names, which also catch the fused and quantised forms.
_WEIGHTED = ("Conv", "Gemm", "MatMul", "Einsum", "LSTM", "GRU", "RNN", "Attention", "LinearClass")
_LOOKUPS = ("Gather", "EmbedLayerNormalization")
_FLATTENERS = ("Flatten", "Reshape", "Squeeze")
_ACTIVATIONS = (
    *("Relu", "LeakyRelu", "PRelu", "Elu", "Selu", "Celu", "Gelu", "Softplus", "Mish", "Clip"),
    *("Tanh", "Sigmoid", "Softsign", "HardSigmoid", "HardSwish", "Swish"),
)
_MAX_BETWEEN = 16  # nodes from a layer to its site: a bias, a normalisation, an activation
_QUANTISERS = ("QuantizeLinear", "DynamicQuantizeLinear")


def choose_sites(model: Model, names: Sequence[str] = ()) -> list[str]:
    """Check the sites that a user named, or give the default ones. Either way, in graph order."""
    graph = model.proto.graph
    computed = walk.producers(graph)
    variable = walk.variable(graph)
    # Features that are also returned are still hidden, if later layers read them.
    outputs = {value.name for value in graph.output} - {
        n for x in graph.node for n in walk.reads(x)
    }
    for name in names:
        if name in outputs or name in walk.defined(graph) - (variable & computed.keys()):
            raise SurgeryError(
                f"{name!r} is an input, an output or a constant of the model, not a hidden tensor. "
                "`surgery inspect` lists the sites."
            )
        if name not in computed:
            hidden = variable & computed.keys() - outputs
            raise unknown("site", name, sorted(hidden), model.path.name)
    chosen = set(names) or _default_sites(model.proto)
    return [name for name in computed if name in chosen]


def before_a_layer(model: Model, tensor: str) -> set[str]:
    """The tensors that reach `tensor` through a weighted layer. Later ones are just the scores."""
    graph = model.proto.graph
    needed = walk.upstream(graph, [tensor])
    reaching = (node for node in layers(model.proto) if not needed.isdisjoint(node.output))
    return walk.upstream(graph, (name for node in reaching for name in walk.reads(node)))


def dense_layers(model: Model, sites: Sequence[str]) -> dict[str, tuple[str, str]]:
    """For each site that comes from one dense layer alone: what that reads, and its sums."""
    computed, variable = walk.producers(model.proto.graph), walk.variable(model.proto.graph)
    found = {}
    for site in sites:
        waiting = {site}
        for _ in range(_MAX_BETWEEN):
            nodes = [computed[name] for name in waiting if name in computed]
            if len(nodes) < len(waiting) or all(map(multiplies, nodes)):
                break
            steps = (node.output if multiplies(node) else node.input for node in nodes)
            waiting = variable.intersection(itertools.chain(*steps))
        node = computed.get(waiting.pop()) if len(waiting) == 1 else None
        if node and node.op_type in ("Gemm", "MatMul") and node.input[1] not in variable:
            found[site] = node.input[0], node.output[0]
    return found


def convolution_sums(model: Model, site: str) -> str | None:
    """If the site is a convolution's activation, what went into that."""
    computed, nothing = walk.producers(model.proto.graph), onnx.NodeProto()
    node = computed[site]
    if node.op_type not in (*_ACTIVATIONS, "Mul"):  # SiLU is its input times a sigmoid
        return None
    makers = ("Conv", "BatchNormalization")
    return next((n for n in node.input if computed.get(n, nothing).op_type in makers), None)


def multiplies(node: onnx.NodeProto) -> bool:
    return any(part in node.op_type for part in _WEIGHTED)


def layers(proto: onnx.ModelProto) -> list[onnx.NodeProto]:
    """The nodes that multiply the data by weights, themselves or in their bodies."""
    graph = proto.graph
    variable, changing = walk.variable(graph), walk.variable(graph, shapes=True)
    functions = {(f.domain, f.name, f.overload): f for f in proto.functions}

    def weighted(node: onnx.NodeProto) -> bool:
        function = functions.get((node.domain, node.op_type, node.overload))
        bodies = [function] if function else walk.subgraphs(node)
        inside = any(weighted(child) for body in bodies for child in body.node)
        has_weights = not changing.issuperset(filter(None, node.input[:2]))
        return inside or (has_weights and multiplies(node))

    return [n for n in graph.node if not variable.isdisjoint(walk.reads(n)) and weighted(n)]


def _default_sites(proto: onnx.ModelProto) -> set[str]:
    """What each weighted or pooling layer reads from the layers before it.

    Looking from the reader's side finds a layer's end whatever its activation is made of.
    """
    graph, weighted = proto.graph, layers(proto)
    variable, computed = walk.variable(graph), walk.producers(graph)
    changing = walk.variable(graph, shapes=True)
    lookups = [n for n in graph.node if n.op_type in _LOOKUPS and _is_lookup(n, variable, changing)]
    hidden = walk.downstream(graph, (name for n in weighted + lookups for name in n.output if name))
    before_last = walk.upstream(graph, (name for n in weighted for name in walk.reads(n)))
    flattened = {node.input[0] for node in graph.node if node.op_type in _FLATTENERS}
    pools = [node for node in graph.node if _is_pool(node, flattened)]

    sites = set()
    for name in {name for node in weighted + pools for name in walk.reads(node)} & hidden:
        # An integer layer's float input is on the far side of its quantiser.
        node = computed[name]
        sites.add(node.input[0] if node.op_type in _QUANTISERS else name)
    return sites & hidden & before_last


def _is_pool(node: onnx.NodeProto, flattened: set[str]) -> bool:
    """A reduction pools if its axes are dropped. One inside a normalisation keeps them."""
    if node.op_type not in ("ReduceMean", "ReduceMax", "ReduceSum"):
        return "Pool" in node.op_type
    keeps = all(attribute.i for attribute in node.attribute if attribute.name == "keepdims")
    return not keeps or node.output[0] in flattened


def _is_lookup(node: onnx.NodeProto, variable: set[str], changing: set[str]) -> bool:
    """Whether the node is an embedding: a table of weights, read where the input says."""
    names = list(filter(None, node.input))
    table = node.input[0] not in changing if node.op_type == "Gather" else True
    return table and not variable.isdisjoint(names)
