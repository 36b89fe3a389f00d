"""Any explanation method for one model and its samples. What they share is set up once."""

import functools
from dataclasses import dataclass

import numpy as np

from surgery.attribution.prepared import Prepared
from surgery.attribution.settings import Settings
from surgery.concepts.kinds import BY_GRADIENT, Explainer
from surgery.concepts.scoring import Scoring
from surgery.data.samples import Samples
from surgery.graph.model import Model
from surgery.jobs.by_gradient import by_gradient
from surgery.jobs.by_perturbation import Staged, stage
from surgery.jobs.differentiate import Ready, get_ready
from surgery.runtime.workers import Progress


@dataclass(eq=False)
class Explainers:
    model: Model
    samples: Samples
    asked: Settings
    scoring: Scoring | None
    memory: str | int | None
    progress: Progress

    @functools.cached_property
    def staged(self) -> Staged:
        return stage(self.model, self.samples, self.asked, self.scoring, self.memory, self.progress)

    @functools.cached_property
    def _ready(self) -> Ready:
        sites = [self.asked.site] if self.asked.site else []
        return get_ready(self.model, self.samples, sites, self.scoring, self.memory, self.progress)

    def prepare(self, method: Explainer, rows: np.ndarray, *, rivals: bool = False) -> Prepared:
        asked = self.asked.for_method(method)
        if method in BY_GRADIENT:
            return by_gradient(self._ready, self.samples, asked, rows, rivals=rivals)
        return self.staged.prepare(asked, rows)
