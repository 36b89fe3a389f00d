"""Where the samples and the neurons lie in a tensor."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

# How samples share their axis with time or heads: in one block each (N*T), or taking turns (T*N).
Merge = Literal["blocks", "turns"]


@dataclass(frozen=True)
class Site:
    """A float tensor that depends on the input. Its neurons are numbered in C order of `shape`."""

    name: str
    dtype: str
    shape: tuple[int, ...]  # the tensor's, with 1 on the sample axis and on the pooled axes
    sample_axis: int | None  # None where the model only runs one sample at a time
    pooled: tuple[int, ...] = ()  # axes that vary in length: a neuron is a channel across them
    merge: Merge | None = None
    squeezed: bool = False  # a batch of one loses its axis

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def flat(self) -> bool:
        """Whether each sample has a plain vector here, as after a dense or a pooling layer."""
        return not self.pooled and not self.merge and self.size == max(self.shape, default=1)

    @property
    def channel(self) -> int | None:
        """The axis of the neurons, if they lie along only one."""
        axes = [a for a in range(len(self.shape)) if a != self.sample_axis and a not in self.pooled]
        return next((axis for axis in reversed(axes) if self.shape[axis] == self.size), None)

    @property
    def maps(self) -> "Site | None":
        """If it is laid out as a convolution's maps are, the same with a neuron for each map."""
        rank = len(self.shape)
        if rank < 4 or self.sample_axis or self.merge or 1 in self.pooled:
            return None
        shape = (1, self.shape[1], *[1] * (rank - 2))
        return replace(self, shape=shape, pooled=tuple(range(2, rank)))

    def by_sample(self, tensor: np.ndarray, count: int) -> np.ndarray:
        """View a batch of `count` with the samples on a new first axis."""
        axis = self.sample_axis
        if axis is None:
            return tensor[np.newaxis]
        turns = self.merge == "turns"
        split = (-1, count) if turns else (count, -1)
        parted = tensor.reshape(*tensor.shape[:axis], *split, *tensor.shape[axis + 1 :])
        return np.moveaxis(parted, axis + turns, 0)

    def neurons(self, tensor: np.ndarray, count: int, real: np.ndarray | None = None) -> np.ndarray:
        """A batch's activations, shaped (count, size). `real` is (count, tokens): not padding."""
        samples = self.by_sample(tensor, count)
        across = [*self.pooled, self.sample_axis] if self.merge else self.pooled
        if axes := tuple(axis + 1 for axis in across if axis is not None):
            share = np.ones([1] * samples.ndim, np.float32)  # of a value that is not padding
            if real is not None and not real.all():
                for axis in (axis for axis in axes if samples.shape[axis] == real.shape[1]):
                    others = [a for a in range(1, samples.ndim) if a != axis]
                    share = share * np.expand_dims(real, others)
                samples = np.where(np.asarray(share > 0, like=samples), samples, 0)
            # This also runs on CuPy's arrays, whose mean takes no mask.
            with np.errstate(invalid="ignore", over="ignore"):  # attention masks hold infinities
                samples = samples.mean(axes, dtype=np.float32)
                samples /= np.asarray(share.mean(axes), like=samples)
        return samples.reshape(count, self.size)
