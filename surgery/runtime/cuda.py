"""All that is particular to CUDA. CuPy is imported only once a GPU is asked for."""

import contextlib
import functools
import importlib
import importlib.util
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime

from surgery.errors import SurgeryError

PROVIDER, KIND = "CUDAExecutionProvider", "cuda"  # as onnxruntime names them
_EXTRA = "Install onnx-surgery with its gpu extra: `pip install '.[gpu]'` in a clone."
_FULL = re.compile("Failed to allocate memory|out of memory|ALLOC(ATION)?_FAILED")
_TRIAL = '<ir_version: 8, opset_import: ["" : 17]> g (float[1] x) => (float[1] y) { y = Relu(x) }'


class FullError(SurgeryError):
    def __init__(self, *_: object) -> None:
        super().__init__("The GPU is out of memory. Free some, or give --device cpu.")


def check_room(error: Exception) -> None:
    """Raise FullError if that is what onnxruntime's error says."""
    if _FULL.search(str(error)):
        raise FullError from error


def provider(index: int) -> tuple[str, dict[str, str]]:
    return PROVIDER, {
        "device_id": str(index),
        "use_tf32": "0",  # it keeps 10 bits of a float's 23, and results should match the CPU's
        "cudnn_conv_algo_search": "HEURISTIC",  # a search by timing is slow, and does not repeat
        "arena_extend_strategy": "kSameAsRequested",  # sessions and CuPy share the memory
    }


def arrays() -> Any:
    return importlib.import_module("cupy")


@functools.cache
def lack(index: int) -> str | None:
    """What stands in the way of using this GPU, and the cure."""
    if PROVIDER not in onnxruntime.get_available_providers():
        return "this onnxruntime has no CUDA. Uninstall it, and install onnxruntime-gpu."
    if not importlib.util.find_spec("cupy"):
        return f"CuPy and the CUDA libraries are not installed. {_EXTRA}"
    try:
        count = arrays().cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0]
        return f"CUDA found no GPU ({cause}). Check `nvidia-smi`: the driver must support CUDA 13."
    if index >= count:
        return f"there are {count} GPU(s), numbered from 0. Check CUDA_VISIBLE_DEVICES."
    # onnxruntime prints a complaint about a missing library, and then carries on with the CPU.
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(Exception):
        onnxruntime.preload_dlls()
        trial = onnx.parser.parse_model(_TRIAL).SerializeToString()
        if (
            PROVIDER
            in onnxruntime.InferenceSession(trial, providers=[provider(index)]).get_providers()
        ):
            return None
    return f"onnxruntime could not load CUDA or cuDNN. {_EXTRA}"


def free_bytes(index: int) -> int:
    with using(index) as cupy:
        cupy.get_default_memory_pool().free_all_blocks()
        return int(cupy.cuda.runtime.memGetInfo()[0])


@contextlib.contextmanager
def using(index: int) -> Iterator[Any]:
    """CuPy on this GPU, which each thread has to choose. Its work is done when the block ends."""
    cupy = arrays()
    try:
        with cupy.cuda.Device(index) as device:
            yield cupy
            device.synchronize()
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise FullError from error


def viewed(value: Any, index: int) -> Any:
    """An onnxruntime tensor on the GPU as a CuPy array, without a copy."""
    cupy, shape = arrays(), value.shape()
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(value.element_type()))
    size = int(np.prod(shape)) * dtype.itemsize
    memory = cupy.cuda.UnownedMemory(value.data_ptr(), size, value, index)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))
