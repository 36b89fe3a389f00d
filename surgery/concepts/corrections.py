"""Among a model's errors, which concept did it misperceive, and does switching that mend them?"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.concept import Concept
from surgery.concepts.evidence import Share
from surgery.concepts.probes import Probes
from surgery.concepts.ranking import ladder, rank_candidates
from surgery.concepts.readout import NONE
from surgery.concepts.steps import Series
from surgery.concepts.strata import SIDES, Strata
from surgery.graph.record import Switch

_MAX_NEURONS, _STEP = 1000, 1.1
_MAX_CLASSES = 3  # for each side of a concept, those with the most errors


@dataclass(frozen=True)
class Cure:
    strength: float  # a number of neurons, or a bias
    mended: Share  # of the errors
    of_misperceived: Share  # and of those among them in which the concept was misperceived
    turned: Share  # of the samples from the other side, those that wrongly get the errors' class


@dataclass(frozen=True, eq=False)
class Correction:
    """The errors of one true class, on one side of a concept, with the switch set to that side."""

    concept: str
    present: bool
    label: str
    misperceived: Share | None  # of the errors; None if no probe reads the concept
    switch: Cure | None  # the one that `inject` writes, if there is a sound one
    ladder: list[Cure]  # more and more of the best neurons
    best: Cure | None  # of all those, the one that mends most and turns at most TURNED
    bias: Cure  # added to the class's logit, and turning no more samples than `best` or TURNED


def corrections(
    bench: Bench,
    concept: Concept,
    switch: Switch | None,
    test: Bench,
    rows: np.ndarray,
    probes: Probes | None,
) -> Iterator[Correction]:
    """Build on `bench`, and judge on these `rows` of `test`.

    Without `probes` only the switch is tried, which is quick.
    """
    labels, truth, before = (
        test.samples.concepts[concept.name][rows],
        test.truth[rows],
        test.classes[rows],
    )
    errors = test.errors[rows] & (truth < len(test.readout.classes))
    if not (errors & (labels != 0)).any():
        return
    rungs = _rungs(bench, concept.fit) if probes else {}
    tried = [*rungs.values(), *([switch.edits] if switch else [])]
    strengths = [*rungs, *([switch.neurons] if switch else [])]
    decisions = np.reshape(list(test.decisions(tried, rows)), (-1, 2, len(rows)))
    fitted = probes.best(bench.readable, hidden=True) if probes else None
    misread = np.zeros(len(rows), bool)
    if readable := fitted is not None and fitted.accuracy >= limits.PROBE_ACCURACY:
        assert fitted
        misread = fitted.probe.scores(test.values[fitted.probe.site.name][rows]) * labels < 0

    for position, side in enumerate(SIDES):
        for label, _ in Counter(truth[errors & (labels == side)].tolist()).most_common(
            _MAX_CLASSES
        ):
            missed = errors & (labels == side) & (truth == label)
            others = (labels == -side) & (truth != NONE) & (truth != label) & (before != label)
            groups = missed, missed & misread, others
            cures = [
                _cure(strength, own == label, groups)
                for strength, own in zip(strengths, decisions[:, position], strict=True)
            ]
            affordable = (
                own
                for own in cures
                if own.mended.count and own.turned.total and own.turned.share <= limits.TURNED
            )
            best = max(
                affordable, key=lambda own: (own.mended.count, -own.turned.count), default=None
            )
            allowed = best.turned.count if best else int(limits.TURNED * others.sum())
            yield Correction(
                concept.name,
                side > 0,
                test.readout.classes[label],
                Share.of(misread[missed]) if readable else None,
                cures[-1] if switch else None,
                cures[: len(rungs)],
                best,
                _bias(test.readout.shortfall(test.scores[rows], label), allowed, groups),
            )


def _rungs(bench: Bench, fit: Strata) -> Series:
    ranking = rank_candidates(bench, fit, _MAX_NEURONS)
    return {count: ranking.top(count, fit) for count in ladder(len(ranking), _STEP)}


def _cure(strength: float, given: np.ndarray, groups: Sequence[np.ndarray]) -> Cure:
    """`given` marks the samples that get the class."""
    return Cure(strength, *(Share.of(given[group]) for group in groups))


def _bias(shortfall: np.ndarray, allowed: int, groups: Sequence[np.ndarray]) -> Cure:
    """The least bias that mends all that can be, without turning more than so many others."""
    missed, _, others = groups
    ceiling = np.append(np.sort(shortfall[others]), np.inf)[allowed]
    bias = float(shortfall[missed & (shortfall < ceiling)].max(initial=0))
    return _cure(bias, shortfall <= bias, groups)
