"""Which class a switch should turn a sample into, as far as the activations can tell.

Where several classes have a concept and several lack it, a change to any of them would look like
success. But a switch should keep whatever else tells the classes apart. The last layers may give
each class a code of its own, so the likeness is also looked for in the layers before them.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.strata import POSITIONS, SIDES, Strata
from surgery.graph.layout import Site

Matches = Mapping[int, int]  # from a class that only one side has, to one that only the other has

_MAX_EARLIER = 64_000  # neurons before the candidates; trials get slower with each layer
_MAX_SITES = 3
_COPIES = 3


@dataclass(frozen=True, eq=False)
class Counterparts:
    matches: Matches
    sites: list[Site]  # where the classes line up, the latest first
    bench: Bench  # with the activations there

    def reached(self, fit: Strata, decisions: np.ndarray) -> float:
        """The share of the (2, fit) decisions that are the counterpart, or stay as they should."""
        matched = np.array([self.matches.get(own, -1) for own in fit.classes.tolist()])
        wanted = np.where(fit.labels == POSITIONS, fit.classes, matched)
        return float((decisions == wanted)[wanted >= 0].mean())


def find_counterparts(bench: Bench, fit: Strata) -> Counterparts | None:
    counts = np.bincount(fit.classes)
    lacking, having = (own[counts[own] >= limits.FULL_SAY_COUNT] for own in map(fit.foreign, SIDES))
    if min(len(lacking), len(having)) < 2:
        return None
    first, sites = bench.candidates[0], bench.runner.survey.sites
    before = [sites[n] for n in itertools.takewhile(first.name.__ne__, bench.frontiers)][::-1]
    room = min(_MAX_EARLIER, bench.runner.spare.free / 2 / (4 * _COPIES * len(bench.scores)))
    totals = itertools.accumulate(site.size for site in before)
    earlier = [site.name for site, total in zip(before, totals, strict=True) if total <= room]
    values = {first.name: bench.values[first.name]}
    if earlier:
        values |= bench.runner.collect_each(earlier, bench.rows, "Matching classes")

    likeness = {
        name: _places(own[fit.rows], fit, lacking) @ _places(own[fit.rows], fit, having).T
        for name, own in values.items()
    }
    fits = {name: cosines.max(axis=1).mean() for name, cosines in likeness.items()}
    cosines = likeness[max(fits, key=fits.__getitem__)]
    matches = {
        int(source): int(targets[row.argmax()])
        for sources, targets, rows in ((lacking, having, cosines), (having, lacking, cosines.T))
        for source, row in zip(sources, rows, strict=True)
        if row.max() >= limits.LIKENESS
    }
    if not matches:
        return None
    lined_up = [name for name in fits if fits[name] >= limits.LINED_UP * max(fits.values())]
    known = {**bench.values, **{name: values[name] for name in lined_up[:_MAX_SITES]}}
    return Counterparts(
        matches, [sites[n] for n in lined_up[:_MAX_SITES]], replace(bench, values=known)
    )


def _places(values: np.ndarray, fit: Strata, classes: np.ndarray) -> np.ndarray:
    """For each class, the direction of its mean activations from the mean of its side's classes."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    means = np.array([values[fit.classes == own].mean(axis=0) for own in classes])
    means -= means.mean(axis=0)
    return np.asarray(means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-30))


def wrong_ways(
    fit: Strata, side: int, classes: np.ndarray, matches: Matches
) -> tuple[np.ndarray, np.ndarray]:
    """Some classes, and what it costs if a switch at `side` takes samples of `classes` there.

    Leaving a class earns 1. A class that `side` never has costs 2, and one of its own that is not
    the counterpart costs 1: at more, no first step would ever gain.
    """
    foreign = fit.foreign(side)
    rivals = fit.foreign(-side) if matches else foreign[:0]
    wanted = np.array([matches.get(own, -1) for own in classes.tolist()])[:, np.newaxis]
    costs = [np.full((len(classes), len(foreign)), 2), (wanted >= 0) & (wanted != rivals)]
    return np.concatenate([foreign, rivals]), np.hstack(costs, dtype=np.float32)
