"""What a check is given, and what it finds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from surgery.attribution.parts import Aim
from surgery.concepts.evidence import Interval
from surgery.concepts.kinds import Explainer
from surgery.data.samples import Samples
from surgery.graph.model import Model


class NotApplicableError(Exception):
    """Its message says why a check cannot run on this model or these samples."""


@dataclass(frozen=True, eq=False)
class Explained:
    """One sample, by one method."""

    values: list[np.ndarray]  # for each input that has features
    features: np.ndarray  # those, summed by patch, word or column
    change: float  # in the score from the method's baseline; NaN unless it promises that sum


Explanations = Mapping[Explainer, Sequence[Explained]]  # for each method, one for each row
# Explains some rows by every method that is being compared, and that the model allows.
Explain = Callable[[Model, Samples, np.ndarray, Aim], Explanations]


@dataclass(frozen=True, eq=False)
class Score:
    value: float
    passed: bool | None  # None if the samples are too few to tell
    interval: Interval | None = None  # 95%
    curve: Sequence[float] = ()  # at each of the check's `stages`
    examples: Sequence[np.ndarray] = ()  # the first sample's values at each of those

    @classmethod
    def above(cls, value: float, interval: Interval, bound: float) -> "Score":
        """Passes if it is surely above the bound, and fails unless it is at least above it."""
        return cls(
            value, True if interval[0] > bound else None if value > bound else False, interval
        )


@dataclass(frozen=True, eq=False)
class Checked:
    samples: int
    scores: dict[Explainer, Score]
    stages: Sequence[str] = ()
    references: Mapping[str, Score] = field(default_factory=dict)  # what needs no method
