"""A method that is ready to explain any of some samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from surgery.attribution.parts import Aim, Part
from surgery.concepts.readout import Readout
from surgery.runtime.runner import Runner


@dataclass(frozen=True, eq=False)
class Prepared:
    runner: Runner
    cost: int  # about how many runs of the model a sample takes
    readout: Readout
    target: int  # the class that was asked for, or PREDICTED
    shapes: dict[str, tuple[int, ...]]  # of the longest sample, in each explained tensor
    parts: Callable[[np.ndarray, Aim], Iterator[Part]]  # for some rows, which rise
    unit: str  # of the scores
    baseline: str | None = None
    layer: str | None = None  # Grad-CAM's
    straight_through: bool = False
