"""Try out neuron sets by running only the part of the model that they can change."""

import functools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from surgery.graph.cut import crossing, cut, with_masks
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.graph.splice import Patch
from surgery.graph.walk import downstream
from surgery.runtime.runner import ALL, Runner
from surgery.runtime.session import Feeds, RunError, Session

_STACKED_BYTES = 32e6
_COPIES = 3  # of the activations: all samples, the fitting ones, and those in a trial
_ELEMENT_COST = 100  # multiplications that layers typically spend on each value that they read


@dataclass(frozen=True, eq=False)
class Cached:
    """Some samples, run as far as the tail's start."""

    parts: list[tuple[Feeds, np.ndarray]]  # feeds, and their rows
    stacked: bool

    @functools.cached_property
    def order(self) -> np.ndarray:
        """Puts the parts' samples, which may be grouped by length, back in the order of rows."""
        return np.argsort(np.concatenate([rows for _, rows in self.parts]))


class Tail:
    """The model from the candidate sites to its scores.

    The candidates' neurons are numbered together, site after site.
    """

    def __init__(
        self, runner: Runner, sites: Sequence[Site], scores: str, rows: np.ndarray
    ) -> None:
        """Runs the whole model once on `rows`, the only samples that can be used later."""
        self.sites, self._runner, self._scores = sites, runner, scores
        self.bounds = np.cumsum([0, *(site.size for site in sites)])
        names = [site.name for site in sites]
        self._kept = crossing(runner.model, names, [scores])
        tail = cut(runner.model, [scores], {n: runner.survey.dtypes[n] for n in self._kept})
        masked, self._controls = with_masks(tail, sites)
        self._session = Session(masked)
        changed = downstream(runner.model.proto.graph, names)
        self.cost, self.model_cost = _cost(tail, runner, changed), _cost(runner.model, runner, None)

        width = int(self.bounds[-1]) + runner.survey.sites[scores].size
        runner.spare.require(_COPIES * 4 * len(rows) * width, "Choosing among these neurons")
        values = runner.collect(dict.fromkeys([*names, scores], ALL), rows, "Running the model")
        self.activations, self.scores = np.hsplit(values, self.bounds[-1:])
        self._stackable = self._stacks(rows[:4])

    def cache(self, rows: np.ndarray) -> Cached:
        """`rows` is in rising order."""
        if self._stackable:
            return self._stacked(rows)
        runner = self._runner
        size = runner.kept_bytes(self._kept, rows)
        runner.spare.less(self.activations.nbytes).require(size, "Trying these neurons")
        trunk = Session(cut(runner.model, self._kept))

        def run(batch: np.ndarray) -> tuple[Feeds, np.ndarray]:
            tensors = (tensor.copy() for tensor in trunk.run(runner.feeds(batch)))
            return dict(zip(self._kept, tensors, strict=True)), batch

        return Cached(list(runner.each_batch(run, rows, "Running the model")), stacked=False)

    def run(self, cached: Cached, neurons: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The scores with these neurons overwritten, except where the value is NaN."""
        mask, written = np.zeros(self.bounds[-1], bool), np.zeros(self.bounds[-1], np.float32)
        mask[neurons], written[neurons] = ~np.isnan(values), values
        controls = {}
        for site, start, names in zip(self.sites, self.bounds, self._controls, strict=False):
            own = slice(start, start + site.size)
            controls[names[0]] = mask[own].reshape(site.shape)
            controls[names[1]] = written[own].reshape(site.shape).astype(site.dtype, copy=False)
        answers = []
        for feeds, rows in cached.parts:
            (tensor,) = self._session.run({**feeds, **controls})
            if cached.stacked:
                answers.append(tensor.reshape(len(rows), -1))
            else:
                answers.append(self._runner.neurons(self._scores, tensor, rows))
        scores: np.ndarray = np.concatenate(answers, dtype=np.float32)[cached.order]
        return scores

    def site_of(self, neurons: np.ndarray) -> np.ndarray:
        """Each neuron's place in `sites`."""
        return np.searchsorted(self.bounds, neurons, side="right") - 1

    def patches(self, neurons: np.ndarray, values: np.ndarray) -> tuple[Patch, ...]:
        """Split sorted neurons, and their (2, neurons) values, by site."""
        places = self.site_of(neurons)
        return tuple(
            Patch(site, neurons[own] - self.bounds[place], values[:, own])
            for place, site in enumerate(self.sites)
            if (own := places == place).any()
        )

    def _stacked(self, rows: np.ndarray) -> Cached:
        """Build large batches straight from the activations, without running the model again."""
        parts: list[tuple[Feeds, np.ndarray]] = []
        count = int(np.ceil(4 * len(rows) * self.bounds[-1] / _STACKED_BYTES))
        for part in np.array_split(rows, min(count, len(rows))):
            feeds = {}
            for site, start in zip(self.sites, self.bounds, strict=False):
                if site.name in self._kept:
                    values = self.activations[part, start : start + site.size].astype(site.dtype)
                    feeds[site.name] = np.concatenate(
                        values.reshape(-1, *site.shape), site.sample_axis or 0
                    )
            parts.append((feeds, part))
        return Cached(parts, stacked=True)

    def _stacks(self, rows: np.ndarray) -> bool:
        """Whether that gives the right scores. A head may take batches that its model won't."""
        whole = {site.name for site in self.sites if not site.pooled and not site.merge}
        plain = self._runner.survey.sites[self._scores].flat
        if plain and whole.issuperset(self._kept) and not self._runner.survey.alone:
            with suppress(RunError, ValueError):
                scores = self.run(self._stacked(rows), np.empty(0, np.intp), np.empty(0))
                return np.allclose(scores, self.scores[rows], 1e-3, 1e-4)
        return False


def _cost(part: Model, runner: Runner, tensors: set[str] | None) -> int:
    """Roughly the multiplications for one sample. Only the order of size matters."""
    weights = sum(math.prod(tensor.dims) for tensor in part.proto.graph.initializer)
    sizes = (size for name, size in runner.survey.sizes.items() if not tensors or name in tensors)
    return weights + _ELEMENT_COST * sum(sizes) // 4
