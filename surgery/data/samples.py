"""Samples: model inputs, and which concepts each one has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from surgery.data.labels import ABSENT, PRESENT, UNKNOWN, parse_labels
from surgery.data.looks import Look
from surgery.data.reading import Reading
from surgery.data.table import Table
from surgery.errors import SurgeryError


class Inputs(ABC):
    """Where the samples' values come from."""

    lengths: np.ndarray | None = None  # of each sample, if they vary
    truncated = 0  # samples that were cut to the model's length limit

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

    def look(self, row: int) -> Look:
        """One sample as the model receives it, for people."""
        return Look()

    def features(self, row: int, values: Mapping[str, np.ndarray]) -> list[tuple[str, float]]:
        """Add up values that are shaped like one sample, by word or column. None for an image."""
        return []

    def special_ids(self) -> list[int]:
        """The tokens that stand for no word."""
        return []

    def real_tokens(self, rows: np.ndarray) -> np.ndarray | None:
        """(rows, tokens) booleans, false for padding. None if these samples have no tokens."""
        return None

    def differ(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """For versions of the same samples, which have been taken: whether an edit changed them."""
        return np.ones(len(rows), bool)

    def vocabulary(self) -> list[str]:
        """The text of each token, by its id."""
        return []

    def recipe(self) -> dict[str, Any]:
        """What a switched file must store to read more samples of this kind."""
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    inputs: Inputs
    names: Sequence[str]  # how messages and results refer to each sample
    concepts: Mapping[str, np.ndarray]  # (samples,) of PRESENT, ABSENT and UNKNOWN
    files: tuple[Path, ...] = ()  # what was read, and so must never be overwritten
    labels: Sequence[str] = ()  # each sample's true class, if that was asked for
    shared: Mapping[str, np.ndarray] = field(default_factory=dict)  # inputs that no sample varies
    table: Table | None = None  # their other columns, which rules and expected classes may need
    originals: np.ndarray | None = None  # for each sample, the row it is an edit of, or its own
    definitions: Mapping[str, Sequence[str]] = field(default_factory=dict)  # concepts' columns
    reading: Reading | None = None  # None unless they come from files

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Samples({len(self)} samples, concepts {list(self.concepts)})"

    @property
    def nbytes(self) -> int:
        return self.inputs.nbytes

    @property
    def lengths(self) -> np.ndarray | None:
        return self.inputs.lengths

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return self.inputs.take(rows)

    def real_tokens(self, rows: np.ndarray) -> np.ndarray | None:
        return self.inputs.real_tokens(rows)

    @property
    def repeats(self) -> int:
        """How many labelled samples are copies of earlier ones."""
        return int((self._twins != np.arange(len(self))).sum())

    @cached_property
    def _twins(self) -> np.ndarray:
        """For each labelled sample, the first that is the same."""
        first: dict[bytes, int] = {}
        twins = np.arange(len(self))
        for row in np.flatnonzero(np.any(list(self.concepts.values()), axis=0)).tolist():
            twins[row] = first.setdefault(self.inputs.fingerprint(row), row)
        return twins

    def concept(self, name: str) -> np.ndarray:
        """Its labels, also if it was not asked for. All unknown if no column has them."""
        if name in self.concepts:
            return self.concepts[name]
        if self.table and self.table.has(name):
            return parse_labels(name, self.table.column(name, "concept"), self.table.places)
        return np.full(len(self), UNKNOWN, np.int8)

    def pairs(self, labels: np.ndarray) -> np.ndarray:
        """(pairs, 2) rows, present then absent: each edit and its original, where they differ."""
        originals = np.arange(len(self)) if self.originals is None else self.originals
        edits = np.flatnonzero(labels * labels[originals] < 0)
        pairs = np.stack([edits, originals[edits]], axis=1)
        return np.where(labels[edits, np.newaxis] == PRESENT, pairs, pairs[:, ::-1])

    def sides(self, minimum: int) -> dict[str, np.ndarray]:
        """Each concept's labels, once it is clear that they can define it.

        A repeated sample counts once. Its copies would otherwise be held out against each other.
        """
        if not self.concepts:
            raise SurgeryError("No concept was named. Give at least one with --concept.")
        return {name: self._checked(name, minimum) for name in self.concepts}

    def _checked(self, concept: str, minimum: int) -> np.ndarray:
        labels = self.concepts[concept]
        rows = np.flatnonzero(labels)
        _, firsts, groups = np.unique(self._twins[rows], return_index=True, return_inverse=True)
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
