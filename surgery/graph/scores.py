"""Find the tensor that holds a model's answer, and gather it into one row for each sample."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx

from surgery.errors import SurgeryError, listed, unknown
from surgery.graph import signature, walk
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.graph.sites import before_a_layer

# Operators that may stand between a softmax or a sigmoid and the output.
_PASS_THROUGH = (
    "Identity",
    "ZipMap",
    "Cast",
    "Reshape",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "QuantizeLinear",
    "DequantizeLinear",
)
_SQUASHES: dict[str, Literal["softmax", "sigmoid"]] = {
    "Softmax": "softmax",
    "LogSoftmax": "softmax",
    "Sigmoid": "sigmoid",
}
_USUAL_NAMES = ("logit", "prob", "score", "sentence_embedding")


@dataclass(frozen=True)
class Scores:
    output: str
    final: str  # the output, before any repackaging
    tensor: str  # that, before any softmax or sigmoid, whose values saturate
    squash: Literal["softmax", "sigmoid"] | None  # what the graph does between the two


def answer_tensor(model: Model) -> str:
    """A tensor at the model's end. Running up to it shows which batches the model takes."""
    try:
        return find_scores(model).tensor
    except SurgeryError:
        return str(model.proto.graph.output[0].name)


def find_scores(model: Model, output: str | None = None) -> Scores:
    """By default take an output of floats that feeds no layer: the first named like scores."""
    ports = signature.outputs(model)
    names = [port.name for port in ports]
    if output is not None and output not in names:
        raise unknown("output", output, names, model.path.name)
    floats = [port.name for port in ports if "float" in port.dtype or port.dtype == "sequence"]
    hidden = set().union(*(before_a_layer(model, name) for name in floats))
    ends = [name for name in floats if name not in hidden]
    usual = [name for name in ends if any(word in name.lower() for word in _USUAL_NAMES)]
    chosen = output if output is not None else next(iter(usual + ends), None)
    if chosen is None or chosen not in floats:
        cure = (
            f"Choose from {listed(floats)}."
            if floats
            else "Export it with its logits or probabilities."
        )
        raise SurgeryError(
            f"There are no scores in {listed([chosen] if chosen else names)}. {cure}"
        )

    computed = walk.producers(model.proto.graph)
    final, node = chosen, computed.get(chosen, onnx.NodeProto())
    while node.op_type in _PASS_THROUGH and node.input[0] in computed:
        # A Squeeze may also drop the axis of a batch of one.
        if node.op_type in ("ZipMap", "Squeeze", "Identity") and final in node.output:
            final = node.input[0]
        node = computed[node.input[0]]
    if node.op_type == "TopK":  # its columns are ranks; the classes are in what it chose from
        final, node = node.input[0], computed.get(node.input[0], onnx.NodeProto())
    if node.op_type == "Concat" and len(node.input) == 2:
        # scikit-learn writes a binary classifier's answer as [1 - p, p].
        other, last = (computed.get(name, onnx.NodeProto()) for name in node.input)
        if other.op_type == "Sub" and other.input[1] == node.input[1] and last.op_type == "Sigmoid":
            node = last
    squash = _SQUASHES.get(node.op_type)
    return Scores(chosen, final, node.input[0] if squash else final, squash)


@dataclass(frozen=True)
class LastToken(Site):
    """A language model's scores for the token after each sample's last real one."""

    def neurons(self, tensor: np.ndarray, count: int, real: np.ndarray | None = None) -> np.ndarray:
        steps = self.by_sample(tensor, count).reshape(count, -1, self.size)
        last = -1
        if real is not None and real.shape[1] == steps.shape[1]:
            last = -1 - real[:, ::-1].argmax(axis=1)
        return np.asarray(steps[np.arange(count), last])


@dataclass(frozen=True)
class Detections(Site):
    """A YOLO-style detector's highest confidence for each class, over all of its boxes."""

    boxes_last: bool = True
    # After a box's 4 numbers: class scores; an object score and those; or a score and a class.
    style: Literal["classes", "object", "decided"] = "classes"

    def neurons(self, tensor: np.ndarray, count: int, real: np.ndarray | None = None) -> np.ndarray:
        boxes = self.by_sample(tensor, count).reshape(count, *tensor.shape[-2:])
        boxes = boxes.swapaxes(1, 2) if self.boxes_last else boxes
        if self.style == "classes":
            scores = boxes[..., 4 : 4 + self.size]
        elif self.style == "object":
            scores = boxes[..., 4:5] * boxes[..., 5 : 5 + self.size]
        else:
            scores = boxes[..., 4:5] * (boxes[..., 5:6] == np.arange(self.size))
        best: np.ndarray = scores.max(axis=1, initial=0)
        return best
