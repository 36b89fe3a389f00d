"""What the engine needs to know of any kind of feature: patches, words, columns or concepts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

Task = Callable[[], int]  # runs some turns, and says how many


@dataclass(frozen=True, eq=False)
class Turns:
    """Runs of the model that are asked for. Each is a sample with some of its features hidden."""

    samples: np.ndarray  # places among a deal's rows
    draws: np.ndarray  # which stand-in takes the hidden features' place
    hidden: Callable[[np.ndarray], np.ndarray]  # for some turns: (turns, features) booleans
    record: Callable[[np.ndarray, np.ndarray], None]  # takes some turns, and their class scores


class Deal(Protocol):
    """Some samples that have the same features, and the stand-ins for those."""

    @property
    def rows(self) -> np.ndarray: ...

    @property
    def grid(self) -> tuple[int, ...]:
        """How the features lie, in C order."""

    @property
    def differs(self) -> np.ndarray:
        """(rows, draws, features): whether hiding the feature changes anything."""

    def tasks(self, turns: Turns) -> list[Task]: ...

    def spread(self, places: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
        """From (samples, features) to arrays like the inputs. A feature's elements share evenly."""

    def pooled(self, place: int, values: Sequence[np.ndarray]) -> np.ndarray:
        """The other way, for one sample."""


class Game(Protocol):
    @property
    def text(self) -> str:
        """What takes a hidden feature's place."""

    @property
    def unit(self) -> str:
        """Of the scores."""

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the longest sample, in each input that has features."""

    @property
    def ordered(self) -> bool:
        """Whether features that lie side by side have to do with each other."""

    @property
    def undrawn(self) -> float:
        """The share of the possible stand-ins that the draws leave out."""

    @property
    def largest(self) -> tuple[int, ...]:
        """The grid of the sample with the most features."""

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """(rows, classes), for one batch of samples as they are."""

    def deals(self, rows: np.ndarray) -> Iterator[Deal]: ...
