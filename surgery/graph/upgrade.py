"""Bring an old model up to the versions that a switch or a gradient needs."""

import onnx
import onnx.inliner
import onnx.version_converter

from surgery.errors import SurgeryError
from surgery.graph.fragment import remove
from surgery.graph.model import Model
from surgery.graph.walk import weight_names

_WHERE_OPSET = 9
_DEFAULTS_IR = 4  # from here on, weights need not be inputs and inputs can have defaults


def upgraded(model: Model, least: int = _WHERE_OPSET) -> Model:
    """The model itself, if it is new enough."""
    imports = model.proto.opset_import
    opset = max((entry.version for entry in imports if entry.domain in ("", "ai.onnx")), default=0)
    if not 0 < opset < least and model.proto.ir_version >= _DEFAULTS_IR:
        return model
    proto = model.copy_proto()
    if 0 < opset < least:
        try:
            # The converter drops local functions.
            inlined = onnx.inliner.inline_local_functions(proto)
            proto = onnx.version_converter.convert_version(inlined, least)
        except (RuntimeError, onnx.version_converter.ConvertError) as error:
            raise SurgeryError(
                f"{model.path} uses opset {opset}, and could not be converted to {least}, "
                f"which this needs. Export it with a later opset. ({error})"
            ) from error
    if proto.ir_version < _DEFAULTS_IR:
        proto.ir_version = _DEFAULTS_IR
        weights = weight_names(proto.graph)
        remove(proto.graph.input, [value.name in weights for value in proto.graph.input])
    return model.edited(proto)
