"""Open up local functions that hide whole layers, and fold them away again."""

import base64

import onnx
import onnx.inliner

from surgery.graph.model import Model
from surgery.graph.sites import multiplies


def opened(model: Model) -> Model:
    """Inline the calls if any holds several layers; else give the model itself.

    The definitions stay in the file.
    """
    functions = {(f.domain, f.name, f.overload): f for f in model.proto.functions}

    def layers(node: onnx.NodeProto) -> int:
        function = functions.get((node.domain, node.op_type, node.overload))
        return sum(map(layers, function.node)) if function else multiplies(node)

    if all(layers(node) < 2 for node in model.proto.graph.node):
        return model
    proto = onnx.inliner.inline_local_functions(model.proto)
    del proto.functions[:]
    proto.functions.extend(model.proto.functions)
    return model.edited(proto)


def outline(proto: onnx.ModelProto) -> str:
    """All that inlining changes, as text."""
    graph = onnx.GraphProto(node=proto.graph.node, value_info=proto.graph.value_info)
    parts = onnx.ModelProto(graph=graph, opset_import=proto.opset_import)
    return base64.b64encode(parts.SerializeToString(deterministic=True)).decode()


def restore(proto: onnx.ModelProto, saved: str) -> None:
    """Put an `outline` back."""
    del proto.graph.node[:], proto.graph.value_info[:], proto.opset_import[:]
    proto.MergeFromString(base64.b64decode(saved))
