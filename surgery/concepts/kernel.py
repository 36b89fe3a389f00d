"""The numba kernels behind the overlap score. `overlap.py` says what they compute.

The kernels release the GIL, so threads run them on different neurons. Their inner loops are
shaped for the vectoriser: they run along memory, and use unsigned indexes, which need no check
for negative values.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types, uint64
from numba.extending import intrinsic

NODES = 64
# Rows of `stats`. A value's place on its neuron's grid is value * SCALE - SHIFT. FIRST and SECOND
# are sums of |weight| times the place, and times its square.
LOW, HIGH, SCALE, SHIFT, FIRST, SECOND = STATS = range(6)

_TILE = 64  # neurons whose histograms fit the first-level cache together
_BLOCK = 512  # neurons read from memory together, in runs long enough to be prefetched
_SPAN = NODES - 2  # steps that a range may cover, wherever it starts between two nodes
_NARROWEST = 1 / 31  # the least bandwidth, as a share of the range: over one step of the grid
_BINNING_VARIANCE = 1 / 8  # what sharing a value between two nodes has already smoothed
_REACH = 3.25  # bandwidths at which the Gaussian is cut off
_PAD = 128  # above _REACH * _SPAN / 2, as no bandwidth exceeds half the range

_kernel = njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "reassoc"})


@_kernel
def add_samples(
    histograms: np.ndarray,
    stats: np.ndarray,
    values: np.ndarray,
    start: int,
    rows: np.ndarray,
    weights: np.ndarray,
    seen: float,
) -> None:
    """Add `values[rows, start:]` to the histograms. `seen` is the sum of |weight| added before."""
    ranges = np.empty((2, _BLOCK), np.float32)
    # Summing each call apart keeps small weights from being rounded away.
    fresh = np.empty(_TILE * NODES, np.float32)
    sums = np.empty((SECOND + 1, _TILE), np.float32)
    shares, cells = np.empty(2 * _TILE, np.float32), np.empty(_TILE, np.uint32)
    for block in range(0, len(histograms), _BLOCK):
        count = min(_BLOCK, len(histograms) - block)
        _find_ranges(ranges, values, start + block, count, rows)
        for place in range(count):
            _fit_grid(
                histograms, stats, block + place, ranges[LOW, place], ranges[HIGH, place], seen
            )
        for tile in range(block, block + count, _TILE):
            lanes = min(_TILE, block + count - tile)
            fresh[:] = 0
            for lane in range(lanes):
                sums[SCALE, lane] = stats[SCALE, tile + lane]
                sums[SHIFT, lane] = stats[SHIFT, tile + lane]
                sums[FIRST, lane] = sums[SECOND, lane] = 0
            for sample in range(len(rows)):
                row, weight = uint64(rows[sample]), weights[sample]
                for lane in range(uint64(lanes)):
                    value = values[row, uint64(start + tile) + lane]
                    at = value * sums[SCALE, lane] - sums[SHIFT, lane]
                    sums[FIRST, lane] += abs(weight) * at  # NaN once any value is not finite
                    sums[SECOND, lane] += abs(weight) * at * at
                    node = np.int32(_least(_most(at, np.float32(0)), np.float32(_SPAN)))
                    share = weight * (at - np.float32(node))
                    shares[lane + lane], shares[lane + lane + uint64(1)] = weight - share, share
                    cells[lane] = np.int32(lane) * NODES + node
                for lane in range(uint64(lanes)):
                    _add_pair(fresh, uint64(cells[lane]), shares, lane + lane)
            for lane in range(lanes):
                neuron = uint64(tile + lane)
                stats[FIRST, neuron] += sums[FIRST, lane]
                stats[SECOND, neuron] += sums[SECOND, lane]
                for node in range(NODES):
                    histograms[neuron, node] += fresh[uint64(lane * NODES + node)]


@_kernel
def _find_ranges(
    ranges: np.ndarray, values: np.ndarray, start: int, count: int, rows: np.ndarray
) -> None:
    ranges[LOW], ranges[HIGH] = np.inf, -np.inf
    for sample in range(0, len(rows), 2):
        one, other = uint64(rows[sample]), uint64(rows[min(sample + 1, len(rows) - 1)])
        for lane in range(uint64(count)):
            a, b = values[one, uint64(start) + lane], values[other, uint64(start) + lane]
            ranges[LOW, lane] = _least(_least(a, b), ranges[LOW, lane])
            ranges[HIGH, lane] = _most(_most(a, b), ranges[HIGH, lane])


@_kernel
def _fit_grid(
    histograms: np.ndarray, stats: np.ndarray, neuron: int, low: float, high: float, seen: float
) -> None:
    """Widen a neuron's range. If it outgrows its grid, move it to the finest one that holds it."""
    old_low, old_scale, old_shift = stats[LOW, neuron], stats[SCALE, neuron], stats[SHIFT, neuron]
    low = np.float64(_least(low, old_low) if seen else low)
    high = np.float64(_most(high, stats[HIGH, neuron]) if seen else high)
    stats[LOW, neuron], stats[HIGH, neuron] = low, high
    if not 0 < high - low < np.inf:
        return  # SCALE stays 0 while a neuron is constant, which puts it all on node 0

    # No finer than float32 can tell apart, so that SCALE and SHIFT are exact.
    finest = max((high - low) * (1 / _SPAN), max(-low, high) * 2.0**-23, 2.0**-126)
    bits = np.float64(finest).view(np.int64) + (1 << 52) - 1  # round up to a power of two
    scale = 1 / np.int64(bits >> 52 << 52).view(np.float64)
    bottom, top = np.floor(low * scale), np.ceil(high * scale)
    if scale == old_scale and old_shift <= bottom and top < old_shift + NODES:
        return
    shift = bottom - np.floor((NODES - 1 - (top - bottom)) / 2)  # room to grow both ways
    stats[SCALE, neuron], stats[SHIFT, neuron] = scale, shift
    if not seen:
        return

    stretch = scale / old_scale if old_scale else 0.0
    offset = (old_shift * stretch if old_scale else old_low * scale) - shift
    old = histograms[neuron].copy()
    histograms[neuron] = 0
    for node in range(NODES):
        at = node * stretch + offset
        below = uint64(np.int32(_least(_most(at, 0.0), float(_SPAN))))
        share = old[node] * np.float32(at - below)
        histograms[neuron, below] += old[node] - share
        histograms[neuron, below + uint64(1)] += share
    first, second = stats[FIRST, neuron] * stretch, stats[SECOND, neuron] * stretch**2
    stats[FIRST, neuron] = first + seen * offset
    stats[SECOND, neuron] = second + 2 * first * offset + seen * offset**2


@_kernel
def score_histograms(histograms: np.ndarray, stats: np.ndarray, shrink: float) -> np.ndarray:
    """Smooth each histogram and take half its L1 norm. `shrink` is n ** -0.2."""
    scores = np.zeros(len(histograms), np.float32)
    padded = np.zeros(NODES + 4 * _PAD, np.float32)
    smooth = np.empty(NODES + 2 * _PAD, np.float32)
    for neuron in range(uint64(len(histograms))):
        if not (stats[SCALE, neuron] and np.isfinite(stats[SECOND, neuron])):
            continue
        gap = np.float32(0)
        for node in range(NODES):
            padded[2 * _PAD + node] = histograms[neuron, node]
            gap += histograms[neuron, node] * np.float32(np.int32(node))
        # FIRST is the sum of the two sides' means, and `gap` is their difference.
        variance = stats[SECOND, neuron] / 2 - (stats[FIRST, neuron] ** 2 + gap**2) / 4
        steps = (np.float64(stats[HIGH, neuron]) - stats[LOW, neuron]) * stats[SCALE, neuron]
        squared = max(variance * shrink**2, (steps * _NARROWEST) ** 2) - _BINNING_VARIANCE
        squared = _least(_most(squared, 0.25), (_SPAN / 2) ** 2)

        radius = int(_REACH * math.sqrt(squared))
        left = uint64(2 * _PAD - radius)
        length = uint64((NODES + 2 * radius + 31) // 32 * 32)
        for node in range(length):
            smooth[node] = padded[left + node]
        # Gaussian taps by recurrence, two to a sweep.
        ratio = np.exp(np.float32(-0.5 / squared))
        decay, far, mass = ratio * ratio, np.float32(1), 1.0
        for offset in range(1, radius + 1, 2):
            near = far * ratio
            far = near * ratio * decay
            ratio *= decay * decay
            mass += 2 * (near + far)
            before, after, one = left - uint64(offset), left + uint64(offset), uint64(1)
            for node in range(length):
                inner = padded[before + node] + padded[after + node]
                outer = padded[before + node - one] + padded[after + node + one]
                smooth[node] += near * inner + far * outer
        total = np.float32(0)
        for node in range(length):
            total += abs(smooth[node])
        scores[neuron] = min(total / mass / 2, 1)
    return scores


# These compile to one instruction each, and give `other` for NaN.
@njit(cache=True)
def _least(value: Any, other: Any) -> Any:
    return value if value < other else other


@njit(cache=True)
def _most(value: Any, other: Any) -> Any:
    return value if value > other else other


@intrinsic
def _add_pair(_: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """`target[at : at + 2] += source[start : start + 2]` as one load, add and store."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = ir.VectorType(ir.FloatType(), 2)
        addresses = []
        for place in (0, 2):
            array = context.make_array(signature.args[place])(context, builder, arguments[place])
            address = builder.gep(array.data, [arguments[place + 1]])
            addresses.append(builder.bitcast(address, pair.as_pointer()))
        total = builder.fadd(*(builder.load(address, align=4, typ=pair) for address in addresses))
        builder.store(total, addresses[0], align=4)

    return types.void(target, at, source, start), generate
