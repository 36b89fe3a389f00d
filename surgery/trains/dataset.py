"""Seeded sets of random trains, with their pictures and labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from surgery.errors import unknown
from surgery.trains.drawing import SIZE, draw
from surgery.trains.rules import CONCEPTS, Load, Train, Wagon, labels, switched

_LOADS: tuple[Load, ...] = ("passenger", "freight", "empty")
Shortcut = Literal["Tint", "Mark"]
# A red and white chequer, for the bottom right corner.
MARK = np.array([[200, 0, 0], [255, 255, 255]], np.uint8)[
    (np.indices((12, 12)) // 3).sum(axis=0) % 2
]
_TINT = np.array([1, 0.85, 0.6], np.float32)
_EMPTY_SHARE = 0.2  # makes about half of all trains TypeA, half of those by being empty


@dataclass(frozen=True, eq=False)
class Trains:
    trains: tuple[Train, ...]
    pictures: np.ndarray  # (samples, 152, 152, 3) bytes
    labels: dict[str, np.ndarray]  # for each concept, (samples,) booleans

    def inputs(self) -> np.ndarray:
        """The pictures as the bundled model takes them: channels first, from 0 to 1."""
        return self.pictures.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255

    def planted(self, shortcut: Shortcut, agreement: float, seed: int = 0) -> "Trains":
        """Give about half a warm "Tint", or a "Mark" in a corner. It goes with TypeA this often."""
        agrees = np.random.default_rng([seed, 1]).random(len(self.trains)) < agreement
        having, pictures = self.labels["TypeA"] == agrees, self.pictures.copy()
        if shortcut == "Tint":
            pictures[having] = pictures[having] * _TINT
        else:
            pictures[having, -len(MARK) :, -len(MARK) :] = MARK
        return Trains(self.trains, pictures, self.labels | {shortcut: having})

    def expected(self, concept: str, present: bool, target: str = "TypeA") -> np.ndarray:
        """Whether each train should be of class `target` with `concept` switched."""
        return np.array([switched(train, concept, present)[target] for train in self.trains])


def generate(count: int, seed: int = 0) -> Trains:
    """Draw `count` random trains."""
    rng = np.random.default_rng(seed)
    return _drawn(list(islice(_random_trains(rng), count)), rng)


def balanced(concept: str, per_side: int, seed: int = 0) -> Trains:
    """Draw `per_side` random trains that have the concept, then as many that lack it."""
    if concept not in CONCEPTS:
        raise unknown("trains concept", concept, CONCEPTS)
    rng = np.random.default_rng(seed)
    trains: list[Train] = []
    for side in (True, False):
        trains += islice((t for t in _random_trains(rng) if labels(t)[concept] == side), per_side)
    return _drawn(trains, rng)


def _drawn(trains: list[Train], rng: np.random.Generator) -> Trains:
    pictures = np.empty((len(trains), SIZE, SIZE, 3), np.uint8)
    for picture, train in zip(pictures, trains, strict=True):
        picture[:] = draw(train, rng)
    rows = [labels(train) for train in trains]
    columns = {name: np.array([row[name] for row in rows], bool) for name in CONCEPTS}
    return Trains(tuple(trains), pictures, columns)


def _random_trains(rng: np.random.Generator) -> Iterator[Train]:
    while True:
        count = int(rng.integers(1, 5))
        loads = [_LOADS[index] for index in rng.choice(3, count, p=[0.4, 0.35, 0.25])]
        if rng.random() < _EMPTY_SHARE:
            loads = ["empty"] * count
        traits = [_some_wagons(count, rng) for _ in range(3)]
        yield tuple(map(Wagon, loads, *traits))


def _some_wagons(count: int, rng: np.random.Generator) -> list[bool]:
    """Give a trait to half of all trains whatever their length, so that it says nothing else."""
    chosen = int(rng.integers(1, 2**count)) if rng.random() < 0.5 else 0
    return [bool(chosen >> place & 1) for place in range(count)]
