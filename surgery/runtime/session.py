"""The one place that calls onnxruntime."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import onnxruntime

from surgery.errors import SurgeryError
from surgery.graph.model import Model
from surgery.runtime import cuda

Feeds = Mapping[str, np.ndarray]

_GPU_TURN = threading.Lock()  # threads prepare batches side by side, and one fills the GPU


class RunError(SurgeryError):
    """The model loaded, but refused these inputs."""


class Session:
    """A loaded model. One thread is best wherever there are batches to run side by side.

    One that is not to `optimise` runs a few samples to learn or check something, always on the CPU.
    """

    def __init__(self, model: Model, *, optimise: bool = True, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.log_severity_level = 4  # failures arrive as exceptions
        options.enable_mem_pattern = False  # it would keep a second copy of the working memory
        if not optimise:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            # Without packed copies, weights stay memory-mapped.
            options.add_session_config_entry("session.disable_prepacking", "1")
        content, folder = model.for_runtime()
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(folder)
        )
        self._name, self._gpu = model.path.name, model.gpu if optimise else None
        options.use_deterministic_compute = bool(self._gpu)
        first = [cuda.provider(self._gpu.index)] if self._gpu else []
        try:
            self._session = onnxruntime.InferenceSession(
                content,
                options,
                providers=[*first, "CPUExecutionProvider"],
                enable_fallback=False,
            )
        except Exception as error:  # onnxruntime's errors share no base class
            if self._gpu:
                cuda.check_room(error)
            raise SurgeryError(f"Cannot load {self._name}: {_cause(error)}") from error
        accepted = (*self._session.get_inputs(), *self._session.get_overridable_initializers())
        self.inputs = frozenset(value.name for value in accepted)

    def run(self, feeds: Feeds) -> list[Any]:
        """Give every output. Feeds that this part of the model does not take are left out."""
        with self._running():
            return list(self._session.run(None, self._taken(feeds)))

    @contextmanager
    def resident(self, feeds: Feeds) -> Iterator[list[Any]]:
        """The outputs where they were made: on a GPU, as CuPy arrays that last for the block."""
        if not self._gpu:
            yield self.run(feeds)
            return
        binding, index = self._session.io_binding(), self._gpu.index
        with self._running(), cuda.using(index):
            for name, value in self._taken(feeds).items():
                binding.bind_cpu_input(name, value)
            for output in self._session.get_outputs():
                binding.bind_output(output.name, cuda.KIND, index)
            self._session.run_with_iobinding(binding)
            binding.synchronize_outputs()
            yield [cuda.viewed(own, index) for own in binding.get_outputs()]

    def _taken(self, feeds: Feeds) -> Feeds:
        return {name: value for name, value in feeds.items() if name in self.inputs}

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with _GPU_TURN if self._gpu else nullcontext():
                yield
        except SurgeryError:
            raise
        except Exception as error:
            if self._gpu:
                cuda.check_room(error)
            raise RunError(f"{self._name} failed on these samples: {_cause(error)}") from error

    def output_types(self) -> list[tuple[str, list[int | str | None]]]:
        """Each output's type and shape as onnxruntime infers them; it knows more operators."""
        return [(value.type, value.shape) for value in self._session.get_outputs()]


def _cause(error: Exception) -> str:
    text = " ".join(str(error).split())
    if missing := re.search(r"(\S*):(\w+)\(-?\d+\) is not a registered", text):
        return f"onnxruntime has no operator {missing[2]!r} in domain {missing[1] or 'ai.onnx'!r}."
    return re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
