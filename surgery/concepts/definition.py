"""The overlap score as plain array code, which NumPy and CuPy both run.

This is its definition. The fused kernels are faster, and the tests hold each of them to it.
"""

from typing import Any

NODES = 64
NARROWEST = 1 / 31  # the least bandwidth, as a share of the range


def defined_overlap(xp: Any, values: Any, weights: Any) -> Any:
    """`xp` is the library. `values` is (samples, neurons), and `weights` as `side_weights`."""
    values, weights = values[weights != 0].astype(xp.float64), weights[weights != 0]
    usable = xp.isfinite(values).all(axis=0)
    values = xp.where(usable, values, 0)
    low, high = values.min(axis=0), values.max(axis=0)
    places = (values - low) * ((NODES - 1) / xp.where(high > low, high - low, 1))

    # One bandwidth for both sides, in steps of the grid: their pooled deviation times n ** -0.2.
    sides = xp.maximum(weights, 0), xp.maximum(-weights, 0)
    variance = sum(own @ (places - own @ places) ** 2 for own in sides) / 2
    squared = xp.maximum(variance * (weights @ weights / 2) ** 0.4, (NARROWEST * (NODES - 1)) ** 2)

    # Each value is shared between the two nearest nodes, which smooths by a variance of 1/6.
    shares = (xp.maximum(1 - xp.abs(places - node), 0) for node in range(NODES))
    histograms = xp.stack([weights @ own for own in shares], axis=1)
    frequencies = 2 * xp.pi * xp.fft.rfftfreq(4 * NODES)
    gaussians = xp.exp(-xp.outer(squared - 1 / 6, frequencies**2) / 2)
    smooth = xp.fft.irfft(xp.fft.rfft(histograms, 4 * NODES) * gaussians)
    return xp.where(high > low, xp.minimum(xp.abs(smooth).sum(axis=1) / 2, 1), 0)
