"""The scores that need each neuron's values in order: rank correlation and best threshold.

Each value becomes an integer that sorts like it, with its sample's side in the last bit. NumPy's
vectorised sort then orders values and sides together, and one walk gives both scores. Two values
that differ only in their last bit count as tied.
"""

import numpy as np
from numba import njit, uint64

from surgery.concepts.kinds import Metric

_TILE_VALUES = 2**16  # keys that stay in the second-level cache from packing to walking
_LINE = 16
_INFINITE = 0x7F800000

_kernel = njit(nogil=True, cache=True, error_model="numpy")


def rank_scores(
    values: np.ndarray, labels: np.ndarray, start: int, count: int
) -> dict[Metric, np.ndarray]:
    """Spearman's absolute correlation with presence, and the best threshold's accuracy.

    `values` is C-ordered float32 (samples, neurons), with these neurons from column `start`. Both
    sides count equally in the accuracy. A neuron with a value that is not finite scores at chance.
    """
    rows = np.flatnonzero(labels)
    present = (labels[rows] > 0).astype(np.int32)
    tile = max(_TILE_VALUES // len(rows) // _LINE, 1) * _LINE
    keys, scores = np.empty((tile, len(rows)), np.int32), np.empty((2, count), np.float32)
    for first in range(0, count, tile):
        own = keys[: min(tile, count - first)]
        _pack(own, values.view(np.int32), start + first, rows, present)
        own.sort()
        _walk(scores, first, own, present.sum())
    return {"spearman": scores[0], "accuracy": scores[1]}


@_kernel
def _pack(
    keys: np.ndarray, bits: np.ndarray, column: int, rows: np.ndarray, present: np.ndarray
) -> None:
    for first in range(0, len(keys), _LINE):
        for sample in range(uint64(len(rows))):
            row, side = uint64(rows[sample]), present[sample]
            for lane in range(uint64(first), uint64(min(first + _LINE, len(keys)))):
                value = bits[row, uint64(column) + lane]
                size = value & 0x7FFFFFFE
                keys[lane, sample] = (-size if value < 0 else size) | side


@_kernel
def _walk(scores: np.ndarray, first: int, keys: np.ndarray, present: int) -> None:
    total = keys.shape[1]
    absent = total - present
    for lane in range(len(keys)):
        line = keys[lane]
        # `lead` is how far the present side is ahead so far, in units of 1 / (present x absent).
        lead = widest = area = last_lead = last_end = 0
        cubes = 0.0
        for end in range(1, total + 1):
            key = line[uint64(end - 1)]
            lead += (key & 1) * total - present
            if end == total or (key ^ line[uint64(end)]) > 1 or (key ^ line[uint64(end)]) < 0:
                tied = end - last_end
                area += tied * (lead + last_lead)
                cubes += float(tied * tied) * tied
                widest = max(widest, abs(lead))
                last_lead, last_end = lead, end
        spread = (float(total) ** 3 - cubes) / 3 * present * absent * total
        usable = spread > 0 and line[0] > -_INFINITE + 1 and line[total - 1] < _INFINITE
        scores[0, first + lane] = abs(area) / np.sqrt(spread) if usable else 0
        scores[1, first + lane] = 0.5 + widest / (2 * present * absent) if usable else 0.5
