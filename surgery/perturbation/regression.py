"""The methods that fit a linear model to the score. They differ in coalitions and weights alone."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from surgery.perturbation.plans import Plan, chunks, packed
from surgery.perturbation.sampling import Drawn, draw_pairs

_WIDTH = 0.25  # of LIME's kernel, on the cosine distance between masks
_LONGEST = 6  # of LIMSSE's substrings
_BINDING = 1e7  # a weight that acts as a constraint, where the others sum to 1


def lime(features: int, evaluations: int, rng: np.random.Generator) -> Plan:
    """Ribeiro, Singh and Guestrin (2016), arXiv:1602.04938. It hides half, on average."""
    sizes = np.arange(features + 1)
    chances = np.array([math.comb(features, size) / 2**features for size in sizes.tolist()])
    distances = 1 - np.sqrt(sizes / features)
    masses = chances * np.exp(-((distances / _WIDTH) ** 2) / 2)
    return _sampled(masses / masses.sum(), chances, evaluations, rng)


def kernel_shap(features: int, evaluations: int, rng: np.random.Generator) -> Plan:
    """Lundberg and Lee (2017), arXiv:1705.07874."""
    sizes = np.arange(1, features)
    masses = 1 / (sizes * (features - sizes))
    # A coalition of middling size tells about more features, so those get more than their weight.
    shares = np.pad(np.sqrt(masses), 1)
    weights = np.pad(masses / masses.sum(), 1, constant_values=_BINDING)
    return _sampled(weights, shares, evaluations, rng, nothing=1)


def limsse(features: int) -> Plan:
    """Poerner, Roth and Schütze (2018), arXiv:1801.06422.

    They draw a length and a start. There are few, so each is run once, weighted by its chance.
    """
    places, hidden, weights = np.arange(features), [np.ones((1, features), bool)], [_BINDING]
    for length in range(1, min(_LONGEST, features) + 1):
        starts = places[: features - length + 1, np.newaxis]
        hidden.append((places < starts) | (places >= starts + length))
        weights += [1 / len(starts) / _LONGEST] * len(starts)
    fit = _Fit(features, packed(np.vstack(hidden)), np.array(weights))
    return Plan(features, fit.hidden, fit.slopes)


def _sampled(
    masses: np.ndarray,
    shares: np.ndarray,
    evaluations: int,
    rng: np.random.Generator,
    nothing: int | None = None,
) -> Plan:
    """`masses` has the weight of all coalitions of each size. Whole and empty go first."""
    features = len(masses) - 1
    ends = packed(np.array([[False], [True]]).repeat(features, axis=1))
    while True:
        drawn = draw_pairs(features, shares, evaluations // 2 - 1, rng)
        weights = np.append(masses[[-1, 0]], masses[drawn.sizes] / drawn.expected)
        fit = _Fit(features, np.vstack([ends, drawn.hidden]), weights)
        if fit.determined:  # a few pairs of a few features may not tell them all apart
            errors = fit.errors(drawn) if drawn.undrawn.any() else None
            return Plan(features, fit.hidden, fit.slopes, errors, nothing)


class _Fit:
    """Weighted least squares, with an intercept."""

    def __init__(self, features: int, hidden: np.ndarray, weights: np.ndarray) -> None:
        self._features, self.hidden, self._weights = features, hidden, weights
        gram = np.zeros((features + 1, features + 1))
        for own, design in self._designs():
            gram += (design.T * weights[own]) @ design
        self._scales, self._axes = np.linalg.eigh(gram)

    @property
    def determined(self) -> bool:
        return bool(self._scales[0] > 1e-14 * self._scales[-1])

    def slopes(self, worths: np.ndarray) -> np.ndarray:
        fitted = self._fitted(worths)
        # Once more, on what is left: the binding weights cost half of the digits.
        return np.asarray(fitted + self._fitted(self._residuals(worths, fitted)))[:, 1:]

    def errors(self, drawn: Drawn) -> Callable[[np.ndarray], np.ndarray]:
        """The jackknife's, over pairs: how far the fit would move without each."""

        def errors(worths: np.ndarray) -> np.ndarray:
            residuals = self._residuals(worths, self._fitted(worths)).reshape(len(worths), -1, 2)
            undrawn, variances = np.append(0, drawn.undrawn[::2]), np.zeros(len(self._axes))
            for own, design in self._designs():
                pairs = slice(own.start // 2, own.stop // 2)
                pulls = self._solved(design) * self._weights[own, np.newaxis]
                design, pulls = (x.reshape(-1, 2, x.shape[1]) for x in (design, pulls))
                spare = np.eye(2) - design @ pulls.swapaxes(1, 2)
                pulls = np.linalg.pinv(spare, 1e-6).swapaxes(1, 2) @ pulls
                pulls *= np.sqrt(undrawn[pairs, np.newaxis, np.newaxis])
                # The sum of (r0 p0 + r1 p1)^2 over the pairs, as products of matrices.
                (r0, r1), (p0, p1) = np.moveaxis(residuals[:, pairs], 2, 0), pulls.swapaxes(0, 1)
                variances = variances + r0**2 @ p0**2 + 2 * (r0 * r1) @ (p0 * p1) + r1**2 @ p1**2
            return np.asarray(np.sqrt(np.maximum(variances[:, 1:], 0)))

        return errors

    def _fitted(self, worths: np.ndarray) -> np.ndarray:
        moments = ((worths[:, own] * self._weights[own]) @ x for own, x in self._designs())
        return self._solved(np.asarray(sum(moments)))

    def _residuals(self, worths: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        return np.hstack([worths[:, own] - fitted @ design.T for own, design in self._designs()])

    def _solved(self, moments: np.ndarray) -> np.ndarray:
        return np.asarray((moments @ self._axes / self._scales) @ self._axes.T)

    def _designs(self) -> Iterator[tuple[slice, np.ndarray]]:
        for own, kept in chunks(self.hidden, self._features):
            yield own, np.column_stack([np.ones(len(kept)), kept])
