"""Run an explaining graph over the samples."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.attribution import quadrature
from surgery.attribution.graphs import ALONG, CLASS, RIVAL, baseline_input
from surgery.attribution.parts import Aim, Part
from surgery.data.samples import Samples
from surgery.graph.cut import with_shapes
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.runtime.runner import Runner
from surgery.runtime.session import Feeds, Session
from surgery.runtime.workers import in_parallel


def per_sample(layout: Site, tensor: np.ndarray, count: int) -> np.ndarray:
    values, axis = layout.by_sample(tensor, count), 1 + (layout.sample_axis or 0)
    return values.squeeze(axis) if values.shape[axis:][:1] == (1,) and not layout.merge else values


@dataclass(frozen=True, eq=False)
class _Group:
    """Samples that are explained together, with an array for each in all of these."""

    rows: np.ndarray
    inputs: Feeds
    starts: Feeds  # their own baselines, if they have any
    aims: Feeds


class Pass:
    """`model` gives a tensor for each layout, then the classes, scores and baseline's scores.

    There is `room` in memory for so many batches at once. Threads are shared out to suit `rows`.
    """

    def __init__(
        self,
        runner: Runner,
        model: Model,
        layouts: Sequence[Site],
        rows: np.ndarray,
        room: int,
        paired: Samples | None = None,
        steps: int = 1,
    ) -> None:
        self._runner, self._layouts, self._paired, self._steps = runner, layouts, paired, steps
        # With too few batches to keep every core busy, each one gets them all.
        count = len(self._groups(rows))
        even = count % runner.threads == 0 or count > 3 * runner.threads
        self._workers = runner.threads if even and room >= runner.threads else 1
        if runner.source.lengths is None and runner.batch_size() == 1:
            model = with_shapes(model, runner.feeds(rows[:1]))
        self._session = Session(model, threads=runner.threads // self._workers)

    def once(self, rows: np.ndarray, aim: Aim) -> Iterator[Part]:
        return self._each(lambda group: self._run(group, np.arange(len(group.rows)), {}), rows, aim)

    def integrated(self, rows: np.ndarray, aim: Aim, *, refine: bool) -> Iterator[Part]:
        """Sundararajan, Taly and Yan (2017), arXiv:1703.01365. `refine` adds steps where needed."""
        rule = quadrature.gauss(self._steps)
        return self._each(lambda group: self._integrate(group, rule, refine), rows, aim)

    def _groups(self, rows: np.ndarray) -> list[np.ndarray]:
        pieces = (np.array_split(b, min(self._steps, len(b))) for b in self._runner.batches(rows))
        return [group for own in pieces for group in own]

    def _each(self, work: Callable[[_Group], Part], rows: np.ndarray, aim: Aim) -> Iterator[Part]:
        def run(own: np.ndarray) -> Part:
            aims = {CLASS: aim.classes[own]} | (
                {} if aim.rivals is None else {RIVAL: aim.rivals[own]}
            )
            starts = self._paired.take(own) if self._paired else {}
            return work(_Group(own, self._runner.source.take(own), starts, aims))

        groups = self._groups(rows)
        for done, part in enumerate(in_parallel(run, groups, self._workers), start=1):
            self._runner.progress("Explaining", done / len(groups))
            yield part

    def _run(self, group: _Group, places: np.ndarray, extra: Feeds) -> Part:
        """On these places in the group. `extra` has a value for each place."""
        batching = self._runner.survey.batching
        filled = batching.filled(np.arange(len(places)))
        own, starts, aims = (
            {name: array[places[filled]] for name, array in arrays.items()}
            for arrays in (group.inputs, group.starts, group.aims)
        )
        feeds = batching.stack(own) | aims | {name: a[filled] for name, a in extra.items()}
        feeds |= {baseline_input(name): a for name, a in batching.stack(starts).items()}
        outputs = self._session.run(feeds)
        values = [
            per_sample(layout, tensor, len(filled))[: len(places)]
            for layout, tensor in zip(self._layouts, outputs, strict=False)
        ]
        classes, scores, before = (tensor[: len(places)] for tensor in outputs[-3:])
        return Part(group.rows[places], values, classes, scores, before, np.ones(len(places), int))

    def _integrate(self, group: _Group, rule: quadrature.Rule, refine: bool) -> Part:
        every = np.arange(len(group.rows))
        end = self._run(group, every, {ALONG: np.ones(len(every), "f4")})
        totals, seen = self._line(group, end, every, rule)
        steps = np.full(len(every), len(rule.places))
        for place in np.flatnonzero(quadrature.too_coarse(rule, seen)) if refine else ():
            own_rule, own_seen = rule, seen[place]
            while quadrature.too_coarse(own_rule, own_seen) and (
                finer := quadrature.finer(own_rule, own_seen)
            ):
                better, (own_seen,) = self._line(group, end, every[[place]], own_rule := finer)
                steps[place] += len(finer.places)
                for total, values in zip(totals, better, strict=True):
                    total[place] = values[0]
        return Part(group.rows, totals, end.classes, end.scores, seen[:, 0, 0], steps)

    def _line(
        self, group: _Group, end: Part, own: np.ndarray, rule: quadrature.Rule
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Gives the integrals, and (samples, places, 2) scores and slopes, from 0 to 1."""
        lengths = self._runner.source.lengths
        size = self._runner.batch_size(None if lengths is None else lengths[group.rows[0]])
        along, weights = (
            np.tile(np.append(0, x), len(own)).astype("f4") for x in (rule.places, rule.weights)
        )
        which, seen = np.arange(len(own)).repeat(len(rule.places) + 1), []
        totals = [np.zeros((len(own), *values.shape[1:]), "f4") for values in end.values]
        for chunk in np.array_split(np.arange(len(along)), math.ceil(len(along) / size)):
            places = own[which[chunk]]
            part = self._run(group, places, {ALONG: along[chunk], CLASS: end.classes[places]})
            samples, firsts = np.unique(which[chunk], return_index=True)
            for total, values in zip(totals, part.values, strict=True):
                weighted = (values.T * weights[chunk]).T
                total[samples] += np.stack([x.sum(axis=0) for x in np.split(weighted, firsts[1:])])
            seen.append(np.column_stack([part.scores, part.sums]))
        last = np.column_stack([end.scores, end.sums])[own, np.newaxis]
        return totals, np.hstack([np.concatenate(seen).reshape(len(own), -1, 2), last])
