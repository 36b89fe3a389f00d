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
from surgery.graph.functions import opened
from surgery.graph.model import Model
from surgery.graph.record import Switch, with_defaults, without_switches
from surgery.jobs.common import (
    explained_class,
    require_switches,
    scoring_to_explain,
    settable_switches,
    start_answering,
)
from surgery.perturbation.arrays import ArrayGame
from surgery.perturbation.game import Game
from surgery.perturbation.running import Playing
from surgery.perturbation.scores import Scorer
from surgery.perturbation.switches import SwitchGame
from surgery.perturbation.words import WordGame
from surgery.runtime.runner import Runner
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
            self.playing.runner,
            cost,
            self.readout,
            self.target,
            game.shapes,
            parts,
            game.unit,
            game.text,
        )


def start_scoring(
    model: Model,
    samples: Samples,
    by_concept: bool,
    scoring: Scoring | None,
    memory: str | int | None,
    progress: Progress,
) -> tuple[Runner, Readout, list[Switch]]:
    """The model as it runs or, `by_concept`, apart from its switches."""
    switches = list(require_switches(model).values()) if by_concept else []
    if switches:
        settable_switches(model)  # refuses a file that has none
    scoring = scoring_to_explain(model, scoring)
    model = opened(without_switches(model) if switches else with_defaults(model))
    return *start_answering(model, samples, scoring, (), memory, progress, deciding=False), switches


def stage(
    model: Model,
    samples: Samples,
    asked: Settings,
    scoring: Scoring | None,
    memory: str | int | None,
    progress: Progress,
) -> Staged:
    runner, readout, switches = start_scoring(
        model, samples, bool(asked.by_concept), scoring, memory, progress
    )
    game: Game
    if switches:
        game = SwitchGame(runner, readout, switches)
    elif isinstance(samples.inputs, TextInputs):
        game = WordGame(Scorer(runner, readout), samples, samples.inputs, asked)
    else:
        game = ArrayGame(Scorer(runner, readout), samples, asked)
    return Staged(Playing(runner, game), readout, explained_class(readout, scoring))
