"""Measure what edits and switches do to a model's answer, a part of the samples at a time."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from surgery.concepts.readout import Readout
from surgery.concepts.strata import POSITIONS
from surgery.concepts.tail import Tail
from surgery.concepts.tally import Measured, Tally
from surgery.data.edits import Versions
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.graph.edits import Edit
from surgery.runtime.runner import ALL, Reader, Runner
from surgery.runtime.workers import silent

_PART_VALUES, _PART_ROWS = 2e6, 16_384  # scores and samples held at a time, for each version


class Meter:
    def __init__(self, runner: Runner, readout: Readout, margin: float) -> None:
        self.runner, self.readout, self.margin = runner, readout, margin
        width = runner.survey.sites[readout.tensor].size
        self.step = int(np.clip(_PART_VALUES // width, 1, _PART_ROWS))

    @functools.cached_property
    def _read(self) -> Reader:
        """A meter that only tries switches never loads the whole model."""
        return self.runner.reader({self.readout.tensor: ALL})

    def scores(self, samples: Samples, rows: np.ndarray) -> np.ndarray:
        """`rows` rises."""
        scores = self._read(samples, rows)
        if not np.isfinite(scores.max(axis=1)).all():
            place = samples.names[rows[np.isfinite(scores.max(axis=1)).argmin()]]
            raise SurgeryError(
                f"The model's scores are not finite for {place}, as it is or once edited. Check it "
                "for missing values, and the edit's values."
            )
        return scores

    def parts(self, count: int, stage: str) -> Iterator[np.ndarray]:
        for start in range(0, count, self.step):
            self.runner.progress(stage, start / count)
            yield np.arange(start, min(start + self.step, count))
        self.runner.progress(stage, 1)

    def edit(
        self, versions: Versions, original: Samples, column: int | None = None
    ) -> list[Measured]:
        """One result for each comparison, over the samples that the edit changes."""
        tallies = Tally.merged(self.edit_tallies(versions, original))
        for name in (
            name for name, own in zip(versions.names, tallies, strict=True) if not own.count
        ):
            raise SurgeryError(
                f"The edit ({name}) changes no sample as the model receives it. A mark may be too "
                "faint, or the tokenizer may give both words the same token."
            )
        return [tally.result(column) for tally in tallies]

    def edit_tallies(self, versions: Versions, original: Samples) -> Iterator[list[Tally]]:
        samples, count = versions.samples(original), len(versions.rows)
        for part in self.parts(count, "Measuring edits"):
            before, tallies = (
                self.scores(samples, part),
                [Tally(self.readout) for _ in versions.names],
            )
            for block, tally in enumerate(tallies, start=1):
                after = self.scores(samples, part + block * count)
                if (changed := versions.inputs.differ(part, part + block * count)).any():
                    tally.add(before[changed], after[changed])
            yield tallies

    def switches(self, switches: Sequence[Sequence[Edit]], samples: Samples) -> list[Measured]:
        """From absent to present, over all of these samples."""
        return [tally.result() for tally in Tally.merged(self.switch_tallies(switches, samples))]

    def switch_tallies(
        self, switches: Sequence[Sequence[Edit]], samples: Samples
    ) -> Iterator[list[Tally]]:
        return map(
            self.switching(switches, samples), self.parts(len(samples), "Measuring switches")
        )

    def switching(
        self, switches: Sequence[Sequence[Edit]], samples: Samples
    ) -> Callable[[np.ndarray], list[Tally]]:
        ask = self.what_if(switches, np.kron(np.eye(len(switches)), POSITIONS), samples)

        def tallies(rows: np.ndarray) -> list[Tally]:
            found, scores = [Tally(self.readout) for _ in switches], ask(rows)
            for tally, present, absent in zip(found, scores[::2], scores[1::2], strict=True):
                tally.add(absent, present)
            return found

        return tallies

    def what_if(
        self, switches: Sequence[Sequence[Edit]], settings: np.ndarray, samples: Samples
    ) -> Callable[[np.ndarray], np.ndarray]:
        """From rows to (settings, rows, scores); see `Tail.what_if`."""
        tensor, runner = self.readout.tensor, replace(self.runner, source=samples, progress=silent)
        ask = Tail.after(runner, switches, tensor).what_if(switches, settings)
        return lambda rows: ask(rows)[tensor]
