"""What a model declares about its inputs and outputs."""

from dataclasses import dataclass

import onnx

from surgery.graph.model import Model
from surgery.graph.walk import required_inputs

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
        fitting = []
        for axis in range(len(self.shape)) if len(self.shape) == len(sample) + 1 else ():
            rest = self.shape[:axis] + self.shape[axis + 1 :]
            if all(isinstance(a, str) or a == b for a, b in zip(rest, sample, strict=True)):
                fitting.append(axis)
        return fitting


def inputs(model: Model) -> list[Port]:
    """The inputs that a caller must give."""
    return [_port(value) for value in required_inputs(model.proto.graph)]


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
