"""Could these neurons have separated the samples by luck?"""

import numpy as np

_PERMUTATIONS = 7999
_MAX_SAMPLES = 1000  # more would only cost time: this many detect any difference that matters


def p_value(
    fit: np.ndarray,
    fit_labels: np.ndarray,
    held: np.ndarray,
    held_labels: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Permutation-test neurons on held-out samples, which had no part in choosing them.

    `fit` and `held` are (samples, neurons). Each neuron's range is cut into a few bins, and it
    votes for the side that most of the fitting samples in a held-out sample's bin are on.
    """
    taken = rng.permutation(len(held))[:_MAX_SAMPLES]
    held, signs = held[taken], held_labels[taken]
    votes = np.zeros(len(held))
    for known, asked in zip(fit.T, held.T, strict=True):
        edges = _edges(known, fit_labels)
        bins = np.searchsorted(edges, known)
        present, absent = (
            np.bincount(bins[own], minlength=len(edges) + 1) / own.sum()
            for own in (fit_labels > 0, fit_labels < 0)
        )
        leaning = (present - absent) / (present + absent + 1 / len(known))
        votes += leaning[np.searchsorted(edges, asked)]
    shuffled = rng.permuted(np.tile(signs.astype(np.int8), (_PERMUTATIONS, 1)), axis=1)
    luck = np.einsum("ps,s->p", shuffled, votes)
    return (1 + int((luck >= signs @ votes - 1e-9).sum())) / (1 + _PERMUTATIONS)


def _edges(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each side's median and the point between them, so a small side gets bins of its own."""
    low, high = sorted(float(np.median(values[own])) for own in (labels > 0, labels < 0))
    return np.unique([low, (low + high) / 2, high])
