"""What a model declares about its inputs and outputs."""

from dataclasses import dataclass

import onnx

from surgery.graph.model import Model
from surgery.graph.record import read_record
from surgery.graph.walk import required_inputs, weight_names

Dimension = int | str  # a length, or the name of one that may vary ("?" if it has none)


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    dtype: str  # NumPy's name ("object" for text); "sequence", "map" and so on for non-tensors
    shape: tuple[Dimension, ...] | None

    def __str__(self) -> str:
        return f"{self.dtype} {shape_text(self.shape)}"

    def sample_axes(self, sample: tuple[int, ...]) -> list[int]:
        """The axes along which samples of this shape could be stacked to fit."""
        if self.shape is None:
            return [0]
        if len(self.shape) != len(sample) + 1:
            return []
        axes = [0]
        if sample:
            # Time may come first. But a fixed second axis is more often features or channels,
            # and taking it for the batch would let arrays of the wrong shape through.
            steps, batch = self.shape[:2]
            sequence = len(self.shape) == 3 and (batch == 1 or isinstance(steps, int))
            axes += [1] if isinstance(batch, str) or sequence else []
        return [axis for axis in axes if _fits(self.shape[:axis] + self.shape[axis + 1 :], sample)]


def _fits(declared: tuple[Dimension, ...], shape: tuple[int, ...]) -> bool:
    return all(isinstance(a, str) or a == b for a, b in zip(declared, shape, strict=True))


def inputs(model: Model) -> list[Port]:
    """The inputs that a caller must give, switches aside."""
    switches = {switch.input for switch in read_record(model).switches}
    return [_port(v) for v in required_inputs(model.proto.graph) if v.name not in switches]


def defaulted(model: Model) -> list[Port]:
    """The inputs that a caller may leave out. Before IR 4 those are only the weights."""
    graph = model.proto.graph
    defaults = weight_names(graph) if model.proto.ir_version >= 4 else ()
    return [_port(value) for value in graph.input if value.name in defaults]


def outputs(model: Model) -> list[Port]:
    return [_port(value) for value in model.proto.graph.output]


def shape_text(shape: tuple[Dimension, ...] | None) -> str:
    return "[...]" if shape is None else f"[{', '.join(map(str, shape))}]"


def _port(value: onnx.ValueInfoProto) -> Port:
    kind = value.type.WhichOneof("value") or "unknown"
    if kind != "tensor_type":
        return Port(value.name, kind.removesuffix("_type"), None)
    tensor = value.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type or onnx.TensorProto.FLOAT)
    # Some exporters write 0 or -1 for a length that varies.
    shape = (d.dim_value if d.dim_value > 0 else d.dim_param or "?" for d in tensor.shape.dim)
    return Port(value.name, dtype.name, tuple(shape) if tensor.HasField("shape") else None)
