"""The names that a model, or the files beside it, give its classes."""

import ast
from contextlib import suppress

from onnx import helper

from surgery.graph.model import Model


def declared_classes(model: Model) -> list[str]:
    """From Ultralytics' metadata, scikit-learn's nodes or Hugging Face's config; else none."""
    for key in ("names", "labels"):
        with suppress(ValueError, SyntaxError, TypeError, LookupError):  # another use of the key
            names = ast.literal_eval(model.metadata[key])
            if isinstance(names, list | dict):
                return [str(names[index]) for index in range(len(names))]
    for node in model.proto.graph.node:
        for attribute in (a for a in node.attribute if a.name.startswith("classlabels_")):
            labels = helper.get_attribute_value(attribute)
            return [label.decode() if isinstance(label, bytes) else str(label) for label in labels]
    by_index = model.config().get("id2label") or {}
    return [str(by_index.get(str(index), index)) for index in range(len(by_index))]
