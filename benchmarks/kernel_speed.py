"""The overlap kernel beside scipy.stats.gaussian_kde with Simpson's rule."""

from collections import deque

import numpy as np
from common import report, seconds
from scipy.integrate import simpson
from scipy.stats import gaussian_kde

from surgery.concepts.overlap import Histograms, overlap, side_weights
from surgery.concepts.passes import PIECE
from surgery.runtime.workers import cores, in_parallel

PER_SIDE, NEURONS, REFERENCE_NEURONS = 200, 200 * PIECE, 1000
GRID = 129  # the coarsest power of two with 3 points to the narrowest bandwidth: SciPy at its best


def reference(values: np.ndarray) -> float:
    sides = values[:PER_SIDE].astype(float), values[PER_SIDE:].astype(float)
    deviation = np.sqrt(np.mean([side.var() for side in sides]))
    width = max(deviation * PER_SIDE**-0.2, np.ptp(values) / 31)
    grid = np.linspace(values.min() - 4 * width, values.max() + 4 * width, GRID)
    present, absent = (gaussian_kde(side, width / side.std(ddof=1))(grid) for side in sides)
    return 1 - simpson(np.minimum(present, absent), x=grid)


def main() -> None:
    rng = np.random.default_rng(1)
    labels = np.repeat([1, -1], PER_SIDE)
    values = rng.standard_normal((len(labels), NEURONS + 16), np.float32)
    values[:PER_SIDE] += rng.uniform(-1, 2, values.shape[1]).astype(np.float32)
    np.maximum(values, 0, out=values)
    weights, some = side_weights(labels), values[:, :REFERENCE_NEURONS]

    def score(start: int) -> np.ndarray:
        histograms = Histograms(PIECE)
        histograms.add(values, weights, start)
        return histograms.scores()

    expected: list[float] = []
    slow = REFERENCE_NEURONS / seconds(lambda: expected.extend(map(reference, some.T)))
    report("Largest difference", np.abs(overlap(some, weights) - expected).max(), most=0.05)
    starts = range(0, NEURONS, PIECE)
    times = [seconds(lambda: deque(in_parallel(score, starts), maxlen=0)) for _ in range(3)]
    fast = NEURONS / np.median(times)
    report("SciPy, neurons a second", slow)
    report(f"Kernel on {cores()} threads, million neurons a second", fast / 1e6)
    report("Kernel, x SciPy", fast / slow, least=2000)


if __name__ == "__main__":
    main()
