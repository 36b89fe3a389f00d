"""What can be spliced in at a site: overwritten neurons, a move along a direction, a probe."""

from dataclasses import dataclass

import numpy as np

from surgery.graph.layout import Site


@dataclass(frozen=True, eq=False)
class Patch:
    """What one switch writes at one site."""

    site: Site
    neurons: np.ndarray  # (k,) indexes into the flattened site
    values: np.ndarray  # (2, k) float32: for the switch at 1 and at -1; NaN leaves a neuron alone


@dataclass(frozen=True, eq=False)
class Move:
    """A probe switch. It acts on each token's vector by itself, but on a picture's maps as one.

    A vector whose score falls short of a position's gate gets (target - score) x direction added.
    """

    site: Site
    weights: np.ndarray  # (channels,) float32: the score is a vector times these
    direction: np.ndarray  # (channels,) float32
    gates: tuple[float, float]  # present moves the scores below this, and absent those above
    targets: tuple[float, float]

    @property
    def neurons(self) -> np.ndarray:
        return np.arange(len(self.weights))

    @property
    def layout(self) -> Site:
        """The site, with a neuron for each channel."""
        maps = self.site.maps
        return maps if maps and maps.size == len(self.weights) else self.site

    def applied(self, vectors: np.ndarray, position: int) -> np.ndarray:
        """What the graph makes of (samples, channels), at present (0) or absent (1)."""
        scores, gate = vectors @ self.weights, self.gates[position]
        short = scores > gate if position else scores < gate
        amounts = short * (self.targets[position] - scores)
        return np.asarray(vectors + np.outer(amounts, self.direction))


Edit = Patch | Move


@dataclass(frozen=True, eq=False)
class Probe:
    """Reads a concept from a site: one layer of weights and biases, or two with a ReLU between."""

    site: Site
    layers: tuple[tuple[np.ndarray, np.ndarray], ...]
    last: bool = False  # along tokens it reads the last one, and not their mean

    def scores(self, neurons: np.ndarray) -> np.ndarray:
        """The log-odds of presence, from (..., neurons) activations."""
        for depth, (weights, biases) in enumerate(self.layers):
            neurons = (np.maximum(neurons, 0) if depth else neurons) @ weights + biases
        return neurons[..., 0]
