"""The probe switch, for a concept that is spread over many neurons."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.evidence import leading_column
from surgery.concepts.linear import Basis
from surgery.concepts.probes import Fitted, Probes, fitting
from surgery.concepts.strata import POSITIONS, SIDES
from surgery.graph.edits import Move

_PAIRED_STRENGTHS = np.array([0, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 1, 1.25, 1.5, 2, 3])
_TOKEN_STRENGTHS = np.array([1, 2, 3, 4, 6])
_TOKEN_SAMPLES = 48  # each has a whole vocabulary of scores


@dataclass(frozen=True, eq=False)
class ProbeSwitch:
    move: Move
    fitted: Fitted
    strength: float  # 1 takes a sample to the other side's median score
    bare: Move | None  # the shortest move, if `move` also takes some of what goes with it


def probe_switch(bench: Bench, probes: Probes) -> ProbeSwitch | None:
    """At the earliest site with an accurate probe.

    Pairs give the direction and the strength themselves, so there the best probe will do.
    """
    concept = probes.concept
    found = (probes.at(site) for site in bench.movable)
    fitted = next((own for own in found if own.accuracy >= limits.PROBE_ACCURACY), None)
    if not fitted and len(concept.pairs):
        fitted = probes.best(bench.movable)
    if not fitted:
        return None
    builder = _Builder(bench, probes, fitted)
    move, strength = builder.move(), 1.0
    if len(concept.pairs):
        strength = builder.paired_strength()
    elif builder.steers:
        strength = builder.steering_strength()
    bare = None
    if not len(concept.pairs) and move.site.name not in bench.first_layers:
        bare = _scaled(builder.move(bare=True), strength)
    return ProbeSwitch(_scaled(move, strength), fitted, strength, bare)


def _scaled(move: Move, strength: float) -> Move:
    return replace(move, direction=move.direction * np.float32(strength))


class _Builder:
    def __init__(self, bench: Bench, probes: Probes, fitted: Fitted) -> None:
        self._bench, self._concept, self._fitted = bench, probes.concept, fitted
        self._fit, self._values, self._folds = fitting(bench, self._concept, fitted.probe.site)
        self._layer = bench.first_layers.get(fitted.probe.site.name)
        self._basis = Basis(self._values, self._layer)
        self.steers = bench.readout.kind == "next-token" and not len(self._concept.pairs)

    def move(self, without: int | None = None, *, bare: bool = False) -> Move:
        """`without` leaves out one fold, on which the move can then be tried.

        A `bare` one is the shortest, and takes nothing along that only goes with the concept.
        """
        basis, site, concept = self._basis, self._fitted.probe.site, self._concept
        labels = self._fit.labels * (self._folds != without)
        weights, bias = basis.fit(
            labels, self._fitted.penalty, widest=bare or self._layer is not None
        )
        weights, threshold = weights[:, 0], -float(bias[0])
        if self._layer is None:
            direction = basis.direction(weights, 0 if bare else limits.COVARIANCE_POWER)
        else:
            logistic = basis.fit(labels, self._fitted.penalty)[0][:, 0]
            direction = self._layer.direction(weights, logistic, self._fit.rows, labels)
        if len(pairs := concept.pairs_in(concept.fit[concept.folds != without])):
            values = self._bench.values[site.name][concept.fit.rows[concept.folds != without]]
            difference = np.nan_to_num(values[pairs[:, 0]] - values[pairs[:, 1]]).mean(axis=0)
            if (gain := difference @ weights) > 0:
                direction = difference / gain
        scores = np.nan_to_num(self._values, posinf=0, neginf=0) @ weights
        present, absent = (float(np.median(scores[labels == side])) for side in SIDES)
        gates = (present, absent) if self.steers else (threshold, threshold)
        return Move(site, weights, direction, gates, (present, absent))

    def _tried(self, fold: int, strengths: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
        move = self.move(without=fold)
        switches = [[_scaled(move, strength)] for strength in strengths]
        return (own[self._bench.readout.tensor] for own in self._bench.both_ways(switches, rows))

    def paired_strength(self) -> float:
        """The one nearest to 1 at which the switch moves the output as far as the edits do.

        A probe's mistakes make the switch miss some samples, and move some that already agree.
        The effect with and without the latter are to lie evenly around the pairs'.
        """
        bench, concept, readout = self._bench, self._concept, self._bench.readout
        pairs = concept.pairs_in(concept.fit)
        before = readout.outcomes(bench.scores[concept.fit.rows[pairs.ravel()]])
        true = before[::2] - before[1::2]
        column = leading_column(true, readout)
        effects = np.zeros(len(_PAIRED_STRENGTHS))
        for fold in np.unique(concept.folds[pairs[:, 0]]):
            own = concept.fit.rows[pairs[concept.folds[pairs[:, 0]] == fold]]
            rows, places = np.unique(own, return_inverse=True)
            idle = readout.outcomes(bench.scores[rows])[:, column]
            for number, scores in enumerate(self._tried(fold, _PAIRED_STRENGTHS, rows)):
                up, down = (readout.outcomes(side)[:, column] - idle for side in scores)
                having, lacking = places.reshape(own.shape).T
                wanted, stray = up[lacking] - down[having], up[having] - down[lacking]
                effects[number] += (wanted + stray / 2).sum() / 2 / len(pairs)
        strengths = np.linspace(0, _PAIRED_STRENGTHS[-1], 301)
        errors = np.abs(np.interp(strengths, _PAIRED_STRENGTHS, effects) - true[:, column].mean())
        near = strengths[errors <= errors.min() + bench.margin / 20]
        return float(near[np.abs(near - 1).argmin()])

    def steering_strength(self) -> float:
        """A language model is unsure of its next token even where it perceives the concept.

        So the move goes as far as consistent selection's measure still gains.
        """
        bench, concept = self._bench, self._concept
        own = np.flatnonzero(concept.folds == 0)
        tried = concept.fit[np.sort(concept.rng().permutation(own)[:_TOKEN_SAMPLES])]
        agrees, idle, gains = tried.labels == POSITIONS, bench.scores[tried.rows], []
        for scores in self._tried(0, _TOKEN_STRENGTHS, tried.rows):
            moved = np.stack([bench.readout.distance(idle, side) for side in scores])
            gains.append(moved[~agrees].mean() - limits.SIDE_EFFECT_COST * moved[agrees].mean())
        return float(_TOKEN_STRENGTHS[np.argmax(gains)])
