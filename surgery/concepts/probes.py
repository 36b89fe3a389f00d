"""Fit probes: small classifiers that tell whether the model perceives a concept at a site."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.concept import Concept
from surgery.concepts.linear import Basis
from surgery.concepts.strata import SIDES, Strata
from surgery.graph.edits import Probe
from surgery.graph.layout import Site

_PENALTIES = (0.01, 0.1, 1, 10)  # times the mean squared singular value
_FIRST_LAYER_PENALTY = 1e-4  # a concept is often exactly a feature, and then needs almost none
_MAX_SAMPLES = 2000  # a fit's cost grows with their square, and its accuracy has long stopped to
_HIDDEN = 16


@dataclass(frozen=True, eq=False)
class Fitted:
    probe: Probe
    accuracy: float  # cross-validated on the fitting samples, within each predicted class
    penalty: float = 0  # of a linear probe


def accuracy(scores: np.ndarray, samples: Strata) -> float:
    """Each side and predicted class has its say, so that guessing from the class gets a half."""
    return float(samples.weights() @ (scores * samples.labels > 0) / 2)


def fitting(bench: Bench, concept: Concept, site: Site) -> tuple[Strata, np.ndarray, np.ndarray]:
    """The samples that probes are fitted on, their activations and their folds."""
    taken = np.sort(concept.rng().permutation(len(concept.fit))[:_MAX_SAMPLES])
    if len(np.unique(concept.fit.labels[taken])) < 2:
        taken = np.arange(len(concept.fit))
    fit = concept.fit[taken]
    return fit, bench.values[site.name][fit.rows], concept.folds[taken]


def linear_probe(bench: Bench, concept: Concept, site: Site) -> Fitted:
    """Take the lightest penalty that does well: heavier ones lean on what goes with the concept."""
    fit, values, folds = fitting(bench, concept, site)
    basis, best = Basis(values, bench.first_layers.get(site.name)), (-1.0, 0.0)
    for penalty in (*[_FIRST_LAYER_PENALTY] * (site.name in bench.first_layers), *_PENALTIES):
        scores = np.zeros(len(fit))
        for fold in np.unique(folds):
            layer = basis.fit(fit.labels * (folds != fold), penalty)
            scores[folds == fold] = Probe(site, (layer,)).scores(values[folds == fold])
        if (found := accuracy(scores, fit)) > best[0] + limits.PROBE_TIE:
            best = found, penalty
        if best[0] >= limits.PROBE_ACCURACY or found < best[0]:
            break
    return Fitted(Probe(site, (basis.fit(fit.labels, best[1]),)), *best)


def widest_probe(bench: Bench, concept: Concept, like: Fitted) -> Probe:
    """One that leans less on what goes with the concept, and so can see it change alone."""
    site = like.probe.site
    fit, values, _ = fitting(bench, concept, site)
    return Probe(site, (Basis(values).fit(fit.labels, like.penalty, widest=True),))


def hidden_probe(bench: Bench, concept: Concept, site: Site) -> Fitted:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    fit, values, folds = fitting(bench, concept, site)
    values = np.nan_to_num(values, posinf=0, neginf=0).astype(np.float64)
    mean, scale = values.mean(axis=0), np.sqrt(values.var(axis=0).mean()) or 1

    def trained(used: np.ndarray) -> Probe:
        network = MLPClassifier(
            (_HIDDEN,), solver="lbfgs", alpha=0.1, max_iter=100, random_state=concept.seed % 2**32
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit((values[used] - mean) / scale, fit.labels[used])
        (first, second), (inner, outer) = network.coefs_, network.intercepts_
        layers = (first / scale, inner - mean @ first / scale), (second, outer)
        return Probe(site, tuple((w.astype(np.float32), b.astype(np.float32)) for w, b in layers))

    scores = np.zeros(len(fit))
    for fold in np.unique(folds):
        scores[folds == fold] = trained(folds != fold).scores(values[folds == fold])
    return Fitted(trained(folds >= 0), accuracy(scores, fit))


class Probes:
    """One concept's probes, each fitted when it is first asked for."""

    def __init__(self, bench: Bench, concept: Concept) -> None:
        self._bench, self.concept = bench, concept
        self._fitted: dict[tuple[str, bool], Fitted] = {}

    def on(self, bench: Bench) -> "Probes":
        """For a bench with more sites. The two share what they fit."""
        wider = Probes(bench, self.concept)
        wider._fitted = self._fitted
        return wider

    def at(self, site: Site, *, hidden: bool = False) -> Fitted:
        if (site.name, hidden) not in self._fitted:
            fit = hidden_probe if hidden else linear_probe
            self._fitted[site.name, hidden] = fit(self._bench, self.concept, site)
        return self._fitted[site.name, hidden]

    def best(self, sites: Sequence[Site], *, hidden: bool = False) -> Fitted | None:
        """The most accurate, and of near equals the last.

        With `hidden`, a hidden layer is tried where no linear probe is accurate.
        """
        found = [self.at(site) for site in sites]
        if not found:
            return None
        top = max(found, key=lambda fitted: fitted.accuracy)
        if hidden and top.accuracy < limits.PROBE_ACCURACY and top.probe.site.flat:
            deeper = self.at(top.probe.site, hidden=True)
            if deeper.accuracy >= limits.PROBE_ACCURACY:
                return deeper
        return [own for own in found if own.accuracy >= top.accuracy - limits.PROBE_TIE / 4][-1]

    def readable(self) -> bool:
        """Whether a linear probe is accurate at some candidate site."""
        return any(self.at(site).accuracy >= limits.PROBE_ACCURACY for site in self._bench.readable)

    def held_out_accuracy(self, probe: Probe) -> float:
        """Both sides count equally."""
        held = self.concept.held
        right = probe.scores(self._bench.values[probe.site.name][held.rows]) * held.labels > 0
        return float(np.mean([right[held.labels == side].mean() for side in SIDES]))
