"""Divide an array into features: its elements, or patches of them."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

_ACROSS = 8  # patches along the longer side of a picture
_MAX_ELEMENTS = 1000  # of a matrix whose elements are its features


@dataclass(frozen=True)
class Patches:
    """Arrays here have any leading axes, and then those of `shape` or one of features."""

    shape: tuple[int, ...]  # of one sample
    channel: int | None  # the axis that a patch spans whole
    side: int

    @classmethod
    def of(cls, shape: tuple[int, ...], side: int | None) -> "Patches":
        shape = shape or (1,)
        if len(shape) < 3:
            small = len(shape) == 1 or math.prod(shape) <= _MAX_ELEMENTS
            return cls(shape, None, side or (1 if small else -(-max(shape) // _ACROSS)))
        channel = len(shape) - 1 if shape[-1] in (1, 3) and shape[0] not in (1, 3) else 0
        return cls(shape, channel, side or -(-int(np.delete(shape, channel).max()) // _ACROSS))

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(len(own) for own in self._lengths.values())

    @property
    def count(self) -> int:
        return math.prod(self.grid)

    def stretched(self, values: np.ndarray) -> np.ndarray:
        """From features to elements, but with one channel."""
        return self._repeated(values.reshape(*values.shape[:-1], *self._cells))

    def summed(self, values: np.ndarray) -> np.ndarray:
        """From elements to features."""
        sums = self._reduced(values)
        if self.channel is not None:
            sums = sums.sum(axis=self.channel - len(self.shape), keepdims=True)
        return sums.reshape(*sums.shape[: -len(self.shape)], -1)

    def shared(self, values: np.ndarray) -> np.ndarray:
        """From features to elements, which sum to them."""
        each = self.stretched(values / self.summed(np.ones(self.shape)))
        return np.broadcast_to(each, (*values.shape[:-1], *self.shape))

    def around(self, x: np.ndarray) -> np.ndarray:
        """Each patch filled with the mean of those that touch it, channel by channel."""
        sums, sizes = (self._reduced(own.astype(np.float64)) for own in (np.nan_to_num(x), x == x))
        margins = [(0, 0)] * sums.ndim
        for axis in self._lengths:
            margins[axis] = (1, 1)

        def touching(own: np.ndarray) -> np.ndarray:
            padded, axes = np.pad(own, margins[-own.ndim :]), tuple(self._lengths)
            windows = np.lib.stride_tricks.sliding_window_view(padded, [3] * len(axes), axes)
            return np.asarray(windows.sum(axis=tuple(range(-len(axes), 0))) - own)

        with np.errstate(invalid="ignore"):  # where all of them are missing, so is their mean
            return self._repeated(touching(sums) / touching(sizes))

    def neighbours(self, x: np.ndarray) -> Iterator[np.ndarray]:
        """For each direction, every patch filled with the next one. An edge acts as a mirror."""
        axes = [axis for axis, own in self._lengths.items() if len(own) > 1]
        for steps in filter(any, itertools.product((-1, 0, 1), repeat=len(axes))):
            moved = x
            for axis, step in zip(axes, steps, strict=True):
                places = np.arange(self.shape[axis])
                ahead, behind = places + step * self.side, places - step * self.side
                inside = (ahead >= 0) & (ahead < len(places))
                moved = moved.take(np.where(inside, ahead, behind), axis, mode="clip")
            yield moved

    @functools.cached_property
    def _lengths(self) -> dict[int, np.ndarray]:
        """Of the patches along each axis that they divide, which is counted from the end."""
        return {
            axis - len(self.shape): np.diff([*range(0, length, self.side), length])
            for axis, length in enumerate(self.shape)
            if axis != self.channel
        }

    @property
    def _cells(self) -> list[int]:
        return [len(self._lengths.get(axis, [0])) for axis in range(-len(self.shape), 0)]

    def _repeated(self, cells: np.ndarray) -> np.ndarray:
        for axis in reversed(self._lengths) if self.side > 1 else ():
            cells = cells.repeat(self._lengths[axis], axis)
        return cells

    def _reduced(self, x: np.ndarray) -> np.ndarray:
        for axis in self._lengths if self.side > 1 else ():
            x = np.add.reduceat(x, np.arange(0, self.shape[axis], self.side), axis)
        return x
