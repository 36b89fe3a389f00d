"""Run a model on samples, with or without switches."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from surgery.cluster.client import Cluster
from surgery.concepts.kinds import EXCLUSIVE
from surgery.concepts.scoring import Scoring
from surgery.data.parts import Parts
from surgery.data.samples import Samples
from surgery.files import PathLike
from surgery.graph.functions import opened
from surgery.graph.model import Model
from surgery.graph.record import probe_output, read_record, with_defaults
from surgery.jobs.common import check_finite, full_scoring, positions, start_answering
from surgery.jobs.predictions import Predictions, Scored, Spool, check_predictions_path
from surgery.runtime.device import fitting_device
from surgery.runtime.runner import ALL
from surgery.runtime.workers import Progress, silent

Piece = tuple[int, int, int]  # a part, which of its even shares, and how many it has

_STAGE = "Running the model"
_PIECE_VALUES, _PIECE_ROWS = 1e7, 65_536  # scores and samples that are held at a time


@fitting_device
def run(
    model: Model,
    samples: Samples | Parts,
    switches: Mapping[str, bool] | None = None,
    *,
    path: PathLike | None = None,
    scoring: Scoring | None = None,
    cluster: Cluster | None = None,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Predictions:
    """`switches` sets concepts to present (True) or absent (False). The others are left alone.

    `path` is a .csv or .npz file to write the result to.
    """
    files = (*model.files, *samples.files)
    if path is not None:
        check_predictions_path(Path(path), files)
    make = functools.partial(
        _Scorer, model, samples, switches := dict(switches or {}), scoring, memory
    )
    scorer, spool = make(), Spool()
    sizes = [len(s.lines) for s in samples.spans] if isinstance(samples, Parts) else [len(samples)]
    step = min(_PIECE_ROWS, math.ceil(_PIECE_VALUES / len(scorer.readout.columns)))
    step = min(step, cluster.task_rows(scorer.runner, sum(sizes))) if cluster else step
    counts = (math.ceil(size / step) for size in sizes)
    pieces = [(part, n, count) for part, count in enumerate(counts) for n in range(count)]
    parts = (
        cluster.map(make, pieces, _STAGE, progress) if cluster else scorer.each(pieces, progress)
    )
    for part in filter(None, parts):
        spool.add(part)

    # A median, clusters and sets of labels follow from all the scores. Other classes are fixed.
    fixed = scorer.readout.kind in (*EXCLUSIVE, "sigmoid")
    scores = next(iter(spool)).scores if fixed else np.vstack([part.scores for part in spool])
    result = Predictions(
        scorer.readout.fitted(scores, switching=False), switches, spool, files=files
    )
    if path is not None:
        result.save(path)
    return result


class _Scorer:
    def __init__(
        self,
        model: Model,
        samples: Samples | Parts,
        switches: Mapping[str, bool],
        scoring: Scoring | None,
        memory: str | int | None,
    ) -> None:
        record = read_record(model)
        feeds = {own.input: np.array([side]) for own, side in positions(model, switches).items()}
        self._part = (
            functools.lru_cache(1)(samples.read)
            if isinstance(samples, Parts)
            else lambda _: samples
        )
        first = next(filter(None, map(self._part, itertools.count())))
        model, scoring = opened(with_defaults(model)), full_scoring(model, scoring)
        self._probes, outputs = list(record.probes), list(map(probe_output, record.probes))
        self.runner, self.readout = start_answering(model, first, scoring, outputs, memory, silent)
        self._read = self.runner.reader(
            dict.fromkeys([self.readout.tensor, *outputs], ALL), feeds, _STAGE
        )

    def each(self, pieces: list[Piece], progress: Progress) -> Iterator[Scored | None]:
        for done, piece in enumerate(pieces):

            def advance(stage: str, share: float, before: int = done) -> None:
                progress(stage, (before + share) / len(pieces))

            yield self(piece, advance)

    def __call__(self, piece: Piece, progress: Progress = silent) -> Scored | None:
        part, number, count = piece
        samples = self._part(part)
        start, stop = (len(samples or ()) * own // count for own in (number, number + 1))
        if samples is None or start == stop:
            return None
        read, names = (
            replace(self._read, runner=replace(self.runner, progress=progress)),
            samples.names[start:stop],
        )
        values = read(samples, np.arange(start, stop))
        scores, sees = np.hsplit(values, [values.shape[1] - len(self._probes)])
        check_finite(scores, names)
        truncated = 0 if start else samples.inputs.truncated
        return Scored(
            names,
            scores,
            dict(zip(self._probes, sees.T, strict=True)),
            samples.labels[start:stop],
            truncated,
        )
