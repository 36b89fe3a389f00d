"""Take each concept from labelled samples to a finding."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.concepts import chance, verdict
from surgery.concepts import thresholds as limits
from surgery.concepts.evidence import response
from surgery.concepts.overlap import overlap, side_weights
from surgery.concepts.readout import Readout
from surgery.concepts.selection import select, take_top
from surgery.concepts.sensitivity import best_neurons, score_sites
from surgery.concepts.strata import SIDES, Strata
from surgery.concepts.tail import Tail
from surgery.concepts.verdict import Finding
from surgery.graph.record import Switch
from surgery.runtime.runner import Runner


@dataclass(frozen=True, eq=False)
class Outcome:
    finding: Finding
    rows: np.ndarray  # held-out samples
    scores: np.ndarray | None = None  # (2, rows, scores): what each position should give for them


@dataclass(frozen=True, eq=False)
class _Concept:
    name: str
    fit: Strata
    held: Strata
    coinciding: tuple[int, int] | None
    rng: np.random.Generator

    def p_value(self, activations: np.ndarray, neurons: np.ndarray) -> float:
        fit, held = (activations[part.rows][:, neurons] for part in (self.fit, self.held))
        return chance.p_value(fit, self.fit.labels, held, self.held.labels, self.rng)

    def refusal(self, kind: verdict.Verdict, reason: str, p_value: float) -> Outcome:
        finding = Finding(self.name, kind, reason, len(self.fit), len(self.held), p_value)
        return Outcome(finding, self.held.rows)

    def clear_cases(self, part: Strata) -> np.ndarray:
        """Where a concept coincides with a class, the few exceptions are the model's misses.

        They do not already perceive what their label says, so they cannot judge the switch.
        """
        if not self.coinciding:
            return np.ones(len(part), bool)
        side, main = self.coinciding
        clear: np.ndarray = (part.labels == side) == (part.classes == main)
        return clear


def study(
    runner: Runner,
    tail: Tail,
    readout: Readout,
    labels: Mapping[str, np.ndarray],
    frontiers: Mapping[str, list[str]],
    seed: int,
    count: int | None,
) -> list[Outcome]:
    """Concepts that do not show in the tail's sites are looked for in those of `frontiers`.

    With a `count`, each concept gets a switch of that many neurons, whatever its verdict.
    """
    classes = readout.decide(tail.scores)
    outcomes, unseen = {}, []
    for done, (name, own) in enumerate(labels.items()):
        runner.progress("Choosing neurons", done / len(labels))
        rng = np.random.default_rng(seed)  # afresh, so that no concept depends on another
        rows = np.flatnonzero(own)
        strata = Strata(rows, own[rows], classes[rows])
        concept = _Concept(name, *strata.split(rng), strata.coinciding(), rng)
        scores = overlap(tail.activations[concept.fit.rows], side_weights(concept.fit.labels))
        voters = np.argsort(-scores, kind="stable")[: limits.VOTERS]
        p_value = concept.p_value(tail.activations, voters[scores[voters] > 0])
        if count or verdict.detected(p_value):
            outcomes[name] = _try_switch(tail, readout, concept, p_value, count)
        else:
            outcomes[name] = concept.refusal("not-detected", verdict.NOT_DETECTED, p_value)
            unseen.append(concept)
    runner.progress("Choosing neurons", 1)
    if unseen and frontiers:
        outcomes |= _look_earlier(runner, frontiers, unseen)
    return list(outcomes.values())


def _try_switch(
    tail: Tail, readout: Readout, concept: _Concept, p_value: float, count: int | None
) -> Outcome:
    fit, held = concept.fit, concept.held
    if count:
        choice = take_top(tail, fit, count)
    else:
        confounded = bool(concept.coinciding)
        choice = select(
            tail, readout, fit[concept.clear_cases(fit)], concept.rng, confounded=confounded
        )
    cached = tail.cache(held.rows)
    scores = np.stack([tail.run(cached, choice.neurons, values) for values in choice.values])
    decisions = np.stack([readout.decide(position) for position in scores])

    clear = concept.clear_cases(held)
    changed, coincides = decisions != held.classes, None
    if concept.coinciding:
        # All that such a switch claims is to move samples into and out of that one class.
        side, main = concept.coinciding
        changed = (decisions == main) != (held.classes == main)
        coincides = side, readout.classes[main]
    kind, reason = verdict.judge(held[clear], changed[:, clear], coincides)
    if not verdict.detected(p_value):
        kind, reason = "not-detected", verdict.NOT_DETECTED
    switch = None
    if len(choice.neurons) and (count or kind != "inconclusive"):
        switch = Switch(
            concept.name,
            "top" if count else "neurons",
            kind,
            tail.patches(choice.neurons, choice.values),
        )
    before = tail.scores[held.rows]
    responses = (
        response(held, side, readout, before, after)
        for side, after in zip(SIDES, scores, strict=True)
    )
    finding = Finding(concept.name, kind, reason, len(fit), len(held), p_value, switch, *responses)
    return Outcome(finding, held.rows, scores)


def _look_earlier(
    runner: Runner, frontiers: Mapping[str, list[str]], concepts: Sequence[_Concept]
) -> dict[str, Outcome]:
    """Scan the whole model before saying that nothing in it separates the samples."""
    weights = np.zeros((len(concepts), len(runner.source)))
    for row, concept in zip(weights, concepts, strict=True):
        row[concept.fit.rows] = side_weights(concept.fit.labels)
    scores = score_sites(runner, frontiers, weights)
    voters = [
        best_neurons({site: values[place] for site, values in scores.items()}, limits.VOTERS)
        for place in range(len(concepts))
    ]
    wanted = sorted({(neuron.site, neuron.index) for own in voters for neuron in own})
    if not wanted:
        return {}
    by_site = itertools.groupby(wanted, key=lambda pair: pair[0])
    picks = {site: np.array([index for _, index in pairs]) for site, pairs in by_site}
    rows = np.unique(np.concatenate([part.rows for c in concepts for part in (c.fit, c.held)]))
    activations = runner.collect(picks, rows, "Testing neurons")

    outcomes = {}
    for concept, own in zip(concepts, voters, strict=True):
        columns = np.array([wanted.index((neuron.site, neuron.index)) for neuron in own], np.intp)
        p_value = concept.p_value(activations, columns)
        outcomes[concept.name] = (
            concept.refusal("inconclusive", verdict.too_early(own[0].site), p_value)
            if verdict.detected(p_value)
            else concept.refusal("not-detected", verdict.NOT_DETECTED, p_value)
        )
    return outcomes
