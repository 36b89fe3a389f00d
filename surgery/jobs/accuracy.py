"""Check that the samples reach the model as they should, by how often it gets their label."""

import math
from dataclasses import dataclass

import numpy as np

from surgery.cluster.client import Cluster
from surgery.concepts.readout import NONE
from surgery.concepts.scoring import Scoring
from surgery.data.parts import Parts
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.graph.model import Model
from surgery.jobs.common import true_classes
from surgery.jobs.predictions import Predictions
from surgery.jobs.run import run
from surgery.runtime.workers import Progress, silent


@dataclass(frozen=True)
class Accuracy:
    right: int
    total: int
    chance: float  # the share that the same answers would get right in a random order

    @classmethod
    def of(cls, result: Predictions) -> "Accuracy":
        readout, count = result.readout, len(result.readout.classes) + 1
        right, counts = 0, np.zeros((2, count), int)  # of each true class, and each predicted one
        for part in result.parts:
            truth = true_classes(part.labels, readout, len(part.names))
            both = np.stack([truth, readout.decide(part.scores)])[:, truth != NONE]
            right += int((both[0] == both[1]).sum())
            counts += [np.bincount(own, minlength=count) for own in both]
        if not (total := int(counts[0].sum())):
            raise SurgeryError("The samples have no class labels. Name their column with --label.")
        varied = np.count_nonzero(counts[0]) > 1
        return cls(
            right, total, float(counts[0] @ counts[1] / total**2 if varied else 1 / (count - 1))
        )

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
    samples: Samples | Parts,
    *,
    scoring: Scoring | None = None,
    cluster: Cluster | None = None,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Accuracy:
    """Compare the model's classes with the samples' `label` column. Empty labels are left out."""
    return Accuracy.of(
        run(model, samples, scoring=scoring, cluster=cluster, memory=memory, progress=progress)
    )
