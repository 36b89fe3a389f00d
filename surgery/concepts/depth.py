"""Where in a network a concept lives: each layer's best neuron, beside what luck gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.concepts.bench import Bench
from surgery.concepts.overlap import overlap, side_weights
from surgery.concepts.strata import SIDES
from surgery.runtime.workers import in_parallel

_PER_SIDE = 100  # samples: luck then gives a layer of thousands of neurons about 0.25
_MAX_NEURONS, _MAX_VALUES = 2**17, 1e8  # that are read, and that many for all the samples


@dataclass(frozen=True, eq=False)
class Depth:
    sites: Sequence[str]  # from the input to the output
    best: np.ndarray  # each site's highest score
    chance: np.ndarray | None  # and its highest with the labels shuffled
    samples: int
    drawn: int | None = None  # neurons scored in a site, if some site has more

    @property
    def home(self) -> int:
        """The site that is furthest above chance, and of equals the first."""
        return int((self.best - (0 if self.chance is None else self.chance)).argmax())


def with_shuffles(weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, list[int]]:
    """Add rows of shuffled labels to (concepts, samples) weights, and give each concept's row.

    What luck gives depends on the sizes of the two sides, so concepts alike in that share one.
    """
    sizes = [(int((own > 0).sum()), int((own < 0).sum())) for own in weights]
    distinct = list(dict.fromkeys(sizes))
    shuffled = weights[[sizes.index(own) for own in distinct]]
    for row in shuffled:
        row[row != 0] = rng.permutation(row[row != 0])
    return np.vstack([weights, shuffled]), [len(weights) + distinct.index(own) for own in sizes]


def depths(bench: Bench, labels: Mapping[str, np.ndarray], seed: int) -> dict[str, Depth]:
    """From one run over a few samples. A large site stands in by a random part of its neurons."""
    runner, rng = bench.runner, np.random.default_rng(seed)
    order = rng.permutation(len(bench.samples))  # one for all, so that the concepts share samples
    taken = np.zeros((len(labels), len(order)), np.int8)
    for row, own in zip(taken, labels.values(), strict=True):
        for side in SIDES:
            row[order[own[order] == side][:_PER_SIDE]] = side
    rows = np.flatnonzero(taken.any(axis=0))
    weights, shuffles = with_shuffles(np.stack([side_weights(own[rows]) for own in taken]), rng)

    sizes = {name: runner.survey.sites[name].size for name in bench.frontiers}
    held = sum(values.nbytes for values in bench.values.values())
    room = min(_MAX_VALUES, runner.spare.less(held).free / 8) / len(rows)
    most = _fair_share(list(sizes.values()), int(min(_MAX_NEURONS, room)))
    picks = {name: np.sort(rng.choice(n, min(n, most), replace=False)) for name, n in sizes.items()}
    values = runner.reader(picks, stage="Reading every layer")(bench.samples, rows)
    starts = np.cumsum([0, *map(len, picks.values())])[:-1]
    best = list(in_parallel(lambda own: np.maximum.reduceat(overlap(values, own), starts), weights))
    drawn = most if most < max(sizes.values()) else None
    return {
        name: Depth(list(sizes), best[n], best[shuffles[n]], int(abs(taken[n]).sum()), drawn)
        for n, name in enumerate(labels)
    }


def _fair_share(sizes: list[int], total: int) -> int:
    """The most that each may have, if the small ones leave what they cannot use to the rest."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := total // (len(sizes) - done)):
            return max(share, 1)
        total -= size
    return max(sizes)
