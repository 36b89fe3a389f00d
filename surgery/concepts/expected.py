"""The class that each sample should get under a setting of the switches, and how often it does."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surgery.concepts.evidence import Share
from surgery.concepts.readout import NONE, Readout
from surgery.concepts.rules import Labels, Rules, Setting, breaks
from surgery.concepts.strata import SIDES
from surgery.data.labels import MISSING, PRESENT, plain_word
from surgery.data.samples import Samples
from surgery.errors import SurgeryError, unknown


@dataclass(frozen=True, eq=False)
class Trial:
    """One setting, and the samples that got the expected class under it."""

    setting: Setting
    kept: Share  # where that is the class they had: S1 for present, S3 for absent
    changed: Share  # and where it is another: S2 and S4


@dataclass(frozen=True, eq=False)
class Success:
    trials: Sequence[Trial]

    @property
    def sets(self) -> list[Share]:
        """Those that are not empty."""
        return [own for trial in self.trials for own in (trial.kept, trial.changed) if own.total]

    @property
    def share(self) -> float:
        return float(np.mean([own.share for own in self.sets]))

    @property
    def interval(self) -> tuple[float, float]:
        """The mean of the sets' intervals. They share samples, so a narrower one could be wrong."""
        low, high = np.mean([own.interval for own in self.sets], axis=0).tolist()
        return low, high


class Expected:
    """From rules; else from the columns NAME_if_present and NAME_if_absent; else from pairs."""

    def __init__(
        self, samples: Samples, readout: Readout, predicted: np.ndarray, rules: Rules | None
    ) -> None:
        self._samples, self._readout, self._predicted = samples, readout, predicted
        self.rules, self.labels = rules, rule_labels(rules, samples) if rules else {}
        self._ruled = {
            rule: self._class(rule.name, rule.place) for rule in (rules.classes if rules else ())
        }
        self._single = functools.cache(self._one_switch)
        self.unswitched = self._by_rules({}) if self._ruled else np.full(len(samples), NONE)
        self._own = np.where(self.unswitched == NONE, predicted, self.unswitched)

    def source(self, concept: str) -> str | None:
        if self._ruled:
            return "rules"
        if any(self._column(concept, side) for side in SIDES):
            return "columns"
        return "pairs" if len(self._samples.pairs(self._samples.concept(concept))) else None

    def require(self, concept: str, rows: np.ndarray, job: str) -> None:
        if all((self.classes({concept: side})[rows] == NONE).all() for side in SIDES):
            raise SurgeryError(
                f"{job} needs the class that samples should get with {concept!r} switched, and "
                "none is known. Give --rules with a [classes] table, --pair, or the columns "
                f"{concept}_if_present and {concept}_if_absent."
            )

    def classes(self, setting: Setting) -> np.ndarray:
        """For every sample. Only rules can say what several switches should do together."""
        if len(setting) == 1:
            return self._single(*next(iter(setting.items())))
        return self._by_rules(setting)

    def trial(self, setting: Setting, decisions: np.ndarray, rows: np.ndarray) -> Trial:
        wanted, own = self.classes(setting)[rows], self._own[rows]
        right = decisions == wanted
        kept, changed = right[wanted == own], right[(wanted != own) & (wanted != NONE)]
        return Trial(setting, Share.of(kept), Share.of(changed))

    def both_ways(self, concept: str, decisions: np.ndarray, rows: np.ndarray) -> Success:
        """`decisions` is (2, rows), for present and absent."""
        sided = zip(SIDES, decisions, strict=True)
        return Success([self.trial({concept: side}, own, rows) for side, own in sided])

    def _one_switch(self, concept: str, side: int) -> np.ndarray:
        source, classes = self.source(concept), np.full(len(self._samples), NONE)
        if source == "rules":
            return self._by_rules({concept: side})
        if source == "pairs":
            pairs = self._samples.pairs(self._samples.concept(concept))
            classes[pairs] = self._predicted[pairs[:, SIDES.index(side), np.newaxis]]
        elif cells := self._column(concept, side):
            places = dict(zip(cells[::-1], self._samples.names[::-1], strict=True))
            known = {
                c: self._class(c, p) for c, p in places.items() if plain_word(c) not in MISSING
            }
            classes[:] = [known.get(cell, NONE) for cell in cells]
        return classes

    def _column(self, concept: str, side: int) -> list[str]:
        table, title = self._samples.table, f"{concept}_if_{'present' if side > 0 else 'absent'}"
        return table.column(title, "column") if table and table.has(title) else []

    def _by_rules(self, setting: Setting) -> np.ndarray:
        assert self.rules
        labels = self.rules.switched(self.labels, setting)
        classes = np.full(len(self._samples), NONE)
        if labels is None:
            return classes
        holds = np.array([rule.formula.value(labels) for rule in self._ruled])
        if len(rest := set(range(len(self._readout.classes))) - set(self._ruled.values())) == 1:
            classes[(holds < 0).all(axis=0)] = rest.pop()
        # Switches can set what no sample could have, such as two classes at once.
        for number, own in zip(self._ruled.values(), holds == PRESENT, strict=True):
            classes[own & ((holds == PRESENT).sum(axis=0) == 1)] = number
        return classes

    def _class(self, name: str, place: str) -> int:
        try:
            return self._readout.class_of(name)
        except SurgeryError as error:
            raise SurgeryError(f"{place[0].upper()}{place[1:]}: {error}") from None


def rule_labels(rules: Rules, samples: Samples) -> Labels:
    """The samples' labels for every concept in the rules, once it is clear that the two agree."""
    table, defined = samples.table, {rule.name for rule in rules.definitions}
    labels = {}
    for name, rule in (rules.mentions | {rule.name: rule for rule in rules.ignored}).items():
        if not (name in samples.concepts or name in defined or (table and table.has(name))):
            known = [*samples.concepts, *(table.header if table else ()), *defined]
            raise rule.error(str(unknown("concept", name, known, "the samples or the rules")))
        for other in samples.concepts.keys() - {name}:
            if other.casefold() == name.casefold() and name not in samples.concepts:
                raise rule.error(f"write {other!r}, as the concept is called, and not {name!r}")
        if name in rules.mentions:
            labels[name] = samples.concept(name)

    for rule in (*rules.definitions, *rules.implications):
        if rule in rules.definitions:
            derived, own = rule.formula.value(labels), labels[rule.name]
            broken, labels[rule.name] = derived * own < 0, np.where(own, own, derived)
        else:
            broken = breaks(rule, labels)
        if broken.any():
            raise rule.error(
                f"the labels of {broken.sum()} sample(s) contradict the rule for {rule.name!r}, "
                f"first those of {samples.names[broken.argmax()]}. Correct the rule or the labels"
            )
    return labels
