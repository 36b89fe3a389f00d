"""Hide features in the order that a method ranks them, and watch the score fall."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from surgery.attribution.parts import Aim
from surgery.checks.outcome import Checked, Explanations, Score
from surgery.concepts.evidence import Mean
from surgery.perturbation.engine import Request
from surgery.perturbation.game import Deal
from surgery.perturbation.plans import Plan, packed
from surgery.perturbation.running import Playing

_SHARES = np.linspace(0, 1, 11)  # of the features
_RANDOM_ORDERS = 4


def falls(
    playing: Playing, rows: np.ndarray, aim: Aim, found: Explanations, seed: int
) -> np.ndarray:
    """(rows, methods and then chance, shares): the change in the score."""
    aim, scores = playing.settle(rows, aim)

    def requests(deal: Deal) -> Iterator[Request]:
        count = deal.differs.shape[2]
        for place, row in enumerate(deal.rows.tolist()):
            rng, number = np.random.default_rng([seed, row]), int(np.searchsorted(rows, row))
            ranked = [own[number].features for own in found.values()]
            values = np.vstack([*ranked, rng.random((_RANDOM_ORDERS, count))])
            ties = np.broadcast_to(rng.random(count), values.shape)
            ranks = np.lexsort((ties, -values)).argsort(axis=1)
            hidden = packed(ranks[:, np.newaxis] < np.rint(_SHARES * count)[:, np.newaxis])
            yield Request(
                deal, np.array([place]), np.arange(count)[np.newaxis], _listed(count, hidden)
            )

    curves = np.empty((len(rows), len(found) + _RANDOM_ORDERS, len(_SHARES)))
    for played in playing.play(requests, rows, aim, scores):
        (row,) = played.request.deal.rows[played.request.places]
        curves[np.searchsorted(rows, row)] = played.values.reshape(curves.shape[1:])
    by_chance = curves[:, len(found) :].mean(axis=1, keepdims=True)
    return np.hstack([curves[:, : len(found)], by_chance])


def deletion(found: Explanations, curves: np.ndarray) -> Checked:
    """A method's score is how far its curve lies below that of random orders, on average."""
    scores, means = {}, curves.mean(axis=0).tolist()
    for place, method in enumerate(found):
        lead = Mean.of((curves[:, -1] - curves[:, place]).mean(axis=1))
        scores[method] = replace(Score.above(lead.value, lead.interval, 0), curve=means[place])
    stages = [f"{share:.0%}" for share in _SHARES]
    return Checked(len(curves), scores, stages, {"random order": Score(0, None, curve=means[-1])})


def _listed(features: int, hidden: np.ndarray) -> Plan:
    """Gives the worth of each of these coalitions."""
    distinct, places = np.unique(hidden.reshape(-1, hidden.shape[-1]), return_inverse=True, axis=0)
    return Plan(features, distinct, lambda worths: worths[:, places.ravel()])
