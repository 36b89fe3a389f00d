"""Load and save a model without changing anything in it."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from surgery.errors import SurgeryError, listed
from surgery.files import PathLike, Scratch, check_output, explained, read_json, staged
from surgery.graph import external
from surgery.graph.walk import put_in_order

_HEAVY = 32e6  # bytes
_EXPORTED = ("config.json", "preprocessor_config.json", "tokenizer.json", "tokenizer_config.json")


@dataclass(frozen=True)
class Gpu:
    index: int
    batch_bytes: float  # of activations


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An ONNX model. Nothing in the library changes one; edits make another."""

    proto: onnx.ModelProto  # external weights stay on disk
    path: Path
    sha256: str  # of the file at `path`
    size: int  # of that file
    spilled: Scratch | None = None  # holds the weights of a `lightened` model
    gpu: Gpu | None = None  # that it runs on, as do its edits

    def __repr__(self) -> str:
        return f"Model({str(self.path)!r})"

    @property
    def device(self) -> str:
        return f"cuda:{self.gpu.index}" if self.gpu else "cpu"

    @property
    def metadata(self) -> dict[str, str]:
        return {entry.key: entry.value for entry in self.proto.metadata_props}

    @property
    def files(self) -> list[Path]:
        outside = {} if self.spilled else external.data_files(self.proto, self.path)
        return [self.path, *outside.values()]

    @property
    def nbytes(self) -> tuple[int, int]:
        """Of the model's own file, and of its external data."""
        return self.size, sum(file.stat().st_size for file in self.files[1:])

    def beside(self, name: str) -> Path | None:
        """A file that was exported with the model. Hub repositories keep the model in onnx/."""
        folder = self.path.absolute().parent
        folders = (folder, folder.parent) if folder.name == "onnx" else (folder,)
        return next((own / name for own in folders if (own / name).is_file()), None)

    @property
    def companions(self) -> list[Path]:
        """All of those."""
        return list(filter(None, map(self.beside, _EXPORTED)))

    def config(self, name: str = "config.json") -> dict[str, Any]:
        """Such a file's settings; none if it is not there."""
        path = self.beside(name)
        settings = read_json(path) if path else {}
        return settings if isinstance(settings, dict) else {}

    def edited(self, proto: onnx.ModelProto) -> "Model":
        return replace(self, proto=proto)

    def lightened(self) -> "Model":
        """For running only. A large model's weights go to a temporary file, to be mapped.

        Every cut and every session would otherwise copy them, several times over.
        """
        inline, outside = self.nbytes
        if outside or inline < _HEAVY or self.spilled:
            return self
        folder = Scratch()
        with explained("write in", folder.path):
            proto = external.spill(self.proto, folder.path / "weights")
        return replace(self, proto=proto, spilled=folder)

    def for_runtime(self) -> tuple[bytes, Path]:
        """The model's bytes, and the folder that really holds its data, as links are refused."""
        if self.spilled:
            return self.proto.SerializeToString(), self.spilled.path
        files = external.data_files(self.proto, self.path)
        if not any(file.is_symlink() for file in files.values()):
            return self.proto.SerializeToString(), self.path.absolute().parent
        folder = Path(os.path.commonpath([file.resolve().parent for file in files.values()]))
        proto = self.copy_proto()
        real = {name: str(file.resolve().relative_to(folder)) for name, file in files.items()}
        external.relocate(proto, real)
        return proto.SerializeToString(), folder

    def copy_proto(self) -> onnx.ModelProto:
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        return proto


def load(path: PathLike) -> Model:
    """Read an ONNX file, or the one in an exported folder, or say why it is not one."""
    path = _model_in(Path(path)) if Path(path).is_dir() else Path(path)
    with explained("read the model", path):
        if path.stat().st_size >= 2**31:
            raise SurgeryError(
                f"{path} is over 2 GB, which no ONNX file can be. If it holds a model's weights, "
                "give the .onnx file beside it."
            )
        content = path.read_bytes()
    try:
        proto = onnx.ModelProto.FromString(content)
    except DecodeError:
        proto = onnx.ModelProto()
    # An empty file, or one cut between two fields, decodes without complaint.
    if not (proto.graph.output and proto.opset_import):
        raise SurgeryError(f"{path} {_not_a_model(content)}")
    external.data_files(proto, path)
    put_in_order(proto.graph)
    return Model(proto, path, hashlib.sha256(content).hexdigest(), len(content))


def _model_in(folder: Path) -> Path:
    files = sorted([*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")])
    chosen = [file for file in files if file.name == "model.onnx"] or files
    if not chosen:
        raise SurgeryError(f"There is no .onnx file in {folder}. Export the model to ONNX first.")
    if len(chosen) > 1:
        raise SurgeryError(f"{folder} has several models. Name one: {listed(map(str, chosen))}.")
    return chosen[0]


def _not_a_model(content: bytes) -> str:
    if not content:
        return "is empty (0 bytes). Download or export the model again."
    if content.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the model. Run `git lfs pull`."
    if content[4:8] == b"ORTM":
        return "is in ORT format, which cannot be edited. Give the original ONNX file."
    if content.startswith(b"PK"):
        return "is a zip archive, probably a PyTorch checkpoint. Export it to ONNX."
    return "is cut short or corrupt, or is not an ONNX model. Download or export it again."


def check_destination(model: Model, path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a place where saving an edit of `model` would fail, or overwrite an input."""
    files = model.files
    check_output(path, (*files, *model.companions, *inputs))
    if len(files) > 1:
        data = data_path(path)
        check_output(data, files)
        if data.exists() and not owns_data(path):
            raise SurgeryError(
                f"Writing {path} would overwrite {data}, which may hold another model's weights. "
                "Choose another name."
            )


@contextmanager
def saving(model: Model, path: Path) -> Iterator[Model]:
    """Write a draft and yield it, reloaded. It takes its name only if the block succeeds."""
    with staged(path) as draft:
        proto = model.proto
        if len(model.files) > 1:
            proto = model.copy_proto()
            external.gather(proto, model.path, data_path(draft))
        draft.write_bytes(proto.SerializeToString(deterministic=True))
        yield replace(load(draft), gpu=model.gpu)


def data_path(path: Path) -> Path:
    """Where a written model's external data goes."""
    return path.with_name(f"{path.name}.data")


def owns_data(path: Path) -> bool:
    """Whether there is a model at `path` whose external data is at `data_path(path)`."""
    data = data_path(path)
    return data.exists() and path.exists() and data.name.encode() in path.read_bytes()
