"""Check that the samples reach the model as they should, by how often it gets their label."""

import math
from dataclasses import dataclass

import numpy as np

from surgery.concepts.readout import Readout
from surgery.concepts.scoring import Scoring
from surgery.data.labels import WORDS, plain_word
from surgery.data.samples import PRESENT, Samples
from surgery.errors import SurgeryError, unknown
from surgery.graph.model import Model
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
    if readout.kind in ("regression", "embedding"):
        raise SurgeryError(f"--label needs a classifier, and the output is read as {readout.kind}.")
    rows = [row for row, label in enumerate(samples.labels) if label]
    by_label = {label: _class_of(label, readout) for label in sorted(set(samples.labels) - {""})}
    truth, predicted = (
        np.array([by_label[samples.labels[row]] for row in rows]),
        result.predicted[rows],
    )
    # A label that no sample was given has the number past the last class.
    count = len(readout.classes) + 1
    chance = np.bincount(truth, minlength=count) @ np.bincount(predicted, minlength=count)
    varied = len(set(truth.tolist())) > 1
    share = chance / len(rows) ** 2 if varied else 1 / len(readout.classes)
    return Accuracy(int((truth == predicted).sum()), len(rows), float(share))


def _class_of(label: str, readout: Readout) -> int:
    """A label is a class's name in any letter case, its number, or yes or no if there are two."""
    word, columns = plain_word(label), [plain_word(name) for name in readout.columns]
    if word in columns:
        column = columns.index(word)
    elif word.isdecimal() and int(word) < len(columns):
        column = int(word)
    elif WORDS.get(word) and len(readout.classes) == 2:
        return int(WORDS[word] == PRESENT)
    else:
        error = unknown("class", label, readout.columns, "the model")
        raise SurgeryError(f"{error} --classes names the model's classes.")
    if readout.target is not None:
        return int(column == readout.target)
    if readout.basis is None:
        return column
    name = readout.columns[column]
    return readout.classes.index(name) if name in readout.classes else len(readout.classes)
