"""Run plans: make the masked inputs a batch at a time, and run none of them twice."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from surgery.attribution.parts import Aim
from surgery.perturbation.game import Deal, Task, Turns
from surgery.perturbation.plans import Plan, packed, unpacked
from surgery.runtime.workers import in_parallel

_BLOCK = 2**18  # worths that are held at a time, unless one plan has more


@dataclass(frozen=True, eq=False)
class Request:
    deal: Deal
    places: np.ndarray  # among its rows
    live: np.ndarray  # (places, plan.features): the features that the plan is about
    plan: Plan


@dataclass(frozen=True, eq=False)
class Played:
    request: Request
    values: np.ndarray  # (places, any)
    errors: np.ndarray  # their standard errors
    starts: np.ndarray  # (places,) the worth of the plan's empty coalition, or else NaN
    evaluations: np.ndarray


def play(
    requests: Iterable[Request],
    aim: Aim,
    scores: np.ndarray,
    undrawn: float,
    threads: int,
    advance: Callable[[float], None],
) -> Iterator[Played]:
    """`scores` are the samples' own. `advance` is told how many more of them are done."""
    parts = (part for request in requests for part in _split(request))
    blocks = (_Block(part, draws, aim, scores) for part in parts for draws in _draws(part))
    # One stream of tasks, so that no core waits at the end of a block.
    tasks = ((block, task) for block in blocks for task in block.tasks())
    done = in_parallel(lambda own: (own[0], own[1]()), tasks, threads)

    def finished() -> Iterator[_Block]:
        for block, own in itertools.groupby(done, lambda own: own[0]):
            for _, turns in own:
                advance(block.share(turns))
            yield block

    for request, own in itertools.groupby(finished(), lambda block: block.request):
        yield _result(request, own, scores[request.deal.rows[request.places]], undrawn)


def _split(request: Request) -> Iterator[Request]:
    step = max(1, _BLOCK // (request.plan.hidden.size * request.deal.differs.shape[1]))
    for own in (slice(at, at + step) for at in range(0, len(request.places), step)):
        yield Request(request.deal, request.places[own], request.live[own], request.plan)


def _draws(request: Request) -> list[np.ndarray]:
    count = request.deal.differs.shape[1]
    parts = -(-count * request.plan.hidden.size // _BLOCK)
    return np.array_split(np.arange(count), min(parts, count))


def _result(
    request: Request, blocks: Iterable["_Block"], scores: np.ndarray, undrawn: float
) -> Played:
    plan, count = request.plan, len(request.places)
    each, total, evaluations = [], np.zeros((count, len(plan))), np.zeros(count, int)
    for block in blocks:
        changes = block.changes()
        combined = plan.combine(changes.reshape(-1, len(plan)))
        each.append(combined.reshape(*changes.shape[:2], combined.shape[1]))
        total += changes.sum(axis=1)
        evaluations += block.evaluations
    values = np.concatenate(each, axis=1)
    draws = values.shape[1]
    variances = undrawn * values.var(axis=1) / max(draws - 1, 1)
    if plan.errors:
        variances += plan.errors(total / draws) ** 2
    starts = scores + (np.nan if plan.nothing is None else total[:, plan.nothing] / draws)
    return Played(request, values.mean(axis=1), np.sqrt(variances), starts, evaluations)


class _Block:
    """A plan's coalitions, for some samples and some of their stand-ins."""

    def __init__(self, request: Request, draws: np.ndarray, aim: Aim, scores: np.ndarray) -> None:
        self.request, self._draws, self._aim, self._scores = request, draws, aim, scores
        differs = request.deal.differs[np.ix_(request.places, draws)]
        differs = np.take_along_axis(differs, request.live[:, np.newaxis], axis=2)
        self._shape = (*differs.shape[:2], len(request.plan))
        self._cells, self._turn_of = _distinct(request.plan, differs)
        self._changes = np.zeros(len(self._cells) + 1)  # the last is for a sample as it is

    @property
    def evaluations(self) -> np.ndarray:
        count, draws, coalitions = self._shape
        return np.bincount(self._cells // (draws * coalitions), minlength=count)

    def share(self, turns: int) -> float:
        whole = self._shape[0] * self._shape[1] / self.request.deal.differs.shape[1]
        return float(whole * (turns / len(self._cells) if turns else 1))

    def tasks(self) -> list[Task]:
        deal, plan, live = self.request.deal, self.request.plan, self.request.live
        samples, draws, coalitions = np.unravel_index(self._cells, self._shape)
        places, features = self.request.places[samples], deal.differs.shape[2]

        def hidden(turns: np.ndarray) -> np.ndarray:
            own = unpacked(plan.hidden[coalitions[turns]], plan.features)
            if plan.features == features:
                return own
            every = np.zeros((len(turns), features), bool)
            np.put_along_axis(every, live[samples[turns]], own, axis=1)
            return every

        def record(turns: np.ndarray, scores: np.ndarray) -> None:
            rows = deal.rows[places[turns]]
            self._changes[turns] = self._aim.pick(rows, scores) - self._scores[rows]

        turns = Turns(places, self._draws[draws], hidden, record)
        return deal.tasks(turns) if len(places) else [lambda: 0]

    def changes(self) -> np.ndarray:
        """(samples, draws, coalitions), from each sample's own score."""
        return np.asarray(self._changes[self._turn_of].reshape(self._shape))


def _distinct(plan: Plan, differs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coalitions are the same to a game if they differ only in features that equal their stand-ins.

    Of the cells of (samples, draws, coalitions), gives those to run, sample by sample. Also gives
    each cell's place among them, which is -1 if it leaves the sample as it is.
    """
    keys = (
        plan.hidden.T[:, np.newaxis]
        & packed(differs).reshape(-1, plan.hidden.shape[1]).T[..., np.newaxis]
    )
    cells = np.arange(keys[0].size).reshape(keys[0].shape)
    if not differs.all():
        cells = cells[:, :1] + np.lexsort(keys)
        keys = keys.reshape(len(keys), -1)[:, cells]
    changes = keys.any(axis=0)
    fresh = changes.copy()
    fresh[:, 1:] &= (keys[..., 1:] != keys[..., :-1]).any(axis=0)
    turn_of = np.empty(cells.size, np.intp)
    turn_of[cells.ravel()] = np.where(changes.ravel(), fresh.cumsum() - 1, -1)
    return cells[fresh], turn_of
