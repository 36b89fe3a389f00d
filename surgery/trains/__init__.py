"""Synthetic trains whose concepts are known exactly, for the demo, tests and benchmarks.

After XTRAINS (de Sousa Ribeiro, Krippahl and Leite, 2020).
"""

from surgery.trains.dataset import Trains, balanced, generate
from surgery.trains.rules import CONCEPTS, RELEVANT, Train, Wagon, labels, switched

__all__ = [
    "CONCEPTS",
    "RELEVANT",
    "Train",
    "Trains",
    "Wagon",
    "balanced",
    "generate",
    "labels",
    "switched",
]
