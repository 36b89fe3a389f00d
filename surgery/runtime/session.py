"""The one place that calls onnxruntime."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnxruntime

from surgery.errors import SurgeryError
from surgery.graph.model import Model

Feeds = Mapping[str, np.ndarray]


class RunError(SurgeryError):
    """The model loaded, but refused these inputs."""


class Session:
    """A loaded model. One thread is best wherever there are batches to run side by side."""

    def __init__(self, model: Model, *, optimise: bool = True, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.log_severity_level = 4  # failures arrive as exceptions
        options.enable_mem_pattern = False  # it would keep a second copy of the working memory
        if not optimise:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            # Such a session runs a few samples. Without packed copies, weights stay memory-mapped.
            options.add_session_config_entry("session.disable_prepacking", "1")
        content, folder = model.for_runtime()
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(folder)
        )
        self._name = model.path.name
        try:
            self._session = onnxruntime.InferenceSession(
                content,
                options,
                providers=["CPUExecutionProvider"],
                enable_fallback=False,
            )
        except Exception as error:  # onnxruntime's errors share no base class
            raise SurgeryError(f"Cannot load {self._name}: {_cause(error)}") from error
        accepted = (*self._session.get_inputs(), *self._session.get_overridable_initializers())
        self.inputs = frozenset(value.name for value in accepted)

    def run(self, feeds: Feeds) -> list[Any]:
        """Give every output. Feeds that this part of the model does not take are left out."""
        taken = {name: value for name, value in feeds.items() if name in self.inputs}
        try:
            return list(self._session.run(None, taken))
        except Exception as error:
            raise RunError(f"{self._name} failed on these samples: {_cause(error)}") from error

    def output_types(self) -> list[tuple[str, list[int | str | None]]]:
        """Each output's type and shape as onnxruntime infers them; it knows more operators."""
        return [(value.type, value.shape) for value in self._session.get_outputs()]


def _cause(error: Exception) -> str:
    text = " ".join(str(error).split())
    if missing := re.search(r"(\S*):(\w+)\(-?\d+\) is not a registered", text):
        return f"onnxruntime has no operator {missing[2]!r} in domain {missing[1] or 'ai.onnx'!r}."
    return re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
