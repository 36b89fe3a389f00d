"""Measure what edits and switches do to a model's answer, a part of the samples at a time."""

from collections.abc import Iterator, Sequence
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
from surgery.runtime.runner import ALL, Runner

_PART_VALUES, _PART_ROWS = 2e6, 16_384  # scores and samples held at a time, for each version


class Meter:
    def __init__(self, runner: Runner, readout: Readout, margin: float) -> None:
        self._runner, self.readout, self.margin = runner, readout, margin
        self._read = runner.reader({readout.tensor: ALL})
        width = runner.survey.sites[readout.tensor].size
        self.step = int(np.clip(_PART_VALUES // width, 1, _PART_ROWS))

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
            self._runner.progress(stage, start / count)
            yield np.arange(start, min(start + self.step, count))
        self._runner.progress(stage, 1)

    def edit(
        self, versions: Versions, original: Samples, column: int | None = None
    ) -> list[Measured]:
        """One result for each comparison, over the samples that the edit changes."""
        samples, count = versions.samples(original), len(versions.rows)
        tallies = [Tally(self.readout) for _ in versions.names]
        for part in self.parts(count, "Measuring edits"):
            before = self.scores(samples, part)
            for block, tally in enumerate(tallies, start=1):
                after = self.scores(samples, part + block * count)
                if (changed := versions.inputs.differ(part, part + block * count)).any():
                    tally.add(before[changed], after[changed])
        for name in (
            name for name, own in zip(versions.names, tallies, strict=True) if not own.count
        ):
            raise SurgeryError(
                f"The edit ({name}) changes no sample as the model receives it. Its preprocessing "
                "may crop a mark away, or its tokenizer give both words the same token."
            )
        return [tally.result(column) for tally in tallies]

    def switches(self, switches: Sequence[Sequence[Edit]], samples: Samples) -> list[Measured]:
        """From absent to present, over all of these samples."""
        tallies = [Tally(self.readout) for _ in switches]
        for part in self.parts(len(samples) if switches else 0, "Measuring switches"):
            for tally, (present, absent) in zip(
                tallies, self.switched(switches, samples, part), strict=True
            ):
                tally.add(absent, present)
        return [tally.result() for tally in tallies]

    def switched(
        self, switches: Sequence[Sequence[Edit]], samples: Samples, rows: np.ndarray
    ) -> np.ndarray:
        """(switches, 2, rows, scores), at present and at absent."""
        settings = np.kron(np.eye(len(switches)), POSITIONS)
        return self.what_if(switches, settings, samples, rows).reshape(
            len(switches), 2, len(rows), -1
        )

    def what_if(
        self,
        switches: Sequence[Sequence[Edit]],
        settings: np.ndarray,
        samples: Samples,
        rows: np.ndarray,
    ) -> np.ndarray:
        """(settings, rows, scores); see `Tail.what_if`."""
        tensor, runner = self.readout.tensor, replace(self._runner, source=samples)
        sites = list(dict.fromkeys(edit.site.name for edits in switches for edit in edits))
        return Tail(runner, sites, [tensor], {}, rows).what_if(switches, settings, rows)[tensor]
