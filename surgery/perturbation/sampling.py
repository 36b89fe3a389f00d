"""Draw coalitions: by size, in complementary pairs, and never one twice.

Pairs cancel the interactions of two features (Covert and Lee, 2021, arXiv:2012.01536).
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from surgery.perturbation.plans import packed, unpacked

_PLENTY = 2**40  # coalitions of one size; more could not be told from endless


@dataclass(frozen=True, eq=False)
class Drawn:
    """Each coalition is followed by its complement. Neither is empty."""

    hidden: np.ndarray
    sizes: np.ndarray  # the features that each keeps
    expected: np.ndarray  # how many coalitions of that size such a draw has, on average
    undrawn: np.ndarray  # the share of them that it leaves out


def draw_pairs(features: int, shares: np.ndarray, pairs: int, rng: np.random.Generator) -> Drawn:
    """`shares` says, for each size from 0 to `features`, how much of the draw it should get."""
    sizes = np.arange(1, features // 2 + 1)
    twice = 1 + (2 * sizes == features)  # both halves of such a pair have that size
    available = np.array([min(math.comb(features, s), _PLENTY) for s in sizes.tolist()]) / twice
    expected = _filled(shares[sizes] / twice, available, pairs)
    counts = np.diff(np.floor(rng.uniform(1e-6, 1 - 1e-6) + np.cumsum([0, *expected]))).astype(int)
    hidden = [packed(np.zeros((0, features), bool))]
    for size, count in zip(sizes.tolist(), counts.tolist(), strict=True):
        kept = _distinct(features, size, count, rng)
        hidden.append(packed(np.stack([~kept, kept], axis=1).reshape(-1, features)))
    return Drawn(
        np.vstack(hidden),
        np.column_stack([sizes, features - sizes]).repeat(counts, axis=0).ravel(),
        (expected * twice).repeat(2 * counts),
        (1 - expected / available).repeat(2 * counts),
    )


def _filled(shares: np.ndarray, available: np.ndarray, total: int) -> np.ndarray:
    """In proportion to `shares`, but what one size cannot take goes to the others."""
    full = np.zeros(len(shares), bool)
    while not full.all():
        wanted = shares * (total - available[full].sum()) / shares[~full].sum()
        if not (over := ~full & (wanted >= available)).any():
            return np.where(full, available, wanted)
        full |= over
    return available


def _distinct(features: int, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, features) booleans. Of two halves, it gives the one that has the first feature."""
    fixed = int(2 * size == features)
    kept, free = np.zeros((count, features), bool), range(fixed, features)
    kept[:, :size] = True
    if math.comb(len(free), size - fixed) <= 4 * count:
        every = np.array(list(itertools.combinations(free, size - fixed)), np.intp)
        kept[:, fixed:] = False
        np.put_along_axis(kept, rng.permutation(every)[:count], True, axis=1)
        return kept
    found = packed(kept[:0])
    while missing := count - len(found):
        kept[:missing, fixed:] = rng.permuted(kept[:missing, fixed:], axis=1)
        found = np.unique(np.vstack([found, packed(kept[:missing])]), axis=0)
    return unpacked(found, features)
