"""Send a job to the workers. Models and samples go as their files' names, and are read there."""

import io
import pickle
from collections.abc import MutableMapping
from importlib import metadata
from pathlib import Path
from typing import Any

from surgery.data.images import is_image_name
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.files import sha256
from surgery.graph.model import Model, load
from surgery.runtime.device import on_device


def packed(job: object) -> bytes:
    file = io.BytesIO()
    pickle.dump(metadata.version("onnx-surgery"), file)
    _Packer(file).dump(job)
    return file.getvalue()


def unpacked(content: bytes, device: str, held: MutableMapping[Any, Any]) -> Any:
    """`held` has what was read for earlier jobs."""
    file, own = io.BytesIO(content), metadata.version("onnx-surgery")
    if (theirs := pickle.load(file)) != own:
        raise SurgeryError(f"It has onnx-surgery {own}, and the job is from {theirs}.")
    return _Unpacker(file, device, held).load()


class _Packer(pickle.Pickler):
    def persistent_id(self, item: object) -> tuple[Any, ...] | None:
        if isinstance(item, Model):
            return "model", item.path.absolute(), item.sha256, item.nbytes
        if isinstance(item, Samples) and item.reading:  # arrays from memory travel as they are
            files = (path.absolute() for path in item.files if not is_image_name(path.name))
            return "samples", packed(item.reading), tuple((p, sha256(p)) for p in files), len(item)
        return None


class _Unpacker(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, device: str, held: MutableMapping[Any, Any]) -> None:
        super().__init__(file)
        self._device, self._held = device, held

    def persistent_load(self, key: tuple[Any, ...]) -> Model | Samples:
        if key not in self._held:
            self._held[key] = (self._model if key[0] == "model" else self._samples)(*key[1:])
        found: Model | Samples = self._held[key]
        return found

    def _model(self, path: Path, digest: str, sizes: tuple[int, int]) -> Model:
        model = load(path)
        if (model.sha256, model.nbytes) != (digest, sizes):
            raise _differs(path)
        return on_device(model, self._device)

    def _samples(
        self, reading: bytes, digests: tuple[tuple[Path, str], ...], count: int
    ) -> Samples:
        for path in (path for path, digest in digests if sha256(path) != digest):
            raise _differs(path)
        samples: Samples = unpacked(reading, self._device, self._held)()
        if len(samples) != count:
            raise SurgeryError(f"It finds {len(samples):,} samples, and the job has {count:,}.")
        return samples


def _differs(path: Path) -> SurgeryError:
    return SurgeryError(f"{path} is not the file that the job started with.")
