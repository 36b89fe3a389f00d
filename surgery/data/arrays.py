"""Samples that are already arrays: in memory, or in an .npz or .npy file."""

import hashlib
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from surgery.data.labels import parse_labels
from surgery.data.looks import Look, look_of_arrays
from surgery.data.pairs import read_originals
from surgery.data.samples import Inputs, Samples
from surgery.data.table import Table
from surgery.data.text import token_role
from surgery.errors import SurgeryError, listed, unknown
from surgery.files import explained
from surgery.graph import signature
from surgery.graph.model import Model

MAX_BYTES = 16e9  # of the arrays read from one .npz, all of which are held in memory
_MAX_CELL_BYTES = 1024
_MAX_FEATURES = 1000  # more are pixels or the like, which nobody reads one by one


class ArrayInputs(Inputs):
    def __init__(self, ports: list[signature.Port], arrays: Mapping[str, ArrayLike]) -> None:
        self._dtypes = {port.name: port.dtype for port in ports}
        self._arrays = {port.name: _checked(port, np.asarray(arrays[port.name])) for port in ports}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        with np.errstate(over="ignore"):  # the scores will show it
            return {n: a[rows].astype(self._dtypes[n], copy=False) for n, a in self._arrays.items()}

    def look(self, row: int) -> Look:
        return look_of_arrays({name: array[row, ...] for name, array in self._arrays.items()})

    def features(self, row: int, values: Mapping[str, np.ndarray]) -> list[tuple[str, float]]:
        if sum(own.size for own in values.values()) > _MAX_FEATURES:
            return []
        return [
            (f"{name}{list(place) if own.size > 1 else ''}", float(own[place]))
            for name, own in values.items()
            for place in np.ndindex(own.shape)
        ]

    def real_tokens(self, rows: np.ndarray) -> np.ndarray | None:
        for name, array in self._arrays.items():
            along = array.ndim == 2 and array.shape[1] > 1
            if token_role(name) == "mask" and along and len(self._arrays) > 1:
                return np.asarray(array[rows] > 0)
        return None

    def fingerprint(self, row: int) -> bytes:
        digest = hashlib.sha256()
        for array in self._arrays.values():
            sample = array[row : row + 1]
            digest.update(repr(sample.tolist()).encode() if array.dtype == object else sample.data)
        return digest.digest()


def from_arrays(
    model: Model,
    inputs: Mapping[str, ArrayLike],
    concepts: Mapping[str, ArrayLike] | None = None,
    *,
    columns: Mapping[str, ArrayLike] | None = None,
    label: str | None = None,
    pair: str | None = None,
) -> Samples:
    """Take an array for each model input, samples on axis 0, and booleans for each concept.

    `columns` are further values, one for each sample, as a table would have. Of these, `label` has
    the true classes, and `pair` the row number of each sample's original.
    """
    ports = signature.inputs(model)
    for port in ports:
        if port.name not in inputs:
            raise unknown("array for the model's input", port.name, inputs, "the samples")
    shared = _shared(model, ports, inputs)
    ports = [port for port in ports if port.name not in shared]
    labels = {name: np.asarray(values) for name, values in (concepts or {}).items()}
    for name, values in labels.items():
        if values.shape not in ((values.size,), (values.size, 1)):
            raise SurgeryError(
                f"The concept {name!r} has the shape {signature.shape_text(values.shape)}. "
                "It needs one yes or no for each sample."
            )
    source = ArrayInputs(ports, inputs)
    lengths = {port.name: np.shape(inputs[port.name])[0] for port in ports}
    lengths |= {name: len(values) for name, values in labels.items()}
    if len(set(lengths.values())) != 1 or not all(lengths.values()):
        counts = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
        raise SurgeryError(f"The arrays need the same number of samples, at least one: {counts}.")
    names = [f"sample {row}" for row in range(max(lengths.values()))]
    parsed = {name: parse_labels(name, v.ravel().tolist(), names) for name, v in labels.items()}
    table = _as_table({"row": range(len(names)), **labels, **(columns or {})}, names)
    classes = table.column(label, "column") if label else ()
    originals = read_originals(table, pair) if pair else None
    return Samples(source, names, parsed, (), classes, shared, table, originals)


def _as_table(columns: Mapping[str, ArrayLike], names: list[str]) -> Table:
    cells = {name: np.ravel(values).astype(str).tolist() for name, values in columns.items()}
    for name in (name for name, own in cells.items() if len(own) != len(names)):
        raise SurgeryError(f"The array {name!r} needs one value for each sample.")
    return Table(Path("the samples"), list(cells), list(cells.values()), names)


def _shared(
    model: Model, ports: list[signature.Port], inputs: Mapping[str, ArrayLike]
) -> dict[str, np.ndarray]:
    """The arrays that are a whole input as they stand, and so are the same for every sample."""
    whole = [port for port in ports if np.shape(inputs[port.name]) == port.shape]
    whole = whole if len(whole) < len(ports) else []  # else they are one batch of fixed size
    for port in (port for port in signature.defaulted(model) if port.name in inputs):
        if np.shape(inputs[port.name]) != port.shape:
            raise SurgeryError(
                f"The input {port.name!r} has a default, and takes one value for all samples, "
                f"of the shape {signature.shape_text(port.shape)}. For a switch use --set."
            )
        whole.append(port)
    return {port.name: np.asarray(inputs[port.name], port.dtype) for port in whole}


def read_arrays(
    model: Model, path: Path, concepts: Sequence[str], label: str | None, pair: str | None
) -> Samples:
    wanted = [port.name for port in signature.inputs(model)]
    kinds = dict.fromkeys(wanted, "array for the model's input") | dict.fromkeys(
        concepts, "concept"
    )
    kinds |= {label: "array of labels"} if label else {}
    kinds |= {pair: "array of originals"} if pair else {}
    optional = [port.name for port in signature.defaulted(model)]
    try:
        with explained("read", path):
            arrays = (
                _npy(path, kinds) if path.suffix.lower() == ".npy" else _npz(path, kinds, optional)
            )
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise SurgeryError(
            f"Cannot read {path}: {str(error).rstrip('.')}. Save plain arrays with NumPy; "
            "Python objects are never unpickled."
        ) from error
    columns = {name: array for name, array in arrays.items() if name not in (*wanted, *optional)}
    labels = {name: arrays[name] for name in concepts}
    samples = from_arrays(model, arrays, labels, columns=columns, label=label, pair=pair)
    return replace(samples, files=(path,))


def _npy(path: Path, kinds: Mapping[str, str]) -> dict[str, np.ndarray]:
    if len(kinds) > 1:
        raise SurgeryError(f"{path} holds one array, and {listed(kinds)} are needed. Use an .npz.")
    return dict.fromkeys(kinds, np.lib.format.open_memmap(path, "r"))


def _npz(path: Path, kinds: Mapping[str, str], optional: Sequence[str]) -> dict[str, np.ndarray]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as npz:
        assert npz.zip
        sizes = {item.filename.removesuffix(".npy"): item.file_size for item in npz.zip.infolist()}
        for name in (name for name in kinds if name not in sizes):
            raise unknown(kinds[name], name, sizes, path.name)
        names = [*kinds, *(name for name in optional if name in sizes)]
        if (size := sum(sizes[name] for name in names)) > MAX_BYTES:
            raise SurgeryError(
                f"The arrays in {path} unpack to {size / 1e9:.0f} GB, and the limit is "
                f"{MAX_BYTES / 1e9:.0f} GB. Give fewer samples."
            )
        arrays = {name: np.asarray(npz[name]) for name in names}
        members = set(npz.zip.namelist())
        rows = max(np.shape(arrays[name])[:1] for name in kinds)
        for name in (name for name in sizes if name not in arrays and f"{name}.npy" in members):
            with npz.zip.open(f"{name}.npy") as member:
                if _is_column(member, rows):
                    arrays[name] = npz[name]
        return arrays


def _is_column(member: IO[bytes], rows: tuple[int, ...]) -> bool:
    """Whether an array has one plain value for each sample. Only its header is read."""
    if np.lib.format.read_magic(member) != (1, 0):
        return False
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    return shape == rows and dtype.kind in "biufU" and dtype.itemsize <= _MAX_CELL_BYTES


def _checked(port: signature.Port, array: np.ndarray) -> np.ndarray:
    if array.ndim == 1 and port.shape is not None and port.shape[1:] == (1,):
        array = array[:, np.newaxis]  # a column
    if not array.ndim or not port.sample_axes(array.shape[1:]):
        raise SurgeryError(
            f"The array {port.name!r} has the shape {signature.shape_text(array.shape)}, and the "
            f"model takes {signature.shape_text(port.shape)}. Put the samples on axis 0, and the "
            "other axes in the model's order. An unbatched input takes one value for all."
        )
    wanted = np.dtype(port.dtype)
    if array.dtype == np.uint8 and wanted.kind == "f" and array.ndim > 2:
        raise SurgeryError(
            f"The array {port.name!r} holds bytes, like raw pixels, and the model takes "
            f"{port.dtype}. Preprocess it as the model expects, and save it as floats."
        )
    fits = (array.dtype.kind in "OU") == (wanted.kind == "O") and array.dtype.kind in "biufOU"
    if fits and wanted.kind in "biu" and not np.can_cast(array.dtype, wanted):
        with np.errstate(invalid="ignore"):
            fits = np.array_equal(array.astype(wanted), array)
    if not fits:
        raise SurgeryError(
            f"The array {port.name!r} holds {array.dtype} values that the model's "
            f"{'text' if wanted.kind == 'O' else port.dtype} input cannot take unchanged."
        )
    return np.ascontiguousarray(array)
