"""Run the checks on some explanation methods, sharing the explanations that they need."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from surgery.attribution.parts import Aim
from surgery.attribution.settings import COMPLETE, Settings
from surgery.checks import axioms, deletion, pointing, similarity
from surgery.checks.outcome import Checked, Explained, Explanations, NotApplicableError
from surgery.concepts.kinds import Check, Explainer
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.graph.model import Model
from surgery.jobs.explainers import Explainers
from surgery.runtime.cuda import FullError
from surgery.runtime.workers import silent

_COSTLY = ("lime", "shapley", "kernel-shap", "l-shapley", "c-shapley")
_RANDOMISED = 8  # samples of a large model: each is explained four more times
_CHEAP_BATCH = 100  # if so many samples run at once, the costly methods take no time to speak of


class Trial:
    def __init__(self, explainers: Explainers, named: Sequence[Explainer], count: int) -> None:
        self._explainers, self._count, self._named = explainers, count, bool(named)
        self.staged, samples = explainers.staged, explainers.samples
        rng = np.random.default_rng(explainers.asked.seed)
        self.rows = np.sort(rng.permutation(len(samples))[:count])
        self.methods = list(dict.fromkeys(named or get_args(Explainer)))
        self.skipped: dict[str, str] = {}
        self._cheap = self.staged.playing.runner.batch_size() >= _CHEAP_BATCH
        if not (named or self._cheap):
            self.methods = [method for method in self.methods if method not in _COSTLY]
            reason = "It runs the model hundreds of times for each sample. Name it with --method."
            self.skipped |= dict.fromkeys(_COSTLY, reason)
        self._aim, _ = self.staged.playing.settle(
            self.rows, Aim(np.full(len(samples), self.staged.target))
        )

    def run(self, check: Check) -> Checked:
        self._check, own = check, self._explainers
        model, samples, seed = own.model, own.samples, own.asked.seed
        playing, readout = self.staged.playing, self.staged.readout
        if check in ("hybrid", "agreement"):
            task = pointing.hybrid if check == "hybrid" else pointing.agreement
            return task(self._explain, model, samples, playing, readout, self._count, seed)
        if check == "randomisation":
            rows = self.rows if self._cheap else self.rows[:_RANDOMISED]
            return similarity.randomisation(
                self._explain, model, samples, rows, self._aim, self._found, seed, self._answers
            )
        if check == "class":
            classes = len(readout.columns)
            return similarity.class_sensitivity(
                self._explain, model, samples, self.rows, self._aim, self._found, classes, seed
            )
        if check == "deletion":
            return deletion.deletion(self._found, self._falls)
        return axioms.axioms(self._explain_known, self._found, -self._falls[:, -1, -1])

    @functools.cached_property
    def _found(self) -> Explanations:
        found, refused = _explained(self._explainers, self.methods, self.rows, self._aim)
        for method, explained in found.items():
            if not all(np.isfinite(own.features).all() for own in explained):
                refused[method] = "Its values are not finite. Check the samples for missing ones."
        for method, reason in refused.items():
            if self._named or len(refused) == len(self.methods):
                raise SurgeryError(f"{method} cannot be checked. {reason}")
        self.skipped |= {str(method): reason for method, reason in refused.items()}
        self.methods = [method for method in self.methods if method not in refused]
        return {method: found[method] for method in self.methods}

    @functools.cached_property
    def _falls(self) -> np.ndarray:
        seed = self._explainers.asked.seed
        return deletion.falls(self.staged.playing, self.rows, self._aim, self._found, seed)

    def _answers(self, model: Model) -> np.ndarray:
        own = self._explainers
        playing = (own if model is own.model else replace(own, model=model)).staged.playing
        return np.vstack(
            list(playing.runner.each_batch(playing.game.scores, self.rows, "Checking"))
        )

    def _explain(self, model: Model, samples: Samples, rows: np.ndarray, aim: Aim) -> Explanations:
        own = self._explainers
        if model is not own.model or samples is not own.samples:
            own = replace(own, model=model, samples=samples)
        found, refused = _explained(own, self.methods, rows, aim)
        if not found:
            raise NotApplicableError(next(iter(refused.values())))
        self.skipped |= {f"{method} in {self._check}": reason for method, reason in refused.items()}
        return found

    def _explain_known(
        self, model: Model, samples: Samples, rows: np.ndarray, aim: Aim
    ) -> Explanations:
        """With the settings that suit the axioms' own model, and by whichever methods it allows."""
        plain = Explainers(model, samples, Settings("occlusion"), None, None, silent)
        return _explained(plain, self.methods, rows, aim)[0]


def _explained(
    explainers: Explainers, methods: Sequence[Explainer], rows: np.ndarray, aim: Aim
) -> tuple[Explanations, dict[Explainer, str]]:
    """Also gives the methods that refused, and why."""
    game, found, refused = explainers.staged.playing.game, {}, {}
    places = {
        row: (deal, place) for deal in game.deals(rows) for place, row in enumerate(deal.rows)
    }
    for method in methods:
        try:
            prepared = explainers.prepare(method, rows, rivals=aim.rivals is not None)
        except FullError:  # no refusal: the job starts again with smaller batches
            raise
        except SurgeryError as error:
            refused[method] = str(error)
            continue
        each = {}
        for part in prepared.parts(rows, aim):
            arrays = dict(zip(prepared.shapes, part.values, strict=True))
            changes = part.scores - (part.starts if method in COMPLETE else np.nan)
            for number, row in enumerate(part.rows):
                values = [
                    np.array(arrays[name][number], np.float32)
                    if name in arrays
                    else np.zeros(shape)
                    for name, shape in game.shapes.items()
                ]
                deal, place = places[row]
                each[row] = Explained(values, deal.pooled(place, values), changes[number])
        found[method] = [each[row] for row in rows]
    return found, refused
