"""Weights that live in files beside the model."""

import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath

import onnx
from onnx.external_data_helper import set_external_data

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


def data_files(proto: onnx.ModelProto, model_path: Path) -> dict[str, Path]:
    """Find each data file. A model is untrusted, and must not make us copy some other file."""
    folder, files = model_path.parent, {}
    # In a Hugging Face cache the model and its data are both links, into one folder of blobs.
    homes = (folder.resolve(), model_path.resolve().parent)
    for location in sorted({entries.get("location", "") for _, entries in _external(proto)}):
        written = PureWindowsPath(location)  # reads both kinds of slash
        inside = any((folder / location).resolve().is_relative_to(home) for home in homes)
        if written.anchor or ".." in written.parts or not inside:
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


def spill(proto: onnx.ModelProto, target: Path) -> onnx.ModelProto:
    """A copy whose large weights are in `target`."""
    light = onnx.ModelProto()
    light.CopyFrom(proto)
    with target.open("wb") as out:
        for tensor in light.graph.initializer:
            if len(content := tensor.raw_data) >= _ALIGNMENT:
                start = out.seek(-out.tell() % _ALIGNMENT, os.SEEK_CUR)
                set_external_data(tensor, target.name, start, out.write(content))
                tensor.ClearField("raw_data")
    return onnx.ModelProto.FromString(light.SerializeToString())  # clearing frees nothing


def relocate(proto: onnx.ModelProto, locations: Mapping[str, str]) -> None:
    for tensor, _ in _external(proto):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = locations[entry.value]


def gather(proto: onnx.ModelProto, model_path: Path, target: Path) -> None:
    """Stream all of a model's data files into `target`, and point `proto` at it."""
    files, starts = data_files(proto, model_path), {}
    with target.open("wb") as out:
        for location, file in files.items():
            starts[location] = out.seek(-out.tell() % _ALIGNMENT, os.SEEK_CUR)
            with file.open("rb") as source:
                shutil.copyfileobj(source, out)
    for tensor, entries in _external(proto):
        start, offset = starts[entries["location"]], int(entries.get("offset", 0))
        if len(starts) > 1:
            rest = files[entries["location"]].stat().st_size - offset
            entries = {"length": str(rest), **entries, "offset": str(start + offset)}
            entries.pop("checksum", None)  # it was the whole file's
        del tensor.external_data[:]
        for key, value in (entries | {"location": target.name}).items():
            tensor.external_data.add(key=key, value=value)
