"""One concept's samples, divided into those that build its switch and those that judge it."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from surgery.concepts import chance
from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.readout import NONE
from surgery.concepts.strata import SIDES, Strata
from surgery.errors import SurgeryError


@dataclass(frozen=True, eq=False)
class Concept:
    name: str
    fit: Strata
    held: Strata
    coinciding: tuple[int, int] | None  # see `Strata.coinciding`
    pairs: np.ndarray  # (pairs, 2) rows: present, absent. Both are fitted, or both held out
    families: np.ndarray  # for every sample, a number that it shares with its edits
    errors: np.ndarray  # for every sample, whether the model is known to get it wrong
    confounded: bool  # it coincides with a class, and nothing in the samples tells the two apart
    seed: int

    @classmethod
    def of(
        cls,
        bench: Bench,
        name: str,
        labels: np.ndarray,
        seed: int,
        share: float = limits.HELD_OUT_SHARE,
    ) -> "Concept":
        rows, rng = np.flatnonzero(labels), np.random.default_rng(seed)
        strata = Strata(rows, labels[rows], bench.classes[rows])
        pairs, families = bench.samples.pairs(labels), bench.samples.originals
        if families is None:
            parts, families = strata.split(rng, share), np.arange(len(labels))
        else:
            parts = _split_families(name, strata, families, pairs, rng, share)
        # Predictions that follow a concept across the true classes show that it is used.
        coinciding, known = strata.coinciding(), bench.truth[rows] != NONE
        truly = Strata(rows, labels[rows], bench.truth[rows])[known]
        apart = len(pairs) > 0 or (known.mean() > 0.5 and truly.mixed())
        confounded = coinciding is not None and not apart
        return cls(name, *parts, coinciding, pairs, families, bench.errors, confounded, seed)

    @property
    def labels(self) -> np.ndarray:
        """For every sample: its side, or 0."""
        labels = np.zeros(len(self.families), np.int8)
        labels[self.fit.rows], labels[self.held.rows] = self.fit.labels, self.held.labels
        return labels

    def rng(self) -> np.random.Generator:
        """Afresh, so that no step's result depends on which others ran."""
        return np.random.default_rng([self.seed, 1])

    @functools.cached_property
    def folds(self) -> np.ndarray:
        """For each fitting sample, which part it is in when a probe is cross-validated."""
        _, first, family = np.unique(
            self.families[self.fit.rows], return_index=True, return_inverse=True
        )
        order = np.lexsort((self.rng().random(len(first)), self.fit.labels[first]))
        folds: np.ndarray = order.argsort()[family] % limits.FOLDS
        return folds

    def pairs_in(self, part: Strata) -> np.ndarray:
        """As places in the part."""
        return np.searchsorted(part.rows, self.pairs[np.isin(self.pairs, part.rows).all(axis=1)])

    def p_value(self, activations: np.ndarray) -> float:
        """Of these (samples, neurons) separating the held-out samples by luck."""
        fit, held = self.fit, self.held
        parts = activations[fit.rows], fit.labels, activations[held.rows], held.labels
        return chance.p_value(*parts, self.rng())

    def without_errors(self) -> "Concept":
        """An error may be a sample that the model misperceives, so nothing is fitted to it."""
        fit = self.fit[~self.errors[self.fit.rows]]
        enough = all((fit.labels == side).sum() >= limits.MIN_TO_INJECT for side in SIDES)
        return replace(self, fit=fit) if enough else self

    def clear_cases(self, part: Strata) -> np.ndarray:
        """The model's misses do not perceive what their label says, so cannot judge a switch.

        True classes show them. Where a concept coincides with a class, they are the few exceptions.
        """
        clear: np.ndarray = ~self.errors[part.rows]
        if self.coinciding:
            side, main = self.coinciding
            clear = (part.labels == side) == (part.classes == main)
        enough = all((clear & (part.labels == side)).sum() >= limits.MIN_TO_SCAN for side in SIDES)
        return clear if enough else np.ones(len(part), bool)


def _split_families(
    name: str,
    strata: Strata,
    families: np.ndarray,
    pairs: np.ndarray,
    rng: np.random.Generator,
    share: float,
) -> tuple[Strata, Strata]:
    """A sample and its edits stay together, or each would give the other away."""
    paired, own = np.unique(families[pairs]), families[strata.rows]
    if 0 < len(paired) < limits.MIN_TO_INJECT:
        raise SurgeryError(
            f"Too few pairs for {name!r}: {len(paired)} originals have an edit on the other side. "
            f"Give at least {limits.MIN_TO_INJECT}, or leave out --pair."
        )
    held = np.zeros(len(strata), bool)
    present = np.setdiff1d(own[strata.labels > 0], paired)
    for group in (paired, present, np.setdiff1d(own, np.union1d(paired, present))):
        least = limits.MIN_HELD_OUT if group is paired or not len(paired) else 0
        held |= np.isin(own, rng.permutation(group)[: max(least, round(share * len(group)))])
    if any((strata.labels[~held] == side).sum() < limits.MIN_TO_SCAN for side in SIDES):
        raise SurgeryError(f"The samples of {name!r} are edits of too few originals. Give more.")
    return strata[~held], strata[held]
