"""A model's answers. They wait on disk, so that memory does not grow with them."""

import functools
import itertools
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from surgery.concepts.readout import Readout
from surgery.data.table import guarded, write_guarded
from surgery.errors import SurgeryError
from surgery.files import PathLike, check_output, explained, staged
from surgery.graph.record import probe_output
from surgery.results import Result

_IN_MEMORY = 8_000_000  # bytes


@dataclass(frozen=True, eq=False)
class Scored:
    """Some samples that follow each other."""

    names: Sequence[str]
    scores: np.ndarray  # as the model gives them
    sees: dict[str, np.ndarray]
    labels: Sequence[str]
    truncated: int  # texts that were cut to the length limit


def check_predictions_path(path: Path, inputs: Iterable[Path]) -> None:
    if path.suffix.lower() not in (".csv", ".npz"):
        raise SurgeryError(f"Cannot tell a format from the name {path}. End it in .csv or .npz.")
    check_output(path, inputs)


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts, self.samples, self.truncated = list[int](), 0, 0

    def add(self, part: Scored) -> None:
        self._starts.append(self._file.seek(0, 2))
        with explained("write in", tempfile.gettempdir()):
            pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)
        self.samples += len(part.names)
        self.truncated += part.truncated

    def __iter__(self) -> Iterator[Scored]:
        for start in self._starts:
            self._file.seek(start)
            yield pickle.load(self._file)


@dataclass(frozen=True, eq=False)
class Predictions(Result):
    """`parts` has them a few at a time. The other properties gather them all."""

    readout: Readout
    switches: dict[str, bool]
    parts: Spool = field(repr=False)

    def __len__(self) -> int:
        return self.parts.samples

    @cached_property
    def samples(self) -> list[str]:
        return [name for part in self.parts for name in part.names]

    @cached_property
    def values(self) -> np.ndarray:
        """(samples, readout.columns): probabilities, or else the plain numbers."""
        return np.vstack([self.readout.values(part.scores) for part in self.parts])

    @cached_property
    def predicted(self) -> np.ndarray:
        """(samples,) indexes into readout.classes."""
        return np.hstack([self.readout.decide(part.scores) for part in self.parts])

    @cached_property
    def sees(self) -> dict[str, np.ndarray]:
        """For each probe, the probability that its concept is perceived."""
        return {name: np.hstack([part.sees[name] for part in self.parts]) for name in self.probes}

    @cached_property
    def probes(self) -> list[str]:
        return list(next(iter(self.parts)).sees)

    @property
    def headline(self) -> np.ndarray:
        """One number for each sample: the target's value, or else the largest."""
        return np.hstack([self._headline(part) for part in self.parts])

    def rows(self) -> Iterator[tuple[object, ...]]:
        """Each sample's name, class, `headline` and `sees`."""
        for part in self.parts:
            numbers = (own.tolist() for own in (self._headline(part), *part.sees.values()))
            yield from zip(part.names, self._classes(part), *numbers, strict=True)

    def counts(self) -> dict[str, int]:
        """Of the samples that got each class, the commonest first."""
        names = self.readout.classes
        each = (
            np.bincount(self.readout.decide(p.scores), minlength=len(names)) for p in self.parts
        )
        totals = np.asarray(sum(each))
        return {names[n]: int(totals[n]) for n in np.argsort(-totals, kind="stable") if totals[n]}

    def save(self, path: PathLike) -> Path:
        """Every score, as a .csv or .npz file."""
        check_predictions_path(path := Path(path), self.files)
        with staged(path) as draft:
            self._write(draft)
        return path

    def _write(self, path: Path) -> None:
        readout, sees = self.readout, list(map(probe_output, self.probes))
        if path.suffix.lower() == ".npz":
            with path.open("wb") as file:  # given a name, NumPy would add to an upper-case one
                np.savez(
                    file,
                    samples=self.samples,
                    classes=[readout.classes[index] for index in self.predicted],
                    columns=readout.columns,
                    values=self.values,
                    allow_pickle=False,
                    **dict(zip(sees, self.sees.values(), strict=True)),
                )
            return
        symbol = "value" if readout.kind in ("regression", "embedding") else "p"
        header = ["sample", "class", *(f"{symbol}({name})" for name in readout.columns), *sees]
        write_guarded(path, header, itertools.chain.from_iterable(map(self._cells, self.parts)))

    def _cells(self, part: Scored) -> Iterator[tuple[str, ...]]:
        numbers = np.column_stack([self.readout.values(part.scores), *part.sees.values()])
        texts = map(guarded, part.names), map(functools.cache(guarded), self._classes(part))
        # Nine digits give back the same float32.
        return zip(*texts, *(map("%.9g".__mod__, own) for own in numbers.T.tolist()), strict=True)

    def _headline(self, part: Scored) -> np.ndarray:
        values, target = self.readout.values(part.scores), self.readout.target
        return np.asarray(values.max(axis=1) if target is None else values[:, target])

    def _classes(self, part: Scored) -> list[str]:
        return [self.readout.classes[index] for index in self.readout.decide(part.scores).tolist()]
