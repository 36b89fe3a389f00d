"""Check that the samples reach the model as they should, by how often it gets their label."""

import math
from dataclasses import dataclass

import numpy as np

from surgery.concepts.readout import NONE
from surgery.concepts.scoring import Scoring
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.graph.model import Model
from surgery.jobs.common import true_classes
from surgery.jobs.run import run
from surgery.runtime.workers import Progress, silent


@dataclass(frozen=True)
class Accuracy:
    right: int
    total: int
    chance: float  # the share that the same answers would get right in a random order

    @property
    def at_chance(self) -> bool:
        """Within 3 standard errors of chance. So that a few samples can pass, also far from 1."""
        share, error = (
            self.right / self.total,
            math.sqrt(self.chance * (1 - self.chance) / self.total),
        )
        return share <= self.chance + 3 * error and share < (1 + self.chance) / 2


def accuracy(
    model: Model,
    samples: Samples,
    *,
    scoring: Scoring | None = None,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Accuracy:
    """Compare the model's classes with the samples' `label` column. Empty labels are left out."""
    if not any(samples.labels):
        raise SurgeryError("The samples have no class labels. Name their column with --label.")
    result = run(model, samples, scoring=scoring, memory=memory, progress=progress)
    readout = result.readout
    truth = true_classes(samples, readout)
    rows = np.flatnonzero(truth != NONE)
    truth, predicted = truth[rows], result.predicted[rows]
    count = len(readout.classes) + 1
    chance = np.bincount(truth, minlength=count) @ np.bincount(predicted, minlength=count)
    varied = len(set(truth.tolist())) > 1
    share = chance / len(rows) ** 2 if varied else 1 / len(readout.classes)
    return Accuracy(int((truth == predicted).sum()), len(rows), float(share))
