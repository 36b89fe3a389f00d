"""Find the tensor that holds a model's answer, and what kind of answer it is."""

from dataclasses import dataclass
from typing import Literal

import onnx

from surgery.errors import SurgeryError, listed
from surgery.graph import signature, walk
from surgery.graph.model import Model

_PASS_THROUGH = ("Identity", "ZipMap", "Cast")


@dataclass(frozen=True)
class Scores:
    output: str
    tensor: str  # before the output's softmax or sigmoid, whose values saturate
    squash: Literal["softmax", "sigmoid"] | None  # what the graph does between the two


def answer_tensor(model: Model) -> str:
    """A tensor at the model's end. Running up to it shows which batches the model takes."""
    try:
        return find_scores(model).tensor
    except SurgeryError:
        return str(model.proto.graph.output[0].name)


def find_scores(model: Model) -> Scores:
    """Take the first output that holds floats, directly or in a ZipMap."""
    ports = signature.outputs(model)
    port = next((p for p in ports if "float" in p.dtype or p.dtype == "sequence"), None)
    if port is None:
        raise SurgeryError(
            f"None of the model's outputs ({listed(p.name for p in ports)}) holds scores. "
            "Export it with its logits or probabilities as an output."
        )
    computed = walk.producers(model.proto.graph)
    tensor, node = port.name, computed.get(port.name, onnx.NodeProto())
    while node.op_type in _PASS_THROUGH and node.input[0] in computed:
        tensor, node = node.input[0], computed[node.input[0]]
    if node.op_type == "Concat" and len(node.input) == 2:
        # scikit-learn writes a binary classifier's answer as [1 - p, p].
        other, last = (computed.get(name, onnx.NodeProto()) for name in node.input)
        if other.op_type == "Sub" and other.input[1] == node.input[1] and last.op_type == "Sigmoid":
            node = last
    if node.op_type in ("Softmax", "LogSoftmax"):
        return Scores(port.name, node.input[0], "softmax")
    if node.op_type == "Sigmoid":
        return Scores(port.name, node.input[0], "sigmoid")
    return Scores(port.name, tensor, None)
