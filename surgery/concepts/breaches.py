"""Where what the switches show is not what the user's rules say."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.concept import Concept
from surgery.concepts.expected import Expected
from surgery.concepts.outcome import Outcome
from surgery.concepts.relations import Relation, Relations
from surgery.concepts.verdict import SOUND
from surgery.data.labels import ABSENT, PRESENT


@dataclass(frozen=True)
class Breach:
    concept: str
    text: str


def class_breaches(
    bench: Bench, outcome: Outcome, expected: Expected, comparisons: int
) -> Iterator[Breach]:
    finding, rules = outcome.finding, expected.rules
    if not rules or finding.verdict not in SOUND or outcome.scores is None:
        return
    name, moves = finding.name, finding.verdict != "unused"
    if not rules.classes or name in (rule.name for rule in rules.ignored):
        return
    decisions = np.stack([bench.readout.decide(scores) for scores in outcome.scores])
    trials = expected.both_ways(name, decisions, outcome.rows).trials
    if moves and name not in rules.mentions:
        yield Breach(name, f"It is {finding.verdict}, and by the rules no class depends on it.")
        return
    for trial in trials:
        state = "present" if trial.setting[name] == PRESENT else "absent"
        for share, verb in ((trial.kept, "keep"), (trial.changed, "change")):
            if share.total and share.bounds(comparisons)[1] < limits.KEEPS_RULE:
                yield Breach(
                    name,
                    f"Set {state}, it gives the rules' class for only {share.count} of the "
                    f"{share.total} samples that should {verb} theirs.",
                )


def relation_breaches(
    relations: Relations, concept: Concept, expected: Expected
) -> Iterator[Breach]:
    """Those of the relations that this concept causes."""
    rules, count = expected.rules, len(relations.tested)
    if not rules or concept.name not in rules.mentions:
        return
    for own in relations.tested:
        if own.cause != concept.name or own.concept not in rules.mentions:
            continue
        setting = {own.cause: PRESENT if own.present else ABSENT}
        settled, after = rules.settled(setting), rules.switched(expected.labels, setting)
        assert settled and after  # a rules file leaves every concept free to be either
        if own.concept in settled and own.concept in rules.needed([own.cause]):
            continue  # a model need not work back from a concept to its parts
        if own.concept in settled:
            added = settled[own.concept] == PRESENT
            share = own.added if added else own.removed
            if share.total and share.bounds(count)[1] < limits.KEEPS_RULE:
                verb = "add" if added else "remove"
                seen = f"does so in {share.count} of {share.total} samples"
                yield Breach(own.cause, f"{_set(own)} should {verb} {own.concept!r}, and {seen}.")
        elif (
            own.holds(count)
            and not own.shared
            and (after[own.concept] == expected.labels[own.concept]).all()
        ):
            verb = "adds" if own.adds else "removes"
            seen = f"{own.changed.count} of {own.changed.total} samples"
            text = f"{_set(own)} {verb} {own.concept!r} in {seen}, which no rule calls for."
            yield Breach(own.cause, text)


def _set(relation: Relation) -> str:
    return f"Setting it {'present' if relation.present else 'absent'}"
