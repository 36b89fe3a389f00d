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

from surgery.concepts.definition import NARROWEST, NODES

MAX_GROUP = 2047  # samples whose count and fractions fit in one cell
# Rows of `stats`. A value's place on its neuron's grid is value * SCALE - SHIFT. FIRST and SECOND
# are sums of |weight| times the place, and times its square.
LOW, HIGH, SCALE, SHIFT, FIRST, SECOND = STATS = range(6)

_TILE = 64  # neurons whose cells fit the first-level cache together
_LINE = 16  # values in a cache line
# A cell counts the values just above one node in its high bits, and sums how far above they are
# in the rest, in 512ths of a step. One integer addition then bins a value.
_FRACTION_BITS, _COUNT_SHIFT = 9, 20
_FRACTIONS = 1 << _FRACTION_BITS

_SPAN = NODES - 2  # steps that a range may cover, wherever it starts between two nodes
_BINNING_VARIANCE = 1 / 8  # what sharing a value between two nodes has already smoothed
_REACH = 3.0  # bandwidths at which the Gaussian is cut off
_WIDE = 5.0  # a squared bandwidth, in steps, that still covers a step of a grid half as fine
_PAD = 112  # zeros for twice the widest reach: no bandwidth exceeds half the range

_kernel = njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
# Free to reorder sums. Nothing that could overflow if reordered may go in one of these.
_summing_kernel = njit(nogil=True, cache=True, fastmath={"contract", "reassoc"})


@_kernel
def add_samples(
    histograms: np.ndarray,
    stats: np.ndarray,
    values: np.ndarray,
    start: int,
    rows: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    seen: float,
) -> None:
    """Add `values[rows, start:]` to the histograms. `seen` is the sum of |weight| added before.

    The rows come in groups: `rows[bounds[g] : bounds[g + 1]]` have the weight `weights[g]`.
    """
    ranges, grid = np.empty((3, _TILE), np.float32), np.empty((2, _TILE), np.float32)
    cells, entries = np.zeros(_TILE * NODES + 1, np.int32), np.empty((2, _TILE), np.int32)
    for tile in range(0, len(histograms), _TILE):
        lanes, column = uint64(min(_TILE, len(histograms) - tile)), uint64(start + tile)
        _find_ranges(ranges, values, column, lanes, rows)
        for lane in range(lanes):
            neuron = uint64(tile) + lane
            low, high = ranges[0, lane], ranges[1, lane] if ranges[2, lane] == 0 else np.inf
            _fit_grid(histograms, stats, neuron, low, high, seen)
            grid[0, lane], grid[1, lane] = stats[SCALE, neuron], stats[SHIFT, neuron]

        for group in range(len(weights)):
            for sample in range(bounds[group], bounds[group + 1]):
                row = uint64(rows[sample])
                for ahead in range(_TILE, 2 * _TILE, _LINE):  # the next tile, while this one bins
                    _prefetch(values, row * uint64(values.shape[1]) + column + uint64(ahead))
                for lane in range(lanes):
                    place = values[row, column + lane] * grid[0, lane] - grid[1, lane]
                    # NaN becomes 0, and the mask keeps any other value inside its neuron's cells.
                    fixed = np.int32(_most(place, np.float32(0)) * np.float32(_FRACTIONS))
                    entries[0, lane] = np.int32(lane) * NODES + (
                        fixed >> _FRACTION_BITS & NODES - 1
                    )
                    entries[1, lane] = (fixed & _FRACTIONS - 1) | 1 << _COUNT_SHIFT
                for lane in range(lanes):
                    cells[np.uint32(entries[0, lane]) + uint64(1)] += entries[1, lane]
            _empty_cells(histograms, stats, uint64(tile), lanes, cells, weights[group])


@_kernel
def _find_ranges(
    ranges: np.ndarray, values: np.ndarray, column: int, lanes: int, rows: np.ndarray
) -> None:
    """Fill three rows: the least values, the greatest, and 0 unless some value is NaN."""
    for lane in range(_TILE):
        ranges[0, lane], ranges[1, lane], ranges[2, lane] = np.inf, -np.inf, 0
    last = len(rows) - 1
    for sample in range(0, len(rows), 4):
        first, second = uint64(rows[sample]), uint64(rows[min(sample + 1, last)])
        third, fourth = uint64(rows[min(sample + 2, last)]), uint64(rows[min(sample + 3, last)])
        for lane in range(lanes):
            a, b = values[first, column + lane], values[second, column + lane]
            c, d = values[third, column + lane], values[fourth, column + lane]
            ranges[0, lane] = _least(_least(_least(a, b), _least(c, d)), ranges[0, lane])
            ranges[1, lane] = _most(_most(_most(a, b), _most(c, d)), ranges[1, lane])
            unordered = np.isnan(a) | np.isnan(b) | np.isnan(c) | np.isnan(d)
            ranges[2, lane] += np.float32(1) if unordered else np.float32(0)


@_summing_kernel
def _empty_cells(
    histograms: np.ndarray, stats: np.ndarray, tile: int, lanes: int, cells: np.ndarray, weight: Any
) -> None:
    """Share each cell's values between the nodes below and above it."""
    low_bits, unit = (1 << _COUNT_SHIFT) - 1, weight / np.float32(_FRACTIONS)
    nodes, above = uint64(histograms.shape[1]), cells[histograms.shape[1] // NODES :]
    for lane in range(lanes):
        first = second = np.float32(0)
        for node in range(nodes):
            # A neuron's last cell has no fractions, so the next one's first takes none from it.
            at = lane * nodes + node
            below, own = cells[at], above[at]
            shares = (own >> _COUNT_SHIFT << _FRACTION_BITS) - (own & low_bits) + (below & low_bits)
            mass, place = np.float32(np.int32(shares)) * unit, np.float32(np.int32(node))
            histograms[tile + lane, node] += mass
            first += mass * place
            second += mass * place * place
        stats[FIRST, tile + lane] += abs(first)
        stats[SECOND, tile + lane] += abs(second)
    cells[:] = 0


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
        stats[SCALE, neuron] = stats[SHIFT, neuron] = 0  # which puts all its values on node 0
        return

    # No finer than float32 can tell apart, so that SCALE and SHIFT are exact.
    finest = max((high - low) * (1 / _SPAN), max(-low, high) * 2.0**-23, 2.0**-110)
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
    lines = np.zeros((2, NODES + 3 * _PAD), np.float32)  # the histogram, and it at half the nodes
    smooth = np.empty(NODES + 2 * _PAD, np.float32)
    for neuron in range(uint64(len(histograms))):
        scale, shift = stats[SCALE, neuron], stats[SHIFT, neuron]
        if not scale:
            continue
        # FIRST is the sum of the two sides' means, and the signed moment is their difference.
        means = stats[FIRST, neuron] ** 2 + _first_moment(histograms, neuron) ** 2
        variance = stats[SECOND, neuron] / 2 - means / 4
        bottom, top = stats[LOW, neuron] * scale - shift, stats[HIGH, neuron] * scale - shift
        squared = max(variance * shrink**2, ((top - bottom) * NARROWEST) ** 2) - _BINNING_VARIANCE
        squared = _least(_most(squared, 0.25), (_SPAN / 2) ** 2)

        for node in range(NODES):
            lines[0, _PAD + node] = histograms[neuron, node]
        line, first, last = uint64(0), int(bottom), int(top) + 1
        if squared >= _WIDE:
            # A binomial filter smooths by a variance of 1, and then every other node will do.
            for node in range(_PAD - 2, _PAD + NODES // 2 + 6):
                at = 2 * node - _PAD
                sides = lines[0, at - 2] + lines[0, at + 2]
                middle = np.float32(1.5) * lines[0, at] + lines[0, at - 1] + lines[0, at + 1]
                lines[1, node] = np.float32(0.125) * sides + np.float32(0.5) * middle
            line, first, last, squared = uint64(1), first // 2 - 1, last // 2 + 1, (squared - 1) / 4

        radius = int(_REACH * math.sqrt(squared))
        left = uint64(_PAD + first - radius)
        length = uint64((last - first + 2 * radius + _LINE) // _LINE * _LINE)
        # Gaussian taps by recurrence, two to a sweep.
        ratio = np.exp(np.float32(-0.5 / squared))
        decay, far, mass = ratio * ratio, np.float32(1), 1.0
        for node in range(length):
            smooth[node] = lines[line, left + node]
        for offset in range(1, radius + 1, 2):
            near = far * ratio
            far = near * ratio * decay
            ratio *= decay * decay
            mass += 2 * (near + far)
            before, after, one = left - uint64(offset), left + uint64(offset), uint64(1)
            for node in range(length):
                inner = lines[line, before + node] + lines[line, after + node]
                outer = lines[line, before + node - one] + lines[line, after + node + one]
                smooth[node] += near * inner + far * outer
        scores[neuron] = min(_norm(smooth, length) / mass / 2, 1)
    return scores


@_summing_kernel
def _first_moment(histograms: np.ndarray, neuron: int) -> Any:
    total = np.float32(0)
    for node in range(uint64(histograms.shape[1])):
        total += histograms[neuron, node] * np.float32(np.int32(node))
    return total


@_summing_kernel
def _norm(values: np.ndarray, length: int) -> Any:
    total = np.float32(0)
    for node in range(length):
        total += abs(values[node])
    return total


# These compile to one instruction each, and give `other` for NaN.
@njit(cache=True)
def _least(value: Any, other: Any) -> Any:
    return value if value < other else other


@njit(cache=True)
def _most(value: Any, other: Any) -> Any:
    return value if value > other else other


@intrinsic
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching `array.flat[index]` into the second-level cache. No address can fault."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, number = builder.gep(data, [arguments[1]]), ir.IntType(32)
        declared = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], declared)
        builder.call(prefetch, [address, number(0), number(2), number(1)])

    return types.void(array, index), generate
