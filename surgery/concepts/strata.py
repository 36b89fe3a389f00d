"""Samples grouped by their side of a concept and the class that the model predicts for them."""

from dataclasses import dataclass

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.data.labels import ABSENT, PRESENT

SIDES = (PRESENT, ABSENT)
POSITIONS = np.array(SIDES)[:, np.newaxis]  # to compare with labels, for both at once


@dataclass(frozen=True, eq=False)
class Strata:
    rows: np.ndarray  # in the samples
    labels: np.ndarray  # PRESENT or ABSENT, for each of the rows
    classes: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Strata":
        return Strata(self.rows[chosen], self.labels[chosen], self.classes[chosen])

    def __len__(self) -> int:
        return len(self.rows)

    def shares(self, side: int) -> np.ndarray:
        """How much of a side each class has."""
        own = self.classes[self.labels == side]
        shares: np.ndarray = np.bincount(own, minlength=self.classes.max() + 1) / len(own)
        return shares

    def foreign(self, side: int) -> np.ndarray:
        """The classes that the other side has, and this one does not."""
        return np.flatnonzero(self.shares(side) < limits.FOREIGN * self.shares(-side))

    def mixed(self) -> bool:
        """Whether some class has a good part of both sides."""
        if len(set(self.labels.tolist())) < 2:
            return False
        return bool(np.minimum(*map(self.shares, SIDES)).max() >= limits.MIXED)

    def coinciding(self) -> tuple[int, int] | None:
        """A side and a class that have nearly the same samples, if there are such."""
        for side in SIDES:
            shares = self.shares(side)
            main = int(shares.argmax())
            rivals = (shares >= limits.RIVAL * shares[main]).sum() - 1
            alone = shares[main] >= limits.MAJORITY and not rivals and not self.mixed()
            if alone and main in self.foreign(-side):
                return side, main
        return None

    def weights(self) -> np.ndarray:
        """Weights that average within each class, then across classes. Each side's sum to 1."""
        weights = np.zeros(len(self))
        for own in (self.labels == side for side in SIDES):
            full = max(limits.FULL_SAY_COUNT, limits.FULL_SAY_SHARE * own.sum())
            counts = np.bincount(self.classes[own])[self.classes[own]]
            weights[own] = 1 / np.maximum(counts, full)
            weights[own] /= weights[own].sum()
        return weights

    def split(self, rng: np.random.Generator, share: float) -> tuple["Strata", "Strata"]:
        """Give the samples to fit on and those held out, with the same mix of classes."""
        held = np.zeros(len(self), bool)
        for side in SIDES:
            own = self._shuffled(side, rng)
            count = max(limits.MIN_HELD_OUT, round(share * len(own)))
            held[own[((np.arange(count) + rng.random()) * len(own) / count).astype(int)]] = True
        return self[~held], self[held]

    def thinned(self, per_side: int, rng: np.random.Generator) -> tuple["Strata", np.ndarray]:
        """Draw by `weights`, so rare classes stay. Gives those drawn, and their new weights."""
        weights = self.weights()
        for side in SIDES:
            own = self._shuffled(side, rng)
            if len(own) > per_side:
                marks = np.floor(np.cumsum(weights[own]) * per_side + rng.random())
                weights[own] = np.diff(marks, prepend=0) / per_side
        return self[weights > 0], weights[weights > 0]

    def _shuffled(self, side: int, rng: np.random.Generator) -> np.ndarray:
        """A side's places, by class and at random within it."""
        own = rng.permutation(np.flatnonzero(self.labels == side))
        by_class: np.ndarray = own[np.argsort(self.classes[own], kind="stable")]
        return by_class
