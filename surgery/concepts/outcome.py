"""Try a switch on the held-out samples, and judge it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts import verdict
from surgery.concepts.bench import Bench
from surgery.concepts.concept import Concept
from surgery.concepts.evidence import Effect, Share, effect, response
from surgery.concepts.moves import ProbeSwitch
from surgery.concepts.overlap import side_weights
from surgery.concepts.probes import Probes, widest_probe
from surgery.concepts.strata import POSITIONS, SIDES
from surgery.concepts.tail import Values
from surgery.concepts.verdict import Check, Finding, Judgement, ProbeEvidence
from surgery.graph.edits import Edit, Move, Patch, Probe
from surgery.graph.record import Switch


@dataclass(frozen=True, eq=False)
class Outcome:
    finding: Finding
    rows: np.ndarray  # held-out samples
    scores: np.ndarray | None = None  # (2, rows, scores): what each position gave for them


def refusal(concept: Concept, judgement: Judgement, p_value: float) -> Outcome:
    finding = Finding(concept.name, *judgement, len(concept.fit), len(concept.held), p_value)
    return Outcome(finding, concept.held.rows)


def try_patches(
    bench: Bench, concept: Concept, patches: Sequence[Patch], method: str, p_value: float
) -> Outcome:
    if not patches:
        detected = verdict.detected(p_value)
        return refusal(concept, verdict.NO_NEURONS if detected else verdict.NOT_DETECTED, p_value)
    held = concept.held
    trial = _Trial(
        bench, concept, next(bench.both_ways([patches], held.rows))[bench.readout.tensor]
    )
    decisions = np.stack([bench.readout.decide(position) for position in trial.scores])
    changed, moved, clear = decisions != held.classes, trial.moved, concept.clear_cases(held)
    if concept.coinciding:
        # All that such a switch claims is to move samples into and out of that one class.
        main = concept.coinciding[1]
        changed = moved = (decisions == main) != (held.classes == main)
    judgement = verdict.judge_neurons(held[clear], changed[:, clear], moved[:, clear], trial.effect)
    if not verdict.detected(p_value):
        judgement = verdict.NOT_DETECTED
    return trial.outcome(judgement, patches, method, p_value)


def try_probe_switch(bench: Bench, probes: Probes, found: ProbeSwitch, p_value: float) -> Outcome:
    concept, site = probes.concept, found.move.site
    held, reached = concept.held, [s for s in bench.reached_from(site) if s.name != site.name]
    # The first of those may be just the moved sums' activation, and so the least independent. It
    # will do for an edit of features, which leaves alone the others that deeper probes lean on.
    deeper = reached[site not in bench.candidates :]
    later = probes.best(reached[:1] if site.name in bench.first_layers else deeper)
    if not later or later.accuracy < limits.PROBE_ACCURACY:
        later = probes.best(reached)
    checking = widest_probe(bench, concept, later) if later else None
    reads = [checking.site] if checking else []
    accuracy = probes.held_out_accuracy(found.fitted.probe)

    def tried(move: Move, values: Values) -> Outcome:
        evidence = ProbeEvidence(site.name, accuracy, found.strength)
        if checking:
            evidence = replace(evidence, later=_check(bench, probes, checking, values))
        trial = _Trial(bench, concept, values[bench.readout.tensor])
        judgement = verdict.judge_probe(held, trial.moved, trial.effect, evidence)
        if (
            judgement[0] == "unused"
            and not trial.effect.pairs
            and site.name not in bench.first_layers
        ):
            judgement = verdict.unexplained(_gap(bench, concept), trial.effect.margin) or judgement
        return trial.outcome(judgement, [move], "probe", p_value, evidence)

    moves = [found.move, *([found.bare] if found.bare else [])]
    full, *bare = map(tried, moves, bench.both_ways([[own] for own in moves], held.rows, reads))
    if not bare or not verdict.leaks(full.finding, bare[0].finding):
        return full
    if full.finding.verdict == bare[0].finding.verdict == "unused":
        return bare[0]
    return full if full.finding.verdict == "unused" else refusal(concept, verdict.LEAKS, p_value)


def _gap(bench: Bench, concept: Concept) -> float:
    """The largest difference between the two sides' own outputs, over all of their samples."""
    rows = np.concatenate([concept.fit.rows, concept.held.rows])
    weights = side_weights(np.concatenate([concept.fit.labels, concept.held.labels]))
    gaps = np.abs(weights @ bench.readout.outcomes(bench.scores[rows]))
    return float(gaps.max() if bench.readout.target is None else gaps[bench.readout.target])


def _check(bench: Bench, probes: Probes, probe: Probe, after: Values) -> Check:
    held, site = probes.concept.held, probe.site.name
    right = probe.scores(bench.values[site][held.rows]) * held.labels > 0
    follows = probe.scores(after[site]) * POSITIONS > 0
    followed = Share.of(follows[right & (held.labels != POSITIONS)])
    return Check(site, probes.held_out_accuracy(probe), followed)


class _Trial:
    def __init__(self, bench: Bench, concept: Concept, scores: np.ndarray) -> None:
        readout, held = bench.readout, concept.held
        self._readout, self._concept, self._before = readout, concept, bench.scores[held.rows]
        self.scores = scores
        self.moved = np.stack([readout.distance(self._before, own) for own in scores])
        pairs = concept.pairs_in(held)
        self.effect: Effect = effect(
            held.labels, pairs, readout, self._before, scores, bench.margin
        )

    def outcome(
        self,
        judgement: Judgement,
        edits: Sequence[Edit],
        method: str,
        p_value: float,
        probe: ProbeEvidence | None = None,
    ) -> Outcome:
        concept, held = self._concept, self._concept.held
        if concept.confounded and concept.coinciding and judgement[0] == "used":
            side, main = concept.coinciding
            judgement = verdict.confounded(side, self._readout.classes[main])
        present, absent = (
            response(held, side, self._readout, self._before, after)
            for side, after in zip(SIDES, self.scores, strict=True)
        )
        switch = Switch(concept.name, method, judgement[0], tuple(edits))
        finding = replace(
            refusal(concept, judgement, p_value).finding,
            switch=switch,
            present=present,
            absent=absent,
            effect=self.effect,
            probe=probe,
        )
        return Outcome(finding, held.rows, self.scores)
