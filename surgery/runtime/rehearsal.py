"""Lay out tensors without samples. Only a real run tells a shape for sure, so make some up."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from surgery.graph import signature
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.graph.scores import answer_tensor
from surgery.graph.signature import Port
from surgery.runtime.session import RunError
from surgery.runtime.survey import survey

_LENGTHS = ((8, 8), (3, 224))  # guesses for free axes: the first one after the batch, and the rest


def rehearse(model: Model, tensors: Sequence[str]) -> dict[str, Site] | None:
    """The tensors that are sites, or None if the model refuses made-up samples."""
    ports = signature.inputs(model)
    wanted = list(dict.fromkeys([answer_tensor(model), *tensors]))
    for lengths in _LENGTHS if all(port.shape for port in ports) else ():
        with suppress(RunError):
            found = survey(model, _MadeUp(ports, lengths), wanted).sites
            return {name: found[name] for name in tensors if name in found}
    return None


@dataclass(frozen=True)
class _MadeUp:
    """Random samples of the declared shapes."""

    ports: list[Port]
    guesses: tuple[int, int]
    nbytes = 0
    lengths = None

    def __len__(self) -> int:
        return 1000

    @property
    def shared(self) -> dict[str, np.ndarray]:
        return {}

    def real_tokens(self, rows: np.ndarray) -> None:
        return None

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {port.name: np.stack([self._one(port, row) for row in rows]) for port in self.ports}

    def _one(self, port: Port, row: int) -> np.ndarray:
        declared = list(port.shape or ())
        free = [axis for axis, length in enumerate(declared) if isinstance(length, str)]
        del declared[1 if free[:1] == [1] and declared[0] != 1 else 0]
        shape = [n if isinstance(n, int) else self.guesses[a > 0] for a, n in enumerate(declared)]
        if port.name.startswith("past"):  # a language model's cache starts empty
            shape = [n if isinstance(n, int) else 0 for n in declared]
        values = np.random.default_rng(row).random(shape)
        if port.dtype == "object":
            return np.full(shape, "", object)
        return (values if "float" in port.dtype else values < 0.9).astype(port.dtype)
