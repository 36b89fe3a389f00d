"""Send a job to the workers. Models and samples go as their files' names, and are read there."""

import io
import pickle
from collections.abc import Iterable, MutableMapping
from importlib import metadata
from pathlib import Path
from typing import Any

from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.files import sha256
from surgery.graph.model import Model, load
from surgery.runtime.device import on_device

Key = tuple[str, Any, tuple[tuple[str, str], ...]]  # a kind, where it is, and its files' digests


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
    def persistent_id(self, item: object) -> Key | None:
        if isinstance(item, Model):
            own = str(item.path.absolute())
            return (
                "model",
                own,
                ((own, item.sha256), *_digests([*item.files[1:], *item.companions])),
            )
        if isinstance(item, Samples) and item.reading:  # arrays from memory travel as they are
            return (
                "samples",
                (packed(item.reading.again), len(item)),
                _digests(item.reading.files()),
            )
        if isinstance(item, Path) and item.suffix.lower() == ".json":  # a tokenizer, or a config
            return "file", str(item), _digests([item])
        return None


def _digests(paths: Iterable[Path]) -> tuple[tuple[str, str], ...]:
    return tuple((str(path.absolute()), sha256(path)) for path in paths)


class _Unpacker(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, device: str, held: MutableMapping[Any, Any]) -> None:
        super().__init__(file)
        self._device, self._held = device, held

    def persistent_load(self, key: Key) -> object:
        if key not in self._held:
            kind, source, digests = key
            for path in (path for path, digest in digests if sha256(Path(path)) != digest):
                raise SurgeryError(f"{path} is not the file that the job started with.")
            self._held[key] = self._read(kind, source)
        return self._held[key]

    def _read(self, kind: str, source: Any) -> object:
        if kind != "samples":
            return on_device(load(source), self._device) if kind == "model" else Path(source)
        samples, count = unpacked(source[0], self._device, self._held)(), source[1]
        if len(samples) != count:
            raise SurgeryError(f"It finds {len(samples):,} samples, and the job has {count:,}.")
        return samples
