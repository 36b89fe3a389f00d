"""Read a model's scores as probabilities and decisions."""

import ast
from dataclasses import dataclass
from typing import Literal

import numpy as np

from surgery.errors import SurgeryError
from surgery.graph.model import Model
from surgery.graph.scores import Scores
from surgery.runtime.runner import Runner

Kind = Literal["logits", "probabilities", "sigmoid"]


@dataclass(frozen=True, eq=False)
class Readout:
    output: str
    tensor: str
    kind: Kind
    classes: tuple[str, ...]

    def probabilities(self, scores: np.ndarray, temperature: float = 1) -> np.ndarray:
        """Take (samples, scores) and give (samples, classes)."""
        scores = scores.astype(np.float32, copy=False)
        if self.kind == "probabilities":
            scores = np.log(np.maximum(scores, np.finfo(np.float32).tiny))
        elif self.kind == "sigmoid":
            scores = np.hstack([np.zeros_like(scores), scores])
        odds: np.ndarray = scores - scores.max(axis=1, keepdims=True)
        odds *= np.float32(1 / temperature)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def decide(self, scores: np.ndarray) -> np.ndarray:
        classes: np.ndarray = self.probabilities(scores).argmax(axis=1)
        return classes

    def temperature(self, scores: np.ndarray, confidence: float) -> float:
        """The temperature at which the median sample's class has about this probability."""
        tried = 2 ** np.arange(-6, 10, 0.5)
        found = [np.median(self.probabilities(scores, t).max(axis=1)) for t in tried]
        return float(tried[np.abs(np.array(found) - confidence).argmin()])


def choose_readout(runner: Runner, found: Scores) -> Readout:
    site = runner.survey.sites.get(found.tensor)
    if site is None or not site.flat or (found.squash == "sigmoid") != (site.size == 1):
        raise SurgeryError(
            f"The output {found.output!r} is not one score for each class, nor one sigmoid. "
            "Only such classifiers are supported."
        )
    scores = runner.survey.answers
    kind: Kind = "logits"
    if found.squash == "sigmoid":
        kind = "sigmoid"
    elif not found.squash and scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, atol=1e-2):
        kind = "probabilities"
    return Readout(found.output, found.tensor, kind, _class_names(runner.model, max(site.size, 2)))


def _class_names(model: Model, count: int) -> tuple[str, ...]:
    """From the metadata's `names`, a list or a dictionary by index; else the numbers."""
    try:
        names = ast.literal_eval(model.metadata.get("names", "[]"))
        if len(names) == count:
            return tuple(str(names[index]) for index in range(count))
    except (ValueError, SyntaxError, TypeError, LookupError):
        pass  # some other use of the same key
    return tuple(map(str, range(count)))
