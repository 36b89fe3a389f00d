"""Samples: model inputs, and which concepts each one has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surgery.data.preprocessing import Preprocessing
from surgery.errors import SurgeryError

PRESENT, UNKNOWN, ABSENT = 1, 0, -1


class Inputs(ABC):
    """Where the samples' values come from."""

    preprocessing: Preprocessing | None = None

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The most memory that they hold."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """An array for each model input, with the samples on axis 0."""

    @abstractmethod
    def fingerprint(self, row: int) -> bytes:
        """Equal for two rows only if they are the same sample."""


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    inputs: Inputs
    names: Sequence[str]  # how messages and results refer to each sample
    concepts: Mapping[str, np.ndarray]  # (samples,) of PRESENT, ABSENT and UNKNOWN
    files: tuple[Path, ...] = ()  # what was read, and so must never be overwritten

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Samples({len(self)} samples, concepts {list(self.concepts)})"

    @property
    def nbytes(self) -> int:
        return self.inputs.nbytes

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return self.inputs.take(rows)

    def sides(self, minimum: int) -> dict[str, np.ndarray]:
        """Each concept's labels, once it is clear that they can define it.

        A repeated sample counts once. Its copies would otherwise be held out against each other.
        """
        if not self.concepts:
            raise SurgeryError("No concept was named. Give at least one with --concept.")
        first: dict[bytes, int] = {}
        known = np.flatnonzero(np.any(list(self.concepts.values()), axis=0))
        twins = np.arange(len(self))
        twins[known] = [
            first.setdefault(self.inputs.fingerprint(row), row) for row in known.tolist()
        ]
        return {name: self._checked(name, twins, minimum) for name in self.concepts}

    def _checked(self, concept: str, twins: np.ndarray, minimum: int) -> np.ndarray:
        labels = self.concepts[concept]
        rows = np.flatnonzero(labels)
        _, firsts, groups = np.unique(twins[rows], return_index=True, return_inverse=True)
        earlier = rows[firsts][groups]
        if clashes := np.flatnonzero(labels[rows] != labels[earlier]).tolist():
            one, other = self.names[earlier[clashes[0]]], self.names[rows[clashes[0]]]
            which = f"{one} is" if one == other else f"{one} and {other} are the same sample,"
            more = f" So are {len(clashes) - 1} more." if len(clashes) > 1 else ""
            raise SurgeryError(
                f"{which} on both sides of {concept!r}: present and absent.{more} "
                "Keep each sample on one side."
            )
        once = np.zeros_like(labels)
        once[earlier] = labels[earlier]
        present, absent = (once == PRESENT).sum(), (once == ABSENT).sum()
        if min(present, absent) < minimum:
            raise SurgeryError(
                f"Too few samples for {concept!r}: {present} different ones where it is present "
                f"and {absent} where it is absent. Give at least {minimum} of each."
            )
        return once
