"""Measure edits and switches on a cluster, where each worker has a meter of its own."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.cluster.client import Cluster
from surgery.concepts.meter import Meter
from surgery.concepts.readout import Readout
from surgery.concepts.scoring import Scoring
from surgery.concepts.tally import Tally
from surgery.data.edits import InputEdit, Versions
from surgery.data.samples import Samples
from surgery.graph.edits import Edit
from surgery.graph.model import Model
from surgery.graph.upgrade import upgraded
from surgery.jobs.common import start_unswitched

Tallying = Callable[[np.ndarray], list[Tally]]


@dataclass(frozen=True, eq=False)
class Recipe:
    """What it takes to make the same meter elsewhere."""

    model: Model
    scoring: Scoring | None
    memory: str | int | None
    readout: Readout

    def editing(self, edit: InputEdit, samples: Samples) -> Tallying:
        meter = self._meter(self.model, samples)

        def tallies(rows: np.ndarray) -> list[Tally]:
            return Tally.merged(meter.edit_tallies(edit.versions(samples, rows), samples))

        return tallies

    def switching(self, switches: Sequence[Sequence[Edit]], samples: Samples) -> Tallying:
        return self._meter(upgraded(self.model), samples).switching(switches, samples)

    def _meter(self, model: Model, samples: Samples) -> Meter:
        runner, _ = start_unswitched(model, samples, self.scoring, self.memory)
        return Meter(runner, self.readout, 0)


class SpreadMeter(Meter):
    """Whatever goes over all the samples is split among the workers."""

    def __init__(self, meter: Meter, cluster: Cluster, recipe: Recipe) -> None:
        super().__init__(meter.runner, meter.readout, meter.margin)
        self._cluster, self._recipe = cluster, recipe

    def edit_tallies(self, versions: Versions, original: Samples) -> Iterator[list[Tally]]:
        if versions.edit is None:  # a column, exchanged among a few rows
            return super().edit_tallies(versions, original)
        make = functools.partial(self._recipe.editing, versions.edit, original)
        return self._map(make, versions.rows, len(versions.names) + 1, "Measuring edits")

    def switch_tallies(
        self, switches: Sequence[Sequence[Edit]], samples: Samples
    ) -> Iterator[list[Tally]]:
        make = functools.partial(self._recipe.switching, switches, samples)
        return self._map(make, np.arange(len(samples)), 1, "Measuring switches")

    def _map(
        self, make: Callable[[], Tallying], rows: np.ndarray, cost: int, stage: str
    ) -> Iterator[list[Tally]]:
        parts = self._cluster.split(self.runner, rows, cost)
        return self._cluster.map(make, parts, stage, self.runner.progress)
