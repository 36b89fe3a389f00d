"""Run a game over the samples."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from surgery.attribution.parts import PREDICTED, Aim, Part
from surgery.attribution.settings import Settings
from surgery.errors import SurgeryError
from surgery.perturbation.engine import Played, Request, play
from surgery.perturbation.game import Deal, Game
from surgery.perturbation.methods import POSITIONAL, plan_for
from surgery.runtime.runner import Runner


@dataclass(frozen=True, eq=False)
class Playing:
    runner: Runner
    game: Game

    def settle(self, rows: np.ndarray, aim: Aim) -> tuple[Aim, np.ndarray]:
        """Fill in the predicted classes. Also gives the samples' own scores, by their row."""
        aim, scores = Aim(aim.classes.copy(), aim.rivals), np.zeros(len(aim.classes))

        def run(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return batch, self.game.scores(batch)

        for batch, own in self.runner.each_batch(run, rows, "Running the model"):
            asked = aim.classes[batch]
            aim.classes[batch] = np.where(asked == PREDICTED, own.argmax(axis=1), asked)
            scores[batch] = aim.pick(batch, own)
        return aim, scores

    def play(
        self,
        requests: Callable[[Deal], Iterable[Request]],
        rows: np.ndarray,
        aim: Aim,
        scores: np.ndarray,
    ) -> Iterator[Played]:
        done = 0.0

        def advance(samples: float) -> None:
            nonlocal done
            done += samples
            self.runner.progress("Explaining", min(done / len(rows), 1))

        asked = (request for deal in self.game.deals(rows) for request in requests(deal))
        return play(asked, aim, scores, self.game.undrawn, self.runner.threads, advance)

    def check(self, asked: Settings, rows: np.ndarray) -> int:
        """Refuse now what could not be finished. Gives the most coalitions that a sample has."""
        if asked.method in POSITIONAL and not (self.game.ordered or asked.radius):
            raise SurgeryError(
                "The method needs features that lie in a line or a grid, and these have no order. "
                "Try --method kernel-shap."
            )
        try:
            return len(plan_for(asked, self.game.largest))
        except SurgeryError:  # few enough features may be live
            return max(
                len(own.plan) for deal in self.game.deals(rows) for own in _requests(deal, asked)
            )

    def parts(self, asked: Settings, rows: np.ndarray, aim: Aim) -> Iterator[Part]:
        aim, scores = self.settle(rows, aim)
        for played in self.play(lambda deal: _requests(deal, asked), rows, aim, scores):
            deal, places, live = played.request.deal, played.request.places, played.request.live
            values, errors = np.zeros((2, len(places), deal.differs.shape[2]))
            np.put_along_axis(values, live, played.values, axis=1)
            np.put_along_axis(errors, live, played.errors, axis=1)
            own = deal.rows[places]
            yield Part(
                own,
                deal.spread(places, values),
                aim.classes[own],
                scores[own],
                played.starts,
                played.evaluations,
                deal.spread(places, errors) if errors.any() else None,
                errors.max(axis=1, initial=0),
            )


def _requests(deal: Deal, asked: Settings) -> Iterator[Request]:
    """A feature that equals all its stand-ins gets 0, and costs nothing."""
    positional = asked.method in POSITIONAL
    live = np.asarray(deal.differs.any(axis=1) | positional)
    counts = live.sum(axis=1)
    for count in np.unique(counts)[::-1].tolist():
        places = np.flatnonzero(counts == count)
        features = live[places].nonzero()[1].reshape(len(places), count)
        yield Request(
            deal, places, features, plan_for(asked, deal.grid if positional else (count,))
        )
