"""Write a copy of a model that also returns hidden tensors."""

from collections.abc import Sequence
from pathlib import Path

from onnx import TensorProto, helper

from surgery.errors import SurgeryError
from surgery.files import PathLike
from surgery.graph.cut import cut
from surgery.graph.fragment import Fragment
from surgery.graph.functions import opened
from surgery.graph.model import Model, check_destination, saving
from surgery.graph.record import without_switches
from surgery.graph.walk import fresh_prefix
from surgery.jobs.common import hidden_tensors
from surgery.runtime.rehearsal import rehearse
from surgery.runtime.session import Session

_FLOATS = ("tensor(float16)", "tensor(float)", "tensor(double)")


def expose(model: Model, path: PathLike, sites: Sequence[str] = ()) -> list[str]:
    """Add the sites as outputs under their own names, after the others. Returns those names."""
    path = Path(path)
    check_destination(model, path)
    model, original = opened(model), opened(without_switches(model))
    names = hidden_tensors(original, sites)
    types = Session(cut(original, names), optimise=False).output_types()
    shapeless = [name for name, (_, shape) in zip(names, types, strict=True) if not shape]
    # onnx's checker insists on a rank, which onnxruntime cannot always infer.
    rehearsed = (shapeless and rehearse(original, shapeless)) or {}

    proto = model.copy_proto()
    graph, exposed = proto.graph, []
    fragment = Fragment(graph, fresh_prefix(graph, "exposed"))
    for name, (kind, shape) in zip(names, types, strict=True):
        if sites and not kind.startswith("tensor("):
            raise SurgeryError(f"{name!r} is a {kind}, not a tensor, and cannot be exposed.")
        if (sites or kind in _FLOATS) and all(name != value.name for value in graph.output):
            # Listing a Gemm's own output can break onnxruntime's fusions.
            fragment.add("Identity", fragment.take_over(name), output=name)
            element = TensorProto.DataType.Value(kind.removeprefix("tensor(")[:-1].upper())
            axes = [None] * len(rehearsed[name].shape) if name in rehearsed else shape or None
            graph.output.append(helper.make_tensor_value_info(name, element, axes))
            exposed.append(name)
    with saving(model.edited(proto), path) as written:
        Session(written)
    return exposed
