"""Rules: how concepts bear on each other and on the class, and so what a switch should do."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surgery.concepts.formulas import Formula
from surgery.data.labels import ABSENT, PRESENT, UNKNOWN
from surgery.errors import SurgeryError

Labels = Mapping[str, np.ndarray]
Setting = Mapping[str, int]  # switches, each at PRESENT or ABSENT


@dataclass(frozen=True)
class Rule:
    name: str
    formula: Formula
    place: str  # in the file, for messages

    def error(self, cause: str) -> SurgeryError:
        return SurgeryError(f"{self.place}: {cause.rstrip('.')}.")


@dataclass(frozen=True, eq=False)
class Rules:
    path: Path
    definitions: tuple[Rule, ...] = ()  # each after those that it uses
    implications: tuple[Rule, ...] = ()  # the formula holds wherever the concept is present
    classes: tuple[Rule, ...] = ()
    ignored: tuple[Rule, ...] = ()  # concepts that must not move the output

    @property
    def mentions(self) -> dict[str, Rule]:
        """The concepts that the logic is about, each with the first rule that names it."""
        found: dict[str, Rule] = {}
        for rule in (*self.definitions, *self.implications, *self.classes):
            for name in (*([] if rule in self.classes else [rule.name]), *rule.formula.names):
                found.setdefault(name, rule)
        return found

    @property
    def basic(self) -> list[str]:
        """Those that no rule defines."""
        defined = {rule.name for rule in self.definitions}
        return [name for name in self.mentions if name not in defined]

    def needed(self, names: Iterable[str]) -> set[str]:
        """These concepts, and all that they are defined from."""
        found = set(names)
        for rule in reversed(self.definitions):
            found.update(rule.formula.names if rule.name in found else ())
        return found

    def combinations(self) -> dict[str, np.ndarray]:
        """Every way to set the basic concepts, whether or not the implications allow it."""
        numbers = np.arange(2 ** len(self.basic), dtype=np.int32)
        labels = {
            name: (2 * (numbers >> bit & 1) - 1).astype(np.int8)
            for bit, name in enumerate(self.basic)
        }
        for rule in self.definitions:
            labels[rule.name] = rule.formula.value(labels)
        return labels

    @functools.cached_property
    def worlds(self) -> dict[str, np.ndarray]:
        """The combinations that they allow."""
        labels = self.combinations()
        broken = np.zeros(2 ** len(self.basic), bool)
        for rule in self.implications:
            broken |= breaks(rule, labels)
        return {name: values[~broken] for name, values in labels.items()}

    def settled(self, setting: Setting) -> dict[str, int] | None:
        """The setting, and all that it implies or excludes. None if the rules forbid it."""
        fits = np.ones(len(next(iter(self.worlds.values()), [0])), bool)
        for name in setting.keys() & self.worlds.keys():
            fits &= self.worlds[name] == setting[name]
        if not fits.any():
            return None
        possible = {name: values[fits] for name, values in self.worlds.items()}
        return {n: int(v[0]) for n, v in possible.items() if v.min() == v.max()} | dict(setting)

    def switched(self, labels: Labels, setting: Setting) -> dict[str, np.ndarray] | None:
        """What the samples' labels should become. Whatever the setting does not settle stays."""
        settled = self.settled(setting)
        if settled is None:
            return None
        some = next(iter(labels.values()))
        after = dict(labels) | {name: np.full_like(some, side) for name, side in settled.items()}
        for rule in (rule for rule in self.definitions if rule.name not in settled):
            # Where its parts are as they were, a label stands even if they are unknown.
            same = np.all([after[name] == labels[name] for name in rule.formula.names], axis=0)
            own = labels[rule.name]
            after[rule.name] = np.where(same & (own != UNKNOWN), own, rule.formula.value(after))
        return after


def breaks(implication: Rule, labels: Labels) -> np.ndarray:
    has, follows = labels[implication.name], implication.formula.value(labels)
    return np.asarray((has == PRESENT) & (follows == ABSENT))
