"""Learn the types and shapes of a graph's tensors, which differentiating it takes."""

from collections.abc import Iterable, Sequence

import numpy as np

from surgery.autodiff.builder import Builder, Trace
from surgery.graph import walk
from surgery.graph.cut import cut
from surgery.graph.model import Model
from surgery.runtime.session import Feeds, Session
from surgery.runtime.workers import cores

_TYPES = {"float": "float32", "double": "float64", "string": "object"}
_OTHERS = ("bool", "float16", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
_DTYPES = {f"tensor({a})": np.dtype(b) for a, b in (_TYPES | {n: n for n in _OTHERS}).items()}


def dtypes(model: Model, tensors: Iterable[str]) -> dict[str, np.dtype]:
    """As onnxruntime infers them. Sequences, maps and types that NumPy lacks are left out."""
    names = sorted(set(tensors) - {""})
    types = Session(cut(model, names), optimise=False).output_types()
    return {n: _DTYPES[own] for n, (own, _) in zip(names, types, strict=True) if own in _DTYPES}


def trace(
    model: Model,
    types: dict[str, np.dtype],
    tensors: Iterable[str],
    runs: Sequence[Feeds],
    *,
    free: bool,
) -> Trace:
    """`runs` has batches of different sizes, the largest first. If `free`, other axes vary too."""
    names, proto = sorted(types.keys() & tensors), model.copy_proto()
    changing = walk.downstream(proto.graph, (own.name for own in proto.graph.input), shapes=True)
    op = Builder(proto.graph, Trace(types))
    integers = [name for name in names if types[name] in (np.int32, np.int64)]
    bounds = {own for node in proto.graph.node if node.op_type == "Clip" for own in node.input[1:]}
    numbers = sorted(bounds.intersection(names) - changing)
    shapes = [op.shape(op.value(name)) for name in names]
    op.finish(shapes)
    wanted = [*(own.name for own in shapes), *integers, *numbers]
    session = Session(cut(model.edited(proto), wanted), optimise=False, threads=cores())
    first, *others = (dict(zip(wanted, session.run(feeds), strict=True)) for feeds in runs)

    dims, fixed = {}, {}
    for name, shape in zip(names, shapes, strict=True):
        dims[name] = tuple(first[shape.name].tolist())
        seen = [tuple(own[shape.name].tolist()) for own in others]
        known = not (free and name in changing) and all(len(own) == len(dims[name]) for own in seen)
        fixed[name] = tuple(
            length if known and all(own[axis] == length for own in seen) else None
            for axis, length in enumerate(dims[name])
        )
    return Trace(
        types, dims, fixed, {n: first[n] for n in integers}, {n: first[n] for n in numbers}
    )
