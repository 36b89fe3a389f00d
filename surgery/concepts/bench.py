"""A model that has been run on its samples once, so that switches can be tried on it cheaply."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from surgery.concepts.linear import FirstLayer
from surgery.concepts.meter import Meter
from surgery.concepts.readout import NONE, Readout
from surgery.concepts.strata import POSITIONS
from surgery.concepts.tail import Tail, Values
from surgery.data.samples import Samples
from surgery.graph.edits import Edit
from surgery.graph.layout import Site
from surgery.graph.sites import convolution_sums
from surgery.graph.walk import downstream
from surgery.runtime.runner import Runner

# Switches are spliced in together as far as these go.
_MAX_SWITCHES, _MAX_TABLE_BYTES, _MAX_RESULT_BYTES = 16, 32e6, 200e6


@dataclass(frozen=True, eq=False)
class Bench:
    runner: Runner
    samples: Samples
    readout: Readout
    rows: np.ndarray  # the samples that were run, and so the only ones that can be used
    frontiers: Mapping[str, list[str]]  # for every site that comes before the scores
    candidates: Sequence[Site]  # where neuron switches go, in graph order
    movable: Sequence[Site]  # and where probe switches do
    values: Values  # at all of those, and the scores
    first_layers: Mapping[str, FirstLayer]  # by the movable site that has its sums
    truth: np.ndarray  # each sample's true class, or NONE
    margin: float  # see `Readout.margin`
    deep: bool = True  # probe switches are also tried at the first convolution

    @property
    def scores(self) -> np.ndarray:
        return self.values[self.readout.tensor]

    @functools.cached_property
    def classes(self) -> np.ndarray:
        """What the model predicts for each sample."""
        return self.readout.decide(self.scores)

    @functools.cached_property
    def errors(self) -> np.ndarray:
        """Where that is known to be wrong."""
        return np.asarray((self.truth != NONE) & (self.truth != self.classes))

    @property
    def readable(self) -> list[Site]:
        """The candidates that a probe can read."""
        return [site for site in self.candidates if site.channel is not None]

    @functools.cached_property
    def with_first_maps(self) -> "Bench":
        """With the first convolution too, if there is one, and each of its maps as its mean.

        A tint can do its work there, and leave no neuron of its own for the last layers.
        """
        first, taken = next(iter(self.frontiers)), [site.name for site in self.candidates]
        sums = convolution_sums(self.runner.model, first)
        if (
            not self.deep
            or sums is None
            or first in taken
            or not self.runner.survey.sites[first].maps
        ):
            return self
        runner = self.runner.knowing([sums])
        maps = [own for name in (sums, first) if (own := runner.survey.sites[name].maps)]
        for site in maps:
            runner = runner.with_site(site)
        means = runner.collect_each([sums, first], self.rows, "Reading the first layer")
        candidates, movable = [maps[-1], *self.candidates], [maps[0], *self.movable]
        values = {**self.values, **means}
        return replace(self, runner=runner, candidates=candidates, movable=movable, values=values)

    def reached_from(self, site: Site) -> list[Site]:
        """The readable sites that an edit at this one can change, its own included."""
        reached = downstream(self.runner.model.proto.graph, [site.name])
        return [other for other in self.readable if other.name in reached]

    def meter(self) -> Meter:
        return Meter(self.runner, self.readout, self.margin)

    def tail(self, sites: Sequence[Site], reads: Sequence[Site] = ()) -> Tail:
        """From `sites` to the scores, and to the sites in `reads`."""
        names = list(dict.fromkeys(site.name for site in sites))
        wanted = list(dict.fromkeys([self.readout.tensor, *(site.name for site in reads)]))
        return Tail(self.runner, names, wanted, self.values, self.rows)

    def both_ways(
        self, switches: Sequence[Sequence[Edit]], rows: np.ndarray, reads: Sequence[Site] = ()
    ) -> Iterator[Values]:
        """For each switch alone, the scores and `reads` as (2, rows, neurons): present, absent."""
        result_bytes = 8 * len(rows) * (self.scores.shape[1] + sum(site.size for site in reads))
        start = 0
        while start < len(switches):
            taken = switches[start : start + _MAX_SWITCHES]
            sizes = {edit.site.name: edit.site.size for edits in taken for edit in edits}
            fitting = (
                _MAX_TABLE_BYTES // (16 * sum(sizes.values())),
                _MAX_RESULT_BYTES // result_bytes,
            )
            taken = taken[: max(1, int(min(fitting)))]
            settings = np.kron(np.eye(len(taken)), POSITIONS)
            tail = self.tail([edit.site for edits in taken for edit in edits], reads)
            found = tail.what_if(taken, settings)(rows)
            for first in range(0, len(settings), 2):
                yield {name: values[first : first + 2] for name, values in found.items()}
            start += len(taken)

    def decisions(
        self, switches: Sequence[Sequence[Edit]], rows: np.ndarray
    ) -> Iterator[np.ndarray]:
        """For each switch alone, the (2, rows) classes at present and absent."""
        for values in self.both_ways(switches, rows):
            yield np.stack([self.readout.decide(own) for own in values[self.readout.tensor]])
