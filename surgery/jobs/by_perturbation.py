"""Get a perturbation method ready."""

import functools
from dataclasses import dataclass

import numpy as np

from surgery.attribution.prepared import Prepared
from surgery.attribution.settings import Settings
from surgery.concepts.readout import Readout
from surgery.concepts.scoring import Scoring
from surgery.data.samples import Samples
from surgery.data.text import TextInputs
from surgery.errors import SurgeryError
from surgery.graph.functions import opened
from surgery.graph.model import Model
from surgery.graph.record import with_defaults, without_switches
from surgery.jobs.common import (
    explained_class,
    require_switches,
    scoring_to_explain,
    start_answering,
)
from surgery.perturbation.arrays import ArrayGame
from surgery.perturbation.game import Game
from surgery.perturbation.running import Playing
from surgery.perturbation.scores import Scorer
from surgery.perturbation.switches import SwitchGame
from surgery.perturbation.words import WordGame
from surgery.runtime.workers import Progress


@dataclass(frozen=True, eq=False)
class Staged:
    """A game, on which any perturbation method can be played."""

    playing: Playing
    readout: Readout
    target: int

    def prepare(self, asked: Settings, rows: np.ndarray) -> Prepared:
        cost = self.playing.check(asked, rows)
        game, parts = self.playing.game, functools.partial(self.playing.parts, asked)
        return Prepared(
            self.playing.runner, cost, self.readout, self.target, game.shapes, parts, game.text
        )


def stage(
    model: Model,
    samples: Samples,
    asked: Settings,
    scoring: Scoring | None,
    memory: str | int | None,
    progress: Progress,
) -> Staged:
    switches = list(require_switches(model).values()) if asked.by_concept else []
    if switches and all(switch.baked for switch in switches):
        raise SurgeryError(f"Every switch of {model.path.name} is baked, so none can be set.")
    stored = scoring_to_explain(model, scoring)
    model = opened(without_switches(model) if switches else with_defaults(model))
    runner, readout = start_answering(model, samples, stored, (), memory, progress, deciding=False)
    target = explained_class(readout, scoring)
    game: Game
    if switches:
        game = SwitchGame(runner, readout, switches)
    elif isinstance(samples.inputs, TextInputs):
        game = WordGame(Scorer(runner, readout), samples, samples.inputs, asked)
    else:
        game = ArrayGame(Scorer(runner, readout), samples, asked)
    return Staged(Playing(runner, game), readout, target)
