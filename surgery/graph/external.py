"""Weights that live in files beside the model."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import onnx

from surgery.errors import SurgeryError
from surgery.graph.walk import all_nodes, subgraphs

_ALIGNMENT = 1 << 16  # keeps every tensor as fit for memory mapping as it was


def tensors(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every stored tensor, wherever it sits."""
    bodies = (proto.graph.node, *(function.node for function in proto.functions))
    nodes = [node for body in bodies for node in all_nodes(body)]
    for graph in (proto.graph, *(graph for node in nodes for graph in subgraphs(node))):
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)
    for node in nodes:
        for attribute in node.attribute:
            yield from (attribute.t,) if attribute.HasField("t") else attribute.tensors


def _external(proto: onnx.ModelProto) -> Iterator[tuple[onnx.TensorProto, dict[str, str]]]:
    for tensor in tensors(proto):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            yield tensor, {entry.key: entry.value for entry in tensor.external_data}


def data_files(proto: onnx.ModelProto, folder: Path) -> dict[str, Path]:
    """Find each data file. A model is untrusted, and must not make us copy some other file."""
    files = {}
    for location in sorted({entries.get("location", "") for _, entries in _external(proto)}):
        written = PureWindowsPath(location)  # reads both kinds of slash
        if written.anchor or ".." in written.parts:
            raise SurgeryError(
                f"The external data path {location!r} leaves the model's folder. "
                "Save the model again with its data beside it."
            )
        files[location] = folder / location
        if not files[location].is_file():
            raise SurgeryError(
                f"The external data file {location!r} is not beside the model. "
                f"Copy it into {folder.absolute()}."
            )
    return files


def gather(proto: onnx.ModelProto, folder: Path, target: Path) -> None:
    """Stream all the data files in `folder` into `target`, and point `proto` at it."""
    starts = {}
    with target.open("wb") as out:
        for location, file in data_files(proto, folder).items():
            starts[location] = out.seek(-out.tell() % _ALIGNMENT, os.SEEK_CUR)
            with file.open("rb") as source:
                shutil.copyfileobj(source, out)
    for tensor, entries in _external(proto):
        start, offset = starts[entries["location"]], int(entries.get("offset", 0))
        if len(starts) > 1:
            rest = (folder / entries["location"]).stat().st_size - offset
            entries = {"length": str(rest), **entries, "offset": str(start + offset)}
            entries.pop("checksum", None)  # it was the whole file's
        del tensor.external_data[:]
        for key, value in (entries | {"location": target.name}).items():
            tensor.external_data.add(key=key, value=value)
