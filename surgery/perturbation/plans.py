"""A method is a plan: the coalitions to run, and how to combine what they are worth."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

MAX_COALITIONS = 2**20  # for one sample
_CHUNK = 2**20  # features of coalitions that are unpacked at a time


class TooManyError(Exception):
    """Its argument is how many coalitions the plan would have, at least."""


@dataclass(frozen=True, eq=False)
class Plan:
    features: int
    hidden: np.ndarray  # (coalitions, words): a bit for each feature that is left out; see `packed`
    combine: Callable[[np.ndarray], np.ndarray]  # linear, from (games, coalitions) to (games, any)
    # For a plan that samples: the same, to the standard errors of those values.
    errors: Callable[[np.ndarray], np.ndarray] | None = None
    nothing: int | None = None  # the empty coalition, if the values sum to the change from it

    def __len__(self) -> int:
        return len(self.hidden)


def packed(flags: np.ndarray) -> np.ndarray:
    """Along the last axis, into words of 16 bits, which NumPy sorts in linear time."""
    octets = np.packbits(flags, axis=-1, bitorder="little")
    words = np.zeros((*octets.shape[:-1], octets.shape[-1] // 2 + 1), "<u2")
    words.view(np.uint8)[..., : octets.shape[-1]] = octets
    return words[..., : max(1, -(-flags.shape[-1] // 16))].copy()


def unpacked(words: np.ndarray, features: int) -> np.ndarray:
    octets = words.view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=features, bitorder="little").view(bool)


def chunks(hidden: np.ndarray, features: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Some coalitions at a time: where they are, and (coalitions, features) which are kept."""
    step = 2 * max(1, _CHUNK // 2 // max(features, 1))  # a pair stays together
    for own in (slice(start, start + step) for start in range(0, len(hidden), step)):
        yield own, ~unpacked(hidden[own], features)


def every_coalition(features: int) -> np.ndarray:
    """From the whole to the empty one."""
    if 2**features > MAX_COALITIONS:
        raise TooManyError(2**features)
    words = np.arange(2**features, dtype="<u4").view("<u2").reshape(-1, 2)
    return words[:, : 1 + (features > 16)].copy()


def occlusion(features: int) -> Plan:
    """Li, Monroe and Jurafsky (2016), arXiv:1612.08220."""
    hidden, each = (
        packed(np.zeros((1, features), bool)).repeat(features + 1, 0),
        np.arange(features),
    )
    hidden[each + 1, each // 16] = 1 << each % 16
    return Plan(features, hidden, lambda worths: worths[:, :1] - worths[:, 1:])


def shapley(features: int) -> Plan:
    """Shapley (1953), "A Value for n-Person Games"."""
    hidden = every_coalition(features)
    # By a coalition's size: its weight as the one that a feature joins. The last entry pads.
    joined = np.array([*(joining(size, features - 1 - size) for size in range(features)), 0])

    def combine(worths: np.ndarray) -> np.ndarray:
        values = np.zeros((len(worths), features))
        for own, kept in chunks(hidden, features):
            sizes = kept.sum(axis=1, keepdims=True)
            values += worths[:, own] @ np.where(kept, joined[sizes - 1], -joined[sizes])
        return values

    return Plan(features, hidden, combine, nothing=len(hidden) - 1)


def joining(before: int, after: int) -> float:
    """The chance that in a random order some features all come before one, and others all after."""
    return 1 / ((before + after + 1) * math.comb(before + after, before))
