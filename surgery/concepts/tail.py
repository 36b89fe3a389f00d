"""Run only the part of a model that an edit can change."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from surgery.graph.cut import crossing, cut, with_entries
from surgery.graph.edits import Edit
from surgery.graph.splice import splice
from surgery.graph.walk import downstream, fresh_prefix
from surgery.runtime.runner import Runner
from surgery.runtime.session import Feeds, RunError, Session
from surgery.runtime.workers import Result, in_parallel

Values = Mapping[str, np.ndarray]  # for some sites, (samples, neurons)

_STACKED_BYTES = 32e6
_ELEMENT_COST = 100  # multiplications that layers typically spend on each value that they read


@dataclass(frozen=True, eq=False)
class Part:
    """Some samples, run as far as the tail's start."""

    rows: np.ndarray
    feeds: Feeds


class Tail:
    """The model from some sites to the `wanted` tensors."""

    def __init__(
        self,
        runner: Runner,
        sites: Sequence[str],
        wanted: Sequence[str],
        known: Values,
        rows: np.ndarray,
    ) -> None:
        """`known` has activations for `rows`. Where they suffice, the rest never runs again."""
        self._sites, self._wanted, self._known = sites, wanted, known
        self._kept = crossing(runner.model, sites, wanted)
        self._runner = runner.knowing(self._kept)
        dtypes = {name: self._runner.survey.dtypes[name] for name in self._kept}
        self.model, self._entries = with_entries(cut(runner.model, wanted, dtypes), self._kept)
        self._trunk: Session | None = None
        self._loading, self._stacked = threading.Lock(), True
        self._stacked = self._stacks(rows[:4])

    @classmethod
    def after(cls, runner: Runner, switches: Sequence[Sequence[Edit]], wanted: str) -> "Tail":
        """From these switches on, where no activations are known."""
        sites = list(dict.fromkeys(edit.site.name for edits in switches for edit in edits))
        return cls(runner, sites, [wanted], {}, np.arange(1))

    @property
    def costs(self) -> tuple[int, int]:
        """Roughly the multiplications for one sample: in the tail, and in the whole model."""
        whole, sizes = self._runner.model, self._runner.survey.sizes
        changed = downstream(whole.proto.graph, self._sites)
        own, every = (
            sum(math.prod(tensor.dims) for tensor in model.proto.graph.initializer)
            + _ELEMENT_COST * sum(sizes.get(name, 0) for name in names) // 4
            for model, names in ((self.model, changed), (whole, set(sizes)))
        )
        return own, every

    @property
    def repeats(self) -> bool:
        """Whether it takes any number of samples, all along the first axis."""
        sites = self._runner.survey.sites
        return self._stacked and all(
            sites[n].sample_axis == 0 for n in (*self._kept, *self._sites, *self._wanted)
        )

    def cache(self, rows: np.ndarray) -> list[Part]:
        if not self._stacked:
            size = self._runner.kept_bytes(self._kept, rows)
            held = sum(values.nbytes for values in self._known.values())
            self._runner.spare.less(held).require(size, "Trying these neurons")

        def copied(part: Part) -> Part:  # or it would keep the session's memory alive
            return Part(part.rows, {name: tensor.copy() for name, tensor in part.feeds.items()})

        return list(self._each_part(copied, rows))

    def run(self, session: Session, part: Part, controls: Feeds) -> list[np.ndarray]:
        """The wanted tensors as (rows, neurons), from a session of `model` or of an edit of it."""
        tensors = zip(self._wanted, session.run({**part.feeds, **controls}), strict=True)
        if self._stacked:
            return [tensor.reshape(len(part.rows), -1) for _, tensor in tensors]
        return [self._runner.neurons(name, tensor, part.rows) for name, tensor in tensors]

    def begin(self, rows: np.ndarray) -> Part:
        """Run one batch as far as the tail's start."""
        with self._loading:
            self._trunk = self._trunk or Session(cut(self._runner.model, self._kept))
        tensors = self._trunk.run(self._runner.feeds(rows))
        return Part(rows, dict(zip(self._entries.values(), tensors, strict=True)))

    def switched(
        self, switches: Sequence[Sequence[Edit]]
    ) -> Callable[[Part, np.ndarray], list[np.ndarray]]:
        """Splice switches in as a file would have them. Gives `run`, for their positions."""
        proto = self.model.copy_proto()
        prefix = fresh_prefix(proto.graph, "switch")
        # One position serves the whole batch, so no site needs to know the batch's size.
        named = {
            f"{prefix}{place}": [replace(e, site=replace(e.site, squeezed=False)) for e in edits]
            for place, edits in enumerate(switches)
        }
        splice(proto.graph, named, None, required=True, baked={}, probes={})
        session = Session(self.model.edited(proto))

        def run(part: Part, setting: np.ndarray) -> list[np.ndarray]:
            positions = setting.astype(np.int64)[:, np.newaxis]
            return self.run(session, part, dict(zip(named, positions, strict=True)))

        return run

    def what_if(
        self, switches: Sequence[Sequence[Edit]], settings: np.ndarray
    ) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
        """From rows that rise, to each wanted tensor as (settings, rows, neurons).

        `settings` is (settings, switches) positions.
        """
        switched, sites = self.switched(switches), self._runner.survey.sites

        def ask(rows: np.ndarray) -> dict[str, np.ndarray]:
            shapes = {name: (len(settings), len(rows), sites[name].size) for name in self._wanted}
            found = {name: np.empty(shape, np.float32) for name, shape in shapes.items()}

            def run(part: Part) -> None:
                places = np.searchsorted(rows, part.rows)
                for number, setting in enumerate(settings):
                    for name, values in zip(found, switched(part, setting), strict=True):
                        found[name][number, places] = values

            deque(self._each_part(run, rows), maxlen=0)
            return found

        return ask

    def _each_part(self, work: Callable[[Part], Result], rows: np.ndarray) -> Iterator[Result]:
        runner = self._runner
        if self._stacked:
            size = 4 * len(rows) * sum(runner.survey.sites[name].size for name in self._kept)
            parts = np.array_split(rows, min(math.ceil(size / _STACKED_BYTES), len(rows)))
            return in_parallel(lambda own: work(self._stack(own)), parts, runner.threads)
        return runner.each_batch(lambda own: work(self.begin(own)), rows, "Trying switches")

    def _stack(self, rows: np.ndarray) -> Part:
        """Build a large batch straight from the known activations."""
        feeds = {}
        for name, entry in self._entries.items():
            site = self._runner.survey.sites[name]
            values = self._known[name][rows].astype(site.dtype).reshape(-1, *site.shape)
            axis = site.sample_axis or 0
            feeds[entry] = np.moveaxis(values.squeeze(axis + 1), 0, axis).copy()
        return Part(rows, feeds)

    def _stacks(self, rows: np.ndarray) -> bool:
        """Whether that gives the right results. A head may take batches that its model won't."""
        survey, names = self._runner.survey, {*self._kept, *self._wanted}
        if survey.alone or not names.issubset(self._known):
            return False
        if any(survey.sites[name].pooled or survey.sites[name].merge for name in names):
            return False
        with suppress(RunError, ValueError):
            found = self.run(Session(self.model), self._stack(rows), {})
            expected = (self._known[name][rows] for name in self._wanted)
            return all(np.allclose(a, b, 1e-3, 1e-4) for a, b in zip(found, expected, strict=True))
        return False
