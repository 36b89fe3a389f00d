"""Sites that have a vector of channels at each place, and Grad-CAM on them."""

import math
from dataclasses import replace

from surgery.attribution.origins import Origin
from surgery.autodiff.builder import Value
from surgery.errors import SurgeryError
from surgery.graph import walk
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.runtime.runner import Runner


def by_channel(model: Model, site: Site) -> Site:
    """The site with a neuron for each channel, which is its mean over the places."""
    graph, axis = model.proto.graph, site.channel
    if axis is None:
        maker = walk.producers(graph)[site.name]
        readers = {node.op_type for node in graph.node if site.name in node.input}
        moved = maker.op_type == "Transpose" and any(
            own.ints[-1:] == [1] for own in maker.attribute
        )
        last = "Conv" not in readers and (len(site.shape) < 4 or moved or "MatMul" in readers)
        axis = len(site.shape) - 1 if last else 1
    others = tuple(a for a in range(len(site.shape)) if a not in (axis, site.sample_axis))
    shape = tuple(length if a == axis else 1 for a, length in enumerate(site.shape))
    return replace(site, shape=shape, pooled=others)


def default_map(model: Model, runner: Runner, sites: list[Site]) -> Site:
    """The last convolution's maps, or the last tokens that attention still mixes."""
    graph, spread = model.proto.graph, [own for own in sites if not (own.flat or own.merge)]
    if folded := [
        node.input[0]
        for own in sites
        if own.merge and (node := walk.producers(graph)[own.name]).op_type == "Reshape"
    ]:
        # GPT-2 folds its tokens into the batch for each dense layer, so look just before that.
        laid = runner.knowing(folded).survey.sites
        before = (laid[name] for name in folded if name in laid)
        spread = [*(own for own in before if len(own.shape) == 3 and not own.merge), *spread]
    variable = walk.variable(graph)
    attention = (n for n in graph.node if n.op_type == "MatMul" and variable.issuperset(n.input))
    mixed = walk.upstream(graph, (node.output[0] for node in attention))
    maps = [own for own in spread if len(own.shape) == 4]
    found = maps or [own for own in spread if own.name in mixed or not mixed]
    if not found:
        raise SurgeryError(
            f"Grad-CAM needs a layer with maps or tokens, and found none in {model.path.name}. "
            "Name one with --site, or try --method integrated-gradients."
        )
    return found[-1]


def grad_cam(layer: Value, grad: Value, site: Site, owner: Site) -> Value:
    """Shaped like the input. `site` is `by_channel`. Selvaraju et al. (2017), arXiv:1610.02391."""
    op, channel = layer.op, site.channel
    weighted = layer * op.ReduceMean(grad, list(site.pooled))
    heat = Origin.first(op.Relu(op.ReduceSum(weighted, [channel or 0])), site)
    places = [layer.dims[axis] for axis in site.pooled if layer.dims[axis] > 1]
    given = op.value(owner.name)
    shape, dims = op.shape(Origin.first(given, owner)), given.dims
    if given.dtype.kind != "f" and len(dims) == 2 and len(places) <= 1:  # tokens
        grid, axes = op.Reshape(heat, op.Concat(op.Gather(shape, [0]), [1, 1, -1], axis=0)), [1]
    elif len(dims) == 4 and 1 <= len(places) <= 2:
        axes = [1, 2] if dims[3] in (1, 3) and dims[1] not in (1, 3) else [2, 3]
        grid = _grid(heat, layer, site, dims[axes[0]] / dims[axes[1]])
    else:
        raise SurgeryError(
            f"Grad-CAM cannot lay {site.name!r} over the input {owner.name!r}: it needs an image "
            "or tokens. Try --method integrated-gradients."
        )
    sizes = op.Concat([1] * (2 - len(axes)), op.Gather(shape, axes), axis=0)
    nothing = op.value("")
    heat = op.Resize(op.cast(grid, "float32"), nothing, nothing, sizes, axes=[2, 3], mode="linear")
    kept = (op.Gather(shape, [axis]) if axis in (0, *axes) else [1] for axis in range(len(dims)))
    return Origin.first(
        op.Expand(op.Reshape(heat, op.Concat(*kept, axis=0)), shape), owner, undo=True
    )


def _grid(heat: Value, layer: Value, site: Site, aspect: float) -> Value:
    """As (samples, 1, height, width). A transformer's first tokens stand for no patch."""
    op, axes = heat.op, [axis for axis in site.pooled if axis or site.sample_axis is not None]
    if len(axes) == 2:
        return op.Reshape(heat, op.Concat([-1, 1], op.lengths(layer, axes), axis=0))
    tokens = math.prod(layer.dims[axis] for axis in axes)
    height = int(math.sqrt(tokens * aspect) + 1e-6)
    width = round(height / aspect)
    patches = op.Slice(op.Reshape(heat, [-1, tokens]), [-height * width], [tokens], [1])
    return op.Reshape(patches, [-1, 1, height, width])
