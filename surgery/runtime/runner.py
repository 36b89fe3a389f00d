"""A model bound to samples: the one way to run it over them."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.graph.cut import cut
from surgery.graph.model import Model
from surgery.runtime.batching import Source
from surgery.runtime.memory import DEFAULT, Budget, parse_size
from surgery.runtime.session import Feeds, Session
from surgery.runtime.survey import Survey, survey
from surgery.runtime.workers import Progress, Result, cores, in_parallel, silent

Picked = slice | np.ndarray
ALL = slice(None)

_BATCH_BYTES = 8e6  # activations that still fit a processor's cache; larger batches are slower
_MAX_BATCH = 512
_WORKING_COPIES = 3  # of a batch's activations, in onnxruntime's arena and its outputs


@dataclass(frozen=True, eq=False)
class Runner:
    model: Model
    source: Source
    survey: Survey
    budget: Budget
    progress: Progress = silent

    @classmethod
    def start(
        cls,
        model: Model,
        source: Source,
        tensors: Sequence[str],
        memory: str | int = DEFAULT,
        progress: Progress = silent,
    ) -> "Runner":
        """Get ready to fetch `tensors`, the first of which has a row for each sample."""
        budget = Budget(parse_size(memory)).less_weights(model.nbytes).less(source.nbytes)
        found = survey(model, source, list(dict.fromkeys(tensors)))
        return cls(model, source, found, budget, progress)

    @property
    def batch_size(self) -> int:
        if self.survey.alone:
            return 1
        fitting = int(np.clip(_BATCH_BYTES // self._sample_bytes, 1, _MAX_BATCH))
        return self.survey.batching.fixed or fitting

    @property
    def threads(self) -> int:
        """One for each core, as far as a quarter of the budget goes."""
        return int(np.clip(self.budget.free / 4 // self._thread_bytes, 1, cores()))

    @property
    def spare(self) -> Budget:
        """What is left for results while the model runs."""
        return self.budget.less(self.threads * self._thread_bytes)

    @property
    def _sample_bytes(self) -> int:
        return max(sum(self.survey.sizes.values()), 1)

    @property
    def _thread_bytes(self) -> int:
        return _WORKING_COPIES * self.batch_size * self._sample_bytes

    def batches(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, range(self.batch_size, len(rows), self.batch_size))

    def feeds(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        batching = self.survey.batching
        return batching.stack(self.source.take(batching.filled(rows)))

    def neurons(self, site: str, tensor: np.ndarray, count: int) -> np.ndarray:
        """A batch's activations as (count, neurons), without the samples that only filled it."""
        return self.survey.sites[site].neurons(tensor, self.survey.batching.fixed or count)[:count]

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
        session = Session(cut(self.model, list(picks)))
        width = sum(np.arange(self.survey.sites[site].size)[picks[site]].size for site in picks)
        values = np.zeros((len(self.source), width), np.float32)

        def run(batch: np.ndarray) -> None:
            tensors = zip(picks, session.run({**self.feeds(batch), **(extra or {})}), strict=True)
            parts = [self.neurons(site, t, len(batch))[:, picks[site]] for site, t in tensors]
            values[batch] = np.hstack(parts)

        deque(self.each_batch(run, rows, stage), maxlen=0)
        return values
