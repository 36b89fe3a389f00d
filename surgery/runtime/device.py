"""Choose where a model runs, and use less of a GPU that runs out of memory."""

import functools
import re
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar, cast

from surgery.errors import SurgeryError
from surgery.graph.model import Gpu, Model
from surgery.runtime import cuda

Job = TypeVar("Job", bound=Callable[..., object])

_BATCH_BYTES, _LEAST_BATCH_BYTES = 2e9, 1e6  # of activations
_BATCH_SHARE = 1 / 8  # of the free memory, as onnxruntime also needs room to work in


def on_device(model: Model, device: str = "auto") -> Model:
    """The same model, which every job then runs on "cpu", "cuda" or "cuda:N".

    "auto" takes the first GPU if one can be used, and `Model.device` says what it took.
    """
    index = parse_device(device)
    # CUDA has no kernels for scikit-learn's operators, and such models are tiny.
    classical = any(node.domain == "ai.onnx.ml" for node in model.proto.graph.node)
    if index is None or (device == "auto" and classical):
        return replace(model, gpu=None)
    if lack := cuda.lack(index):
        if device == "auto":
            return replace(model, gpu=None)
        raise SurgeryError(f"Cannot run on {device}: {lack} Or give --device cpu.")
    return replace(model, gpu=Gpu(index, min(_BATCH_BYTES, _BATCH_SHARE * cuda.free_bytes(index))))


def parse_device(device: str) -> int | None:
    """The GPU that it asks for."""
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::(\d{1,4}))?", device)):
        raise SurgeryError(f"{device!r} is no device. Give auto, cpu, cuda, or cuda:N.")
    return None if device == "cpu" else int(match[1] or 0)


def fitting_device(job: Job) -> Job:
    """Start a job again with smaller batches if the GPU fills up, as it does with the first."""

    @functools.wraps(job)
    def fitted(model: Model, *others: object, **options: object) -> object:
        while True:
            try:
                return job(model, *others, **options)
            except cuda.FullError:
                if not model.gpu or model.gpu.batch_bytes <= _LEAST_BATCH_BYTES:
                    raise
            model = replace(model, gpu=replace(model.gpu, batch_bytes=model.gpu.batch_bytes / 4))

    return cast(Job, fitted)
