"""What a train is made of, which concepts it has, and what follows when one is switched."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from surgery.errors import unknown

Load = Literal["passenger", "freight", "empty"]
Labels = Mapping[str, bool]


@dataclass(frozen=True)
class Wagon:
    load: Load
    long: bool = False
    open_roof: bool = False
    reinforced: bool = False


Train = tuple[Wagon, ...]


def _count(train: Train, load: Load) -> int:
    return sum(wagon.load == load for wagon in train)


# Concepts read off the wagons.
_SEEN: dict[str, Callable[[Train], bool]] = {
    "PassengerCar": lambda train: _count(train, "passenger") >= 1,
    "FreightWagon": lambda train: _count(train, "freight") >= 1,
    "EmptyWagon": lambda train: _count(train, "empty") >= 1,
    "LongWagon": lambda train: any(wagon.long for wagon in train),
    "OpenRoofCar": lambda train: any(wagon.open_roof for wagon in train),
    "ReinforcedCar": lambda train: any(wagon.reinforced for wagon in train),
    "EmptyTrain": lambda train: _count(train, "empty") == len(train),
    "PassengerTrain": lambda train: (
        _count(train, "passenger") >= 2
        or any(wagon.long and wagon.load == "passenger" for wagon in train)
    ),
    "LongFreightTrain": lambda train: (
        _count(train, "freight") >= 2
        and (sum(wagon.long for wagon in train) >= 2 or len(train) >= 3)
    ),
}

# Concepts worked out from others, each after those that it needs.
_DERIVED: dict[str, Callable[[Labels], bool]] = {
    "WarTrain": lambda has: has["ReinforcedCar"] and has["PassengerCar"],
    "MixedTrain": lambda has: has["EmptyWagon"] and has["FreightWagon"] and has["PassengerCar"],
    "RuralTrain": lambda has: (
        has["EmptyWagon"] and (has["FreightWagon"] or has["PassengerCar"]) and not has["LongWagon"]
    ),
    "TypeA": lambda has: has["WarTrain"] or has["EmptyTrain"],
    "TypeB": lambda has: has["PassengerTrain"] or has["LongFreightTrain"],
    "TypeC": lambda has: has["MixedTrain"] or has["RuralTrain"],
}

# What a concept's presence settles about others.
_IMPLIES: dict[str, Labels] = {
    "EmptyTrain": {"EmptyWagon": True, "PassengerCar": False, "FreightWagon": False},
    "PassengerTrain": {"PassengerCar": True},
    "LongFreightTrain": {"FreightWagon": True},
    "WarTrain": {"ReinforcedCar": True, "PassengerCar": True},
    "MixedTrain": {"EmptyWagon": True, "FreightWagon": True, "PassengerCar": True},
    "RuralTrain": {"EmptyWagon": True, "LongWagon": False, "EmptyTrain": False},
}

CONCEPTS = (*_SEEN, *_DERIVED)
RELEVANT = ("EmptyTrain", "PassengerCar", "ReinforcedCar", "WarTrain")  # those that decide TypeA


def labels(train: Train) -> dict[str, bool]:
    """Say which of `CONCEPTS` the train has."""
    return _complete(train, {})


def switched(train: Train, concept: str, present: bool) -> dict[str, bool]:
    """Give the labels that the train should have with one concept switched.

    The concept keeps its set value, what it implies or excludes follows, and derived concepts
    are worked out again. The rest stays: losing its passenger cars does not make a train empty,
    as they may have become freight wagons.
    """
    if concept not in CONCEPTS:
        raise unknown("trains concept", concept, CONCEPTS)
    settled = {concept: present}
    for _ in _IMPLIES:  # no chain of implications is longer than the table
        for cause, effects in _IMPLIES.items():
            if settled.get(cause):
                settled.update(effects)
            elif any(settled.get(name, value) != value for name, value in effects.items()):
                settled[cause] = False
    return _complete(train, settled)


def _complete(train: Train, settled: Labels) -> dict[str, bool]:
    has = {name: settled.get(name, rule(train)) for name, rule in _SEEN.items()}
    for name, derive in _DERIVED.items():
        has[name] = settled.get(name, derive(has))
    return has
