"""A table's columns as model inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surgery.data.arrays import ArrayInputs
from surgery.data.labels import plain_word
from surgery.data.looks import Look, as_text
from surgery.data.numbers import read_numbers
from surgery.data.samples import Inputs
from surgery.data.table import Table
from surgery.errors import SurgeryError, listed, unknown
from surgery.graph import signature, walk
from surgery.graph.model import Model
from surgery.graph.record import read_record

_TAKE_MISSING = ("Imputer", "IsNaN", "TreeEnsemble")  # operators that give NaN a meaning


class FeatureInputs(ArrayInputs):
    def __init__(self, model: Model, table: Table, features: Sequence[str]) -> None:
        """`features` fills the model's inputs in order. Without it, each takes its own name."""
        ports = signature.inputs(model)
        self._features = list(features or read_record(model).preprocessing.get("features", ()))
        widths = [_width(port, len(self._features) if len(ports) == 1 else 1) for port in ports]
        if not self._features and (
            wide := [p for p, w in zip(ports, widths, strict=True) if w != 1]
        ):
            raise SurgeryError(
                f"The model's input {wide[0].name!r} is {wide[0]}, and the order of its columns "
                "cannot be guessed. Give it as --features A,B,C. The table has "
                f"{','.join(table.header[:60])}."
            )
        if self._features and len(self._features) != sum(widths):
            raise SurgeryError(
                f"{len(self._features)} features were named, and the model takes {sum(widths)}."
            )
        names, arrays = iter(self._features or [port.name for port in ports]), {}
        self._places: dict[str, tuple[signature.Port, int]] = {}
        for port, width in zip(ports, widths, strict=True):
            own = [next(names) for _ in range(width)]
            self._places |= {name: (port, place) for place, name in enumerate(own)}
            columns = np.stack([_read(model, port, table, name) for name in own], 1)
            arrays[port.name] = columns[:, 0] if len(port.shape or ()) == 1 else columns
        super().__init__(ports, arrays)
        self._model, self._table, self._file = model, table, bytes(table.path.resolve())

    @property
    def names(self) -> list[str]:
        """The columns that go into the model."""
        return list(self._places)

    def find(self, name: str) -> str:
        matches = [own for own in self._places if own.casefold() == name.casefold()]
        if not matches and self._table.has(name):
            raise SurgeryError(
                f"The model does not take {name!r}, so editing it changes no sample. To find what "
                f"stands in for it, define a concept from it, as in --concept 'High={name}>=60'."
            )
        if not matches:
            raise unknown("column", name, self._places, "the model's inputs")
        return name if name in matches else matches[0]

    def column(self, name: str) -> np.ndarray:
        port, place = self._places[name]
        return self._arrays[port.name].reshape(len(self._table.places), -1)[:, place]

    def look(self, row: int) -> Look:
        return Look(cells={name: as_text(self.column(name)[row]) for name in self._places})

    def features(self, row: int, values: Mapping[str, np.ndarray]) -> list[tuple[str, float]]:
        places = ((name, port.name, place) for name, (port, place) in self._places.items())
        return [(name, float(values[port].flat[at])) for name, port, at in places if port in values]

    def parse(self, name: str, cells: Sequence[str]) -> np.ndarray:
        """Values for a column, read as its own cells are. Each must mean something to the model."""
        port, seen = self._places[name][0], self.column(name)
        tables = (Table(self._table.path, [name], [[cell]], ["the edit"]) for cell in cells)
        values = np.concatenate([_read(self._model, port, table, name) for table in tables])
        for cell, value in zip(cells, values, strict=True):
            if port.dtype == "object" and not _known(self._model, port) and value not in seen:
                raise unknown("value", cell, sorted(set(seen)), f"the column {name!r}")
            if np.dtype(port.dtype).kind in "biu" and value != np.round(value):
                raise SurgeryError(f"The model takes whole numbers for {name!r}, and not {cell}.")
        return values

    def edited(self, rows: np.ndarray, name: str, values: np.ndarray) -> Inputs:
        """These rows, each with its own of the values in one column."""
        return _Edited(self, rows, *self._places[name], values)

    def fingerprint(self, row: int) -> bytes:
        return b"%d %b" % (row, self._file)  # two people can have the same features

    def recipe(self) -> dict[str, Any]:
        return {"features": self._features} if self._features else {}


@dataclass(frozen=True, eq=False)
class _Edited(Inputs):
    base: FeatureInputs
    rows: np.ndarray
    port: signature.Port
    place: int
    values: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.base.nbytes + self.rows.nbytes + self.values.nbytes

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        feeds = self.base.take(self.rows[rows])  # copies
        with np.errstate(over="ignore"):  # the scores will show it
            feeds[self.port.name].reshape(len(rows), -1)[:, self.place] = self.values[rows]
        return feeds

    def fingerprint(self, row: int) -> bytes:
        return b"edit %d" % row

    def recipe(self) -> dict[str, Any]:
        return self.base.recipe()


def takes_features(ports: Sequence[signature.Port]) -> bool:
    return all(port.shape is None or len(port.shape) in (1, 2) for port in ports)


def _width(port: signature.Port, otherwise: int) -> int:
    if port.shape is not None and len(port.shape) == 1:
        return 1
    return port.shape[1] if port.shape and isinstance(port.shape[1], int) else otherwise


def _read(model: Model, port: signature.Port, table: Table, name: str) -> np.ndarray:
    return (_categories if port.dtype == "object" else _numbers)(model, port, table, name)


def _numbers(model: Model, port: signature.Port, table: Table, name: str) -> np.ndarray:
    values = read_numbers(table, name)
    graph = model.proto.graph
    if missing := np.flatnonzero(np.isnan(values)).tolist():
        reached = walk.downstream(graph, [port.name])
        nodes = (node for node in graph.node if not reached.isdisjoint(node.input))
        if not any(node.op_type.startswith(_TAKE_MISSING) for node in nodes):
            raise SurgeryError(
                f"{name!r} has no value in {table.places[missing[0]]} ({len(missing)} row(s) in "
                "all), and the model cannot take missing values. Fill them in, or remove the rows."
            )
    return values


def _categories(model: Model, port: signature.Port, table: Table, name: str) -> np.ndarray:
    """Spell values as the model does. An encoder would silently take "MALE" for no category."""
    cells, known = table.column(name, "column"), _known(model, port)
    exact, loose = set(known), {plain_word(value): value for value in known}
    spellings = {c: c if c in exact else loose.get(plain_word(c), c) for c in table.evidence(name)}
    if known and exact.isdisjoint(spellings.values()):
        raise SurgeryError(
            f"The model knows none of the values of {name!r}, such as {cells[0]!r}. "
            f"It knows {listed(known[:8])}{', and more' * (len(known) > 8)}."
        )
    return np.fromiter(map(spellings.__getitem__, cells), object, len(cells))


def _known(model: Model, port: signature.Port) -> list[str]:
    """The categories of the encoders that read this input."""
    return [
        value.decode()
        for node in model.proto.graph.node
        if port.name in node.input
        for attribute in node.attribute
        if attribute.name in ("cats_strings", "keys_strings")
        for value in attribute.strings
    ]
