"""Which score is explained, for each kind of output: the one before any softmax or sigmoid."""

from dataclasses import dataclass

import numpy as np

from surgery.concepts.readout import Readout

LEAST_PROBABILITY = 1e-30  # so that its logarithm is finite
LOGITS, LOG_ODDS = "logits, before the softmax", "log-odds, before the sigmoid"
_UNITS = {
    "sigmoid": LOG_ODDS,
    "multi-label": LOG_ODDS,
    "regression": "the output's own units",
    "detector": "confidences",
}


@dataclass(frozen=True)
class Unsquashing:
    """From what a tensor holds to (samples, classes) scores."""

    two_sided: bool  # the last column is one sigmoid's logit
    logarithm: bool  # probabilities are all that is left of the logits
    unit: str

    @classmethod
    def of(cls, readout: Readout) -> "Unsquashing":
        logarithm = readout.squashed and readout.kind != "detector"
        unit = "log-probabilities" if logarithm else _UNITS.get(readout.kind, LOGITS)
        return cls(readout.kind == "sigmoid", logarithm, unit)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.two_sided:
            return np.hstack([-values[:, -1:], values[:, -1:]])
        return (
            np.log(np.maximum(values, LEAST_PROBABILITY, dtype=np.float32))
            if self.logarithm
            else values
        )
