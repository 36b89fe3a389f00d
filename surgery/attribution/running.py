"""Run an explaining graph over the samples."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.attribution import quadrature
from surgery.attribution.graphs import ALONG, CLASS, baseline_input
from surgery.data.samples import Samples
from surgery.graph.cut import with_shapes
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.runtime.runner import Runner
from surgery.runtime.session import Feeds, Session
from surgery.runtime.workers import in_parallel


@dataclass(frozen=True, eq=False)
class Part:
    """Some samples' results."""

    rows: np.ndarray
    values: list[np.ndarray]  # for each explained tensor, samples first
    classes: np.ndarray
    scores: np.ndarray
    starts: np.ndarray  # the scores at the baseline, where a method has one
    steps: np.ndarray  # gradients taken

    @property
    def sums(self) -> np.ndarray:
        flat = (own.reshape(len(own), -1) for own in self.values)
        return np.asarray(sum(own.sum(axis=1, dtype=np.float64) for own in flat))


def per_sample(layout: Site, tensor: np.ndarray, count: int) -> np.ndarray:
    values, axis = layout.by_sample(tensor, count), 1 + (layout.sample_axis or 0)
    return values.squeeze(axis) if values.shape[axis:][:1] == (1,) and not layout.merge else values


class Pass:
    """`model` gives a tensor for each layout, then the classes, scores and baseline's scores.

    There is `room` in memory for so many batches at once.
    """

    def __init__(
        self,
        runner: Runner,
        model: Model,
        layouts: Sequence[Site],
        room: int,
        paired: Samples | None = None,
        steps: int = 1,
    ) -> None:
        self._runner, self._layouts, self._paired = runner, layouts, paired
        batches = runner.batches(np.arange(len(runner.source)))
        pieces = (np.array_split(rows, min(steps, len(rows))) for rows in batches)
        self._groups = [rows for own in pieces for rows in own]
        # With too few batches to keep every core busy, each one gets them all.
        even = len(self._groups) % runner.threads == 0 or len(self._groups) > 3 * runner.threads
        self._workers = runner.threads if even and room >= runner.threads else 1
        if runner.source.lengths is None and runner.batch_size() == 1:
            model = with_shapes(model, runner.feeds(batches[0]))
        self._session = Session(model, threads=runner.threads // self._workers)

    def once(self) -> Iterator[Part]:
        return self._each(lambda rows: self._run(rows, self._take(rows), np.arange(len(rows)), {}))

    def integrated(self, steps: int | None) -> Iterator[Part]:
        """Sundararajan, Taly and Yan (2017), arXiv:1703.01365. With no `steps`, enough of them."""
        rule = quadrature.gauss(steps or quadrature.STEPS)
        return self._each(lambda rows: self._integrate(rows, rule, refine=steps is None))

    def _each(self, work: Callable[[np.ndarray], Part]) -> Iterator[Part]:
        for done, part in enumerate(in_parallel(work, self._groups, self._workers), start=1):
            self._runner.progress("Explaining", done / len(self._groups))
            yield part

    def _take(self, rows: np.ndarray) -> tuple[Feeds, Feeds]:
        return self._runner.source.take(rows), self._paired.take(rows) if self._paired else {}

    def _run(
        self, rows: np.ndarray, arrays: tuple[Feeds, Feeds], places: np.ndarray, extra: Feeds
    ) -> Part:
        """On these places among the `rows`. `extra` has a value for each place."""
        batching = self._runner.survey.batching
        filled = batching.filled(np.arange(len(places)))
        own, starts = (batching.stack({n: a[places[filled]] for n, a in x.items()}) for x in arrays)
        feeds = own | {baseline_input(name): array for name, array in starts.items()}
        outputs = self._session.run(feeds | {name: a[filled] for name, a in extra.items()})
        values = [
            per_sample(layout, tensor, len(filled))[: len(places)]
            for layout, tensor in zip(self._layouts, outputs, strict=False)
        ]
        classes, scores, before = (tensor[: len(places)] for tensor in outputs[-3:])
        return Part(rows[places], values, classes, scores, before, np.ones(len(places), int))

    def _integrate(self, rows: np.ndarray, rule: quadrature.Rule, refine: bool) -> Part:
        arrays, every = self._take(rows), np.arange(len(rows))
        end = self._run(rows, arrays, every, {ALONG: np.ones(len(rows), "f4")})
        lengths = self._runner.source.lengths
        size = self._runner.batch_size(1 if lengths is None else lengths[rows[0]] / lengths.max())

        def line(own: np.ndarray, rule: quadrature.Rule) -> tuple[list[np.ndarray], np.ndarray]:
            """Gives the integrals, and (samples, places, 2) scores and slopes, from 0 to 1."""
            along, weights = (
                np.tile(np.append(0, x), len(own)).astype("f4") for x in (rule.places, rule.weights)
            )
            which, seen = np.arange(len(own)).repeat(len(rule.places) + 1), []
            totals = [np.zeros((len(own), *values.shape[1:]), "f4") for values in end.values]
            for chunk in np.array_split(np.arange(len(along)), math.ceil(len(along) / size)):
                places = own[which[chunk]]
                part = self._run(
                    rows, arrays, places, {ALONG: along[chunk], CLASS: end.classes[places]}
                )
                samples, firsts = np.unique(which[chunk], return_index=True)
                for total, values in zip(totals, part.values, strict=True):
                    weighted = (values.T * weights[chunk]).T
                    total[samples] += np.stack(
                        [x.sum(axis=0) for x in np.split(weighted, firsts[1:])]
                    )
                seen.append(np.column_stack([part.scores, part.sums]))
            last = np.column_stack([end.scores, end.sums])[own, np.newaxis]
            return totals, np.hstack([np.concatenate(seen).reshape(len(own), -1, 2), last])

        totals, seen = line(every, rule)
        steps = np.full(len(rows), len(rule.places))
        for place in np.flatnonzero(quadrature.too_coarse(rule, seen)) if refine else ():
            own_rule, own_seen = rule, seen[place]
            while quadrature.too_coarse(own_rule, own_seen) and (
                finer := quadrature.finer(own_rule, own_seen)
            ):
                better, (own_seen,) = line(every[[place]], own_rule := finer)
                steps[place] += len(finer.places)
                for total, values in zip(totals, better, strict=True):
                    total[place] = values[0]
        return Part(rows, totals, end.classes, end.scores, seen[:, 0, 0], steps)
