"""Gather the evidence on each question of an audit: its groups, its edit and its switch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from surgery.concepts import proxies
from surgery.concepts import thresholds as limits
from surgery.concepts.answer import Answer, judge_edit, judge_switch
from surgery.concepts.bench import Bench
from surgery.concepts.concept import Concept
from surgery.concepts.meter import Meter
from surgery.concepts.method import Method
from surgery.concepts.outcome import Outcome
from surgery.concepts.probes import Probes
from surgery.concepts.proxies import Carrier, Gap
from surgery.concepts.strata import POSITIONS
from surgery.concepts.study import build
from surgery.concepts.tally import Agreement, Measured, Tally, agreement
from surgery.data.edits import InputEdit, Overlay, SetColumn, Versions
from surgery.data.features import FeatureInputs
from surgery.data.samples import Samples

_COMPARED = 1000  # samples on which an edit and a switch are set side by side


@dataclass(frozen=True, eq=False)
class Switched:
    bench: Bench
    concept: Concept
    outcome: Outcome

    @classmethod
    def built(cls, bench: Bench, probes: Probes) -> "Switched":
        return cls(bench, probes.concept, build(bench, probes, Method()))


@dataclass(frozen=True, eq=False)
class Groups:
    """A concept's two sides."""

    labels: np.ndarray
    gap: Gap
    carriers: Sequence[Carrier]


class Inquiry:
    def __init__(
        self,
        meter: Meter,
        samples: Samples,
        population: Samples | None,
        margin: float | None,
        seed: int,
    ) -> None:
        self._meter, self._samples, self._population, self._seed = meter, samples, population, seed
        self._asked = margin
        self._exact = limits.EXACT * meter.margin if margin is None else margin

    def groups(self, labels: np.ndarray, switched: Switched | None) -> Groups:
        meter, samples, rng = self._meter, self._samples, np.random.default_rng(self._seed)
        sides = proxies.groups(labels, rng)
        present, absent = (
            switched.bench.scores[own] if switched else meter.scores(samples, own) for own in sides
        )
        effect = switched.outcome.finding.effect if switched else None
        gap = proxies.gap(meter, present, absent, preferred=effect.on if effect else None)
        return Groups(labels, gap, proxies.carriers(meter, samples, sides, gap.on, rng))

    def answers(
        self,
        groups: Mapping[str, Groups],
        switched: Mapping[str, Switched],
        edits: Sequence[tuple[InputEdit, Versions]],
    ) -> tuple[dict[str, Answer], dict[str, Measured]]:
        """Also gives every comparison that the edits make."""
        answers = self._by_switches(groups, switched)
        measured: dict[str, Measured] = {}
        everyone, edited = self._population or self._samples, set[str]()
        for edit, versions in edits:
            results = self._meter.edit(versions, everyone)
            measured |= dict(zip(versions.names, results, strict=True))
            largest = max(results, key=lambda own: own.size.value)
            verdict = judge_edit(largest, self._exact)
            name, reverse = self._concept_of(edit, groups, edited)
            if name and verdict != "used" and self._columns_move(name, groups[name]):
                name, reverse = None, False  # a step from 49 to 50 cannot clear being over 50
            name = name or (
                edit.name if isinstance(edit, Overlay) else versions.names[results.index(largest)]
            )
            edited.add(name)
            shown = len(results) - 1 if name in groups else results.index(largest)
            answers[name] = Answer(
                name,
                verdict,
                "edit",
                self._exact,
                results[shown].reversed() if reverse else results[shown],
                self._over(largest.size.count),
                edit=f"the reverse of {versions.names[shown]}"
                if reverse
                else versions.names[shown],
                agreement=self._agreement(edit, versions, switched.get(name), reverse=reverse),
            )
        for name, own in groups.items():
            answers[name] = self._with_groups(name, own, answers.get(name))
        order = dict.fromkeys([*groups, *answers])
        return {name: answers[name] for name in order}, measured

    def _by_switches(
        self, groups: Mapping[str, Groups], switched: Mapping[str, Switched]
    ) -> dict[str, Answer]:
        answers = {}
        for name in (name for name in groups if name in switched):
            outcome, effect, over = switched[name].outcome, None, ""
            finding = outcome.finding
            if finding.switch and self._population:
                (effect,) = self._meter.switches([finding.switch.edits], self._population)
                over = self._over(effect.size.count)
            elif finding.switch and outcome.scores is not None:
                tally = Tally(switched[name].bench.readout)
                tally.add(*outcome.scores[::-1])
                effect, over = tally.result(), f"{tally.count} held-out samples"
            margin = finding.effect.margin if finding.effect else self._meter.margin
            verdict = judge_switch(finding.verdict, effect, margin, self._asked)
            answers[name] = Answer(name, verdict, "switch", self._asked or margin, effect, over)
        return answers

    def _with_groups(self, name: str, groups: Groups, answer: Answer | None) -> Answer:
        own, margin = self._own_columns(name, groups), self._meter.margin
        remains = groups.gap.remains(min(self._exact, limits.EXACT * margin))
        if answer is None and own:  # without hidden neurons, exchanging its column is the edit
            effect = max((column.carried for column in own), key=lambda carried: carried.size.value)
            over = f"{effect.size.count} labelled samples, given either group's values"
            answer = Answer(
                name, judge_edit(effect, self._exact), "edit", self._exact, effect, over
            )
        elif answer is None:
            answer = Answer(
                name, "inconclusive" if remains else "not-detected", "gap", margin, None, ""
            )
        return replace(
            answer,
            gap=groups.gap,
            gap_remains=remains,
            proxies=proxies.proxies(groups.carriers, [column.column for column in own], margin),
            own_columns=own,
            untaken=self._samples.definitions.get(name, ()) if groups.carriers and not own else (),
        )

    def _own_columns(self, name: str, groups: Groups) -> list[Carrier]:
        """The inputs that define the concept or, if it has no definition, all but determine it."""
        if defining := [column.casefold() for column in self._samples.definitions.get(name, ())]:
            return [own for own in groups.carriers if own.column.casefold() in defining]
        return [own for own in groups.carriers if own.predicts >= limits.DETERMINES]

    def _columns_move(self, name: str, groups: Groups) -> bool:
        """Whether giving the concept's own columns the other group's values moves the output."""
        carried = (own.carried for own in self._own_columns(name, groups))
        return any(judge_edit(own, self._exact) == "used" for own in carried)

    def _concept_of(
        self, edit: InputEdit, groups: Mapping[str, Groups], taken: set[str]
    ) -> tuple[str | None, bool]:
        """The concept that the edit takes from one side to the other, and whether to absent."""
        inputs = self._samples.inputs
        for name, own in groups.items():
            if name in taken:
                continue
            if not (isinstance(edit, SetColumn) and isinstance(inputs, FeatureInputs)):
                if name.casefold() == edit.name.casefold():
                    return name, False
                continue
            column = inputs.find(edit.column)
            if edit.values[1:] and column in (c.column for c in self._own_columns(name, own)):
                ends = inputs.parse(column, [str(edit.values[0]), str(edit.values[-1])])
                first, last = (_side(inputs.column(column), own.labels, value) for value in ends)
                if first * last < 0:
                    return name, last < 0
        return None, False

    def _agreement(
        self, edit: InputEdit, versions: Versions, switched: Switched | None, *, reverse: bool
    ) -> Agreement | None:
        if not switched or not switched.outcome.finding.switch or switched.outcome.scores is None:
            return None
        bench, concept, everyone = (
            switched.bench,
            switched.concept,
            self._population or self._samples,
        )
        if (
            bench.samples is not self._samples
        ):  # built from this edit's pairs, so take those held out
            pairs = concept.pairs_in(concept.held)
            edited = bench.scores[concept.held.rows[pairs.T]]
            return agreement(bench.readout, edited, switched.outcome.scores[:, pairs[:, 1]])
        rows = np.random.default_rng(self._seed).permutation(versions.rows)
        some = edit.versions(everyone, np.sort(rows[: min(_COMPARED, self._meter.step)]))
        count, samples = len(some.rows), some.samples(everyone)
        ends = [
            self._meter.scores(samples, np.arange(count) + n * count) for n in (len(some.names), 0)
        ]
        switch = [switched.outcome.finding.switch.edits]
        scores = self._meter.what_if(switch, POSITIONS, everyone)(some.rows)
        return agreement(self._meter.readout, np.stack(ends[::-1] if reverse else ends), scores)

    def _over(self, count: int) -> str:
        everyone = self._population or self._samples
        kind = "rows of the population" if self._population else "samples"
        return f"{'all' if count == len(everyone) else f'{count} of the'} {len(everyone)} {kind}"


def _side(values: np.ndarray, labels: np.ndarray, value: object) -> int:
    """Of most of the labelled rows that have this value, or the nearest number."""
    values, labels = values[labels != 0], labels[labels != 0]
    if values.dtype == object:
        return int(np.sign(labels[values == value].sum()))
    distances = np.nan_to_num(np.abs(values - np.float64(str(value))), nan=np.inf)
    return int(np.sign(labels[distances == distances.min()].sum()))
