"""Destroy what some of a model's layers have learned."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx import external_data_helper, numpy_helper

from surgery.files import Scratch, explained
from surgery.graph import external, walk
from surgery.graph.model import Model
from surgery.graph.sites import layers


def layer_weights(model: Model) -> list[set[str]]:
    """The matrices and kernels of each layer, from the input to the output."""
    graph, found = model.proto.graph, list[set[str]]()
    changing = walk.variable(graph, shapes=True)
    weights = {name for name, tensor in _constants(graph) if len(tensor.dims) > 1}
    for node in layers(model.proto):
        own = walk.upstream(graph, set(walk.reads(node)) - changing) & weights
        found += filter(None, [own])
    return found


def randomised(model: Model, chosen: Sequence[set[str]], seed: int) -> Model:
    """Each weight changes places with another, and a float takes a random sign.

    That keeps a layer's scale, and works on quantised ones. A layer always gets the same draw.
    """
    proto, names = model.copy_proto(), set(itertools.chain(*chosen))
    if len(model.files) > 1:
        content, folder = model.for_runtime()
        proto = onnx.ModelProto.FromString(content)
        external_data_helper.load_external_data_for_model(proto, str(folder))
    for name, tensor in _constants(proto.graph):
        if name in names:
            rng, old = (
                np.random.default_rng([seed, zlib.crc32(name.encode())]),
                numpy_helper.to_array(tensor),
            )
            new = rng.permutation(old.ravel())
            if new.dtype.kind == "f":
                np.negative(new, out=new, where=rng.integers(2, size=new.size, dtype=bool))
            tensor.CopyFrom(numpy_helper.from_array(new.reshape(old.shape), tensor.name))
    scratch = Scratch()
    with explained("write in", scratch.path):
        proto = external.spill(proto, scratch.path / "weights")
    return replace(model, proto=proto, size=sum(model.nbytes), spilled=scratch)


def _constants(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in (node for node in graph.node if node.op_type == "Constant"):
        yield from ((node.output[0], own.t) for own in node.attribute if own.name == "value")
