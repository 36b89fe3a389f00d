"""Edits of a model's input. Each turns samples into versions that differ in one thing."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from surgery.data.features import FeatureInputs
from surgery.data.images import ImageInputs
from surgery.data.labels import ABSENT, PRESENT
from surgery.data.marks import Mark
from surgery.data.names import Picked
from surgery.data.places import Place
from surgery.data.samples import Inputs, Samples
from surgery.data.text import TextInputs
from surgery.errors import SurgeryError
from surgery.files import PathLike


@dataclass(frozen=True, eq=False)
class Versions:
    """Some samples in several versions. Each later version is compared with the first."""

    names: Sequence[str]  # of the comparisons
    rows: np.ndarray  # the samples that were edited
    inputs: Inputs  # all of them in the first version, then all in the second, and so on
    edit: "InputEdit | None" = None  # that made them, and can again for any of the rows

    def samples(self, original: Samples) -> Samples:
        places = Picked(original.names, np.tile(self.rows, len(self.names) + 1))
        return Samples(self.inputs, places, {}, original.files, shared=original.shared)


class InputEdit(ABC):
    enough: ClassVar[int] = 1000  # pairs, to build a switch from

    @property
    def files(self) -> tuple[Path, ...]:
        """What it reads."""
        return ()

    @property
    @abstractmethod
    def name(self) -> str:
        """What a switch that is built from its pairs is called."""

    @abstractmethod
    def versions(self, samples: Samples, rows: np.ndarray) -> Versions:
        """Of those among `rows` that the edit bears on."""

    def pairs(self, samples: Samples, limit: int | None = None, seed: int = 0) -> Samples:
        """Paired samples for `inject`: the first version lacks the concept, and the last has it.

        Where the samples have a concept of this name, those that already show it are left out.
        """
        rows = self.versions(samples, self.rows_of(samples)).rows
        rows = np.sort(np.random.default_rng(seed).permutation(rows)[:limit])
        versions = self.versions(samples, rows)
        count, blocks = len(versions.rows), len(versions.names) + 1
        labels = np.repeat(np.array([ABSENT, *[0] * (blocks - 2), PRESENT], np.int8), count)
        originals = np.tile(np.arange(count), blocks)
        return replace(
            versions.samples(samples),
            concepts={self.name: labels},
            files=(*samples.files, *self.files),
            originals=originals,
        )

    def rows_of(self, samples: Samples) -> np.ndarray:
        return np.arange(len(samples))


@dataclass(frozen=True)
class SetColumn(InputEdit):
    """Set a feature to each of the values. A single value is compared with the row as it is."""

    column: str
    values: Sequence[object]

    @property
    def name(self) -> str:
        return f"{self.column}_{self.values[-1]}"

    def versions(self, samples: Samples, rows: np.ndarray) -> Versions:
        inputs, values = samples.inputs, [str(value) for value in self.values]
        if not isinstance(inputs, FeatureInputs):
            raise SurgeryError("--edit sets a column of a table of features, and these are not.")
        column = inputs.find(self.column)
        if not values:
            raise SurgeryError(f"The edit of {column!r} has no value.")
        parsed = inputs.parse(column, values)
        if len(set(parsed.tolist())) < len(values):
            raise SurgeryError(f"The edit of {column!r} has a value twice, so changes nothing.")
        if len(values) == 1:
            own = inputs.column(column)
            rows = rows[own[rows] != parsed[0]]
            if not len(rows):
                raise SurgeryError(f"The edit changes no sample: {column!r} is always {values[0]}.")
            cells = np.concatenate([own[rows], np.repeat(parsed, len(rows))])
            values = ["as it is", *values]
        else:
            cells = np.repeat(parsed, len(rows))
        names = [f"{column}: {values[0]} -> {value}" for value in values[1:]]
        return Versions(names, rows, inputs.edited(np.tile(rows, len(values)), column, cells), self)


@dataclass(frozen=True)
class Overlay(InputEdit):
    """Paste a picture on each image, at its own size, before any preprocessing."""

    path: PathLike
    place: Place = "bottom-right"
    concept: str = ""  # by default, the file's name without its ending
    enough: ClassVar[int] = 200

    def __reduce__(self) -> tuple[object, ...]:
        """A cluster's workers have another working folder."""
        return Overlay, (Path(self.path).absolute(), self.place, self.concept)

    @property
    def files(self) -> tuple[Path, ...]:
        return (Path(self.path),)

    @property
    def name(self) -> str:
        return self.concept or Path(self.path).stem

    def rows_of(self, samples: Samples) -> np.ndarray:
        own = (name for name in samples.concepts if name.casefold() == self.name.casefold())
        rows = np.flatnonzero(samples.concept(next(own, self.name)) != PRESENT)
        if not len(rows):
            raise SurgeryError(f"The overlay changes no sample: all have {self.name!r} already.")
        return rows

    def versions(self, samples: Samples, rows: np.ndarray) -> Versions:
        if not isinstance(samples.inputs, ImageInputs):
            raise SurgeryError("--overlay pastes on image files, and these samples are not.")
        mark = Mark.read(Path(self.path), self.place)
        return Versions([f"{self.name}: pasted"], rows, samples.inputs.marked(rows, mark), self)


@dataclass(frozen=True)
class Swap(InputEdit):
    """Exchange whole words, keeping their case. "he/his" and "she/her" exchange several at once.

    Each text that has any of them is compared in two versions: with the first, and the second.
    """

    first: str
    second: str

    @property
    def name(self) -> str:
        return self.second.split("/")[0].strip()

    def versions(self, samples: Samples, rows: np.ndarray) -> Versions:
        if not isinstance(samples.inputs, TextInputs):
            raise SurgeryError("--swap exchanges words in a table of text, and these are not.")
        ones, others = ([w.strip() for w in side.split("/")] for side in (self.first, self.second))
        folded = [[word.casefold() for word in words] for words in (ones, others)]
        if len(ones) != len(others) or not all(ones + others) or set(folded[0]) & set(folded[1]):
            raise SurgeryError(
                f"Cannot swap {self.first!r} and {self.second!r}. Give different words, and as "
                "many on each side."
            )
        words = sorted(ones + others, key=len, reverse=True)
        pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, words))})(?!\w)", re.IGNORECASE)
        texts = samples.inputs.texts
        rows = rows[[any(pattern.search(column[row]) for column in texts) for row in rows.tolist()]]
        if not len(rows):
            raise SurgeryError(
                f"The swap changes no sample: none has the word {self.first!r} or {self.second!r}."
            )

        def told(text: str, wanted: list[str], instead: list[str]) -> str:
            new = dict(zip(instead[::-1], wanted[::-1], strict=True))
            return pattern.sub(lambda m: _like(m[0], new.get(m[0].casefold(), m[0])), text)

        sides = (ones, folded[1]), (others, folded[0])
        columns = [
            [told(own[row], *side) for side in sides for row in rows.tolist()] for own in texts
        ]
        name = f"{self.first} -> {self.second}" + ", in both texts" * (len(texts) > 1)
        return Versions([name], rows, samples.inputs.retold(columns), self)


def _like(old: str, new: str) -> str:
    """In the old word's letter case. "I" is a capital letter, and not a word in capitals."""
    if old == new:
        return old
    if old.isupper() and len(old) > 1:
        return new.upper()
    return new[0].upper() + new[1:] if old[0].isupper() else new.lower()
