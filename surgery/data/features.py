"""A table's columns as model inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surgery.data.arrays import ArrayInputs
from surgery.data.labels import plain_word
from surgery.data.numbers import read_numbers
from surgery.data.table import Table
from surgery.errors import SurgeryError, listed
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
                "cannot be guessed. Give it as --features A,B,C."
            )
        if self._features and len(self._features) != sum(widths):
            raise SurgeryError(
                f"{len(self._features)} features were named, and the model takes {sum(widths)}."
            )
        names, arrays = iter(self._features or [port.name for port in ports]), {}
        for port, width in zip(ports, widths, strict=True):
            read = _categories if port.dtype == "object" else _numbers
            columns = np.stack([read(model, port, table, next(names)) for _ in range(width)], 1)
            arrays[port.name] = columns[:, 0] if len(port.shape or ()) == 1 else columns
        super().__init__(ports, arrays)
        self._file = bytes(table.path.resolve())

    def fingerprint(self, row: int) -> bytes:
        return b"%d %b" % (row, self._file)  # two people can have the same features

    def recipe(self) -> dict[str, Any]:
        return {"features": self._features} if self._features else {}


def takes_features(ports: Sequence[signature.Port]) -> bool:
    return all(port.shape is None or len(port.shape) in (1, 2) for port in ports)


def _width(port: signature.Port, otherwise: int) -> int:
    if port.shape is not None and len(port.shape) == 1:
        return 1
    return port.shape[1] if port.shape and isinstance(port.shape[1], int) else otherwise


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
    cells, graph = table.column(name, "column"), model.proto.graph
    encoders = [node for node in graph.node if port.name in node.input]
    known = [
        value.decode()
        for node in encoders
        for attribute in node.attribute
        if attribute.name in ("cats_strings", "keys_strings")
        for value in attribute.strings
    ]
    exact, loose = set(known), {plain_word(value): value for value in known}
    spellings = {cell: loose.get(plain_word(cell), cell) for cell in set(cells) - exact}
    spelled = [spellings.get(cell, cell) for cell in cells]
    if known and exact.isdisjoint(spelled):
        raise SurgeryError(
            f"The model knows none of the values of {name!r}, such as {cells[0]!r}. "
            f"It knows {listed(known[:8])}{', and more' * (len(known) > 8)}."
        )
    return np.array(spelled, object)
