"""The three rules for what a switch writes into a neuron."""

import numpy as np

from surgery.concepts.kinds import ValueRule
from surgery.concepts.linear import Basis
from surgery.concepts.strata import SIDES

_GRID = 128


def neuron_values(rule: ValueRule, activations: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(2, neurons) for present and absent, from (samples, neurons) activations."""
    sides = [activations[labels == side] for side in SIDES]
    if rule == "median":
        values = [np.median(own, axis=0) for own in sides]
    elif rule == "mode":
        values = _modes(sides)
    else:
        values = _probed(activations, labels)
    return np.array(values, np.float32)


def _modes(sides: list[np.ndarray]) -> list[np.ndarray]:
    """The peaks of the densities that the overlap score compares."""
    both, per_side = np.vstack(sides), 2 / sum(1 / len(own) for own in sides)
    deviation = np.sqrt(np.mean([own.var(axis=0) for own in sides], axis=0))
    bandwidth = np.maximum(deviation * per_side**-0.2, np.ptp(both, axis=0) / 31) + 1e-30
    modes = []
    for own in sides:
        grid = np.linspace(own.min(axis=0), own.max(axis=0), _GRID)
        density = [np.exp(-np.square((own - at) / bandwidth) / 2).sum(axis=0) for at in grid]
        modes.append(np.take_along_axis(grid, np.argmax(density, axis=0)[np.newaxis], 0)[0])
    return modes


def _probed(activations: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """The other side's mean, moved up a probe's gradient until it is as sure as it usually is.

    Tucker, Qian and Levy (2021), "What if This Modified That?".
    """
    weights = Basis(activations).fit(labels)[0][:, 0]
    scores, values = activations @ weights, []
    for side in SIDES:
        start = activations[labels == -side].mean(axis=0)
        lacking = np.median(scores[labels == side]) - start @ weights
        values.append(start + lacking * weights / max(weights @ weights, 1e-30))
    return values
