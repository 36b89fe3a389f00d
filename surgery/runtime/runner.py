"""A model bound to samples: the one way to run it over them."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from surgery.graph.cut import cut, with_constants
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.runtime.batching import Source
from surgery.runtime.memory import Budget
from surgery.runtime.session import Feeds, Session
from surgery.runtime.survey import Survey, survey
from surgery.runtime.workers import Progress, Result, cores, in_parallel, silent

Picked = slice | np.ndarray
ALL = slice(None)

_BATCH_BYTES = 8e6  # activations that still fit a processor's cache
_MAX_BATCH = 8192
_WORKING_COPIES = 3  # of a batch's activations, in onnxruntime's arena and its outputs


@dataclass(frozen=True, eq=False)
class Runner:
    model: Model
    source: Source
    survey: Survey
    budget: Budget
    weight_bytes: int
    progress: Progress = silent

    @classmethod
    def start(
        cls,
        model: Model,
        source: Source,
        tensors: Sequence[str],
        memory: str | int | None = None,
        progress: Progress = silent,
    ) -> "Runner":
        """Get ready to fetch `tensors`, the first of which has a row for each sample."""
        weights, model = model.nbytes, with_constants(model.lightened(), source.shared)
        budget = Budget.of(memory, weights, source.nbytes)
        found = survey(model, source, list(dict.fromkeys(tensors)))
        return cls(model, source, found, budget, sum(weights), progress)

    def batch_size(self, length: int | None = None) -> int:
        """For samples of this length, or else for the longest."""
        if self.survey.alone:
            return 1
        # Each batch reads all the weights, so a large model wants larger ones.
        batch_bytes = max(_BATCH_BYTES, self.weight_bytes / 4)
        batch_bytes = self.model.gpu.batch_bytes if self.model.gpu else batch_bytes
        share = length / self.survey.longest if length else 1
        fitting = int(np.clip(batch_bytes // (share * self._sample_bytes), 1, _MAX_BATCH))
        return self.survey.batching.fixed or fitting

    @property
    def threads(self) -> int:
        """One for each core, as far as a third of the budget goes."""
        return int(np.clip(self.budget.free / 3 // self._thread_bytes, 1, cores()))

    @property
    def spare(self) -> Budget:
        """What is left for results while the model runs."""
        return self.budget.less(self.threads * self._thread_bytes)

    @property
    def _sample_bytes(self) -> int:
        return max(sum(self.survey.sizes.values()), 1)

    @property
    def _thread_bytes(self) -> int:
        each = self.survey.input_bytes if self.model.gpu else self._sample_bytes
        return _WORKING_COPIES * self.batch_size() * each

    def batches(self, rows: np.ndarray, lengths: np.ndarray | None = None) -> list[np.ndarray]:
        """Samples that vary in length go with others of the same, so none needs padding.

        `lengths` is for rows that are not the source's.
        """
        lengths, sized = (
            self.source.lengths if lengths is None else lengths,
            [(rows, self.batch_size())],
        )
        if lengths is not None:
            each = lengths[rows]
            sized = [(rows[each == n], self.batch_size(n)) for n in np.unique(each)]
        return [own[at : at + size] for own, size in sized for at in range(0, len(own), size)]

    def kept_bytes(self, tensors: Sequence[str], rows: np.ndarray) -> int:
        """What it takes to keep these tensors for these rows."""
        lengths = self.source.lengths
        count = len(rows) if lengths is None else lengths[rows].sum() / self.survey.longest
        return int(count * sum(self.survey.sizes[name] for name in tensors))

    def over(self, source: Source) -> "Runner":
        """The same model and sites, with other samples."""
        found = survey(self.model, source, list(self.survey.dtypes))
        sites = found.sites | self.survey.sites
        budget = self.budget.less(source.nbytes)
        return replace(self, source=source, survey=replace(found, sites=sites), budget=budget)

    def knowing(self, tensors: Sequence[str]) -> "Runner":
        """Get ready to fetch these tensors too."""
        known = self.survey
        if known.dtypes.keys() >= set(tensors):
            return self
        found = survey(self.model, self.source, list(dict.fromkeys([*known.dtypes, *tensors])))
        return replace(self, survey=replace(found, sites=found.sites | known.sites))

    def with_site(self, site: Site) -> "Runner":
        sites = self.survey.sites | {site.name: site}
        return replace(self, survey=replace(self.survey, sites=sites))

    def feeds(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        batching = self.survey.batching
        return batching.stack(self.source.take(batching.filled(rows)))

    def neurons(self, site: str, tensor: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A batch's activations as (rows, neurons), without the samples that only filled it."""
        layout, filled = self.survey.sites[site], self.survey.batching.filled(rows)
        real = self.source.real_tokens(filled) if layout.pooled or layout.merge else None
        return layout.neurons(tensor, len(filled), real)[: len(rows)]

    def each_batch(
        self, work: Callable[[np.ndarray], Result], rows: np.ndarray, stage: str
    ) -> Iterator[Result]:
        batches = self.batches(rows)
        for done, result in enumerate(in_parallel(work, batches, self.threads), start=1):
            self.progress(stage, done / len(batches))
            yield result

    def collect(
        self, picks: Mapping[str, Picked], rows: np.ndarray, stage: str, extra: Feeds | None = None
    ) -> np.ndarray:
        """The picked neurons of some sites side by side, as a (samples, neurons) array.

        Only `rows` are filled in. `extra` is fed with every batch.
        """
        return self.reader(picks, extra, stage)(self.source, rows, compact=False)

    def reader(
        self, picks: Mapping[str, Picked], extra: Feeds | None = None, stage: str = ""
    ) -> "Reader":
        """For reading the same neurons again and again, from samples like this runner's."""
        return Reader(self, Session(cut(self.model, list(picks))), picks, extra or {}, stage)

    def collect_each(
        self, sites: Sequence[str], rows: np.ndarray, stage: str, extra: Feeds | None = None
    ) -> dict[str, np.ndarray]:
        """All the neurons of each site."""
        sizes = {name: self.survey.sites[name].size for name in sites}
        values = self.collect(dict.fromkeys(sizes, ALL), rows, stage, extra)
        return dict(zip(sizes, np.hsplit(values, np.cumsum([*sizes.values()])), strict=False))


@dataclass(frozen=True, eq=False)
class Reader:
    runner: Runner
    session: Session
    picks: Mapping[str, Picked]
    extra: Feeds
    stage: str  # with none, no progress is reported

    def __call__(self, source: Source, rows: np.ndarray, *, compact: bool = True) -> np.ndarray:
        """A row for each of `rows`, which rise; or if not `compact`, for every sample."""
        runner, picks = self.runner, self.picks
        runner = replace(runner, source=source, progress=runner.progress if self.stage else silent)
        width = sum(np.arange(runner.survey.sites[site].size)[picks[site]].size for site in picks)
        values = np.zeros((len(rows if compact else source), width), np.float32)

        def run(batch: np.ndarray) -> None:
            tensors = zip(
                picks, self.session.run({**runner.feeds(batch), **self.extra}), strict=True
            )
            parts = [runner.neurons(site, t, batch)[:, picks[site]] for site, t in tensors]
            values[np.searchsorted(rows, batch) if compact else batch] = np.hstack(parts)

        deque(runner.each_batch(run, rows, self.stage), maxlen=0)
        return values
