"""Propose concepts without labels, as parts that a site's activations are sums of.

After Ghorbani et al. (2019), arXiv:1902.03129. Completeness is from Yeh et al. (2020),
arXiv:1910.07969.
"""

import warnings

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.data.labels import ABSENT, PRESENT

_MAX_FITTED = 2000  # samples
_UNSURE = 0.2  # of the way between the two sides' means, on either side of the middle


def factorised(values: np.ndarray, fit: np.ndarray, count: int, seed: int) -> np.ndarray:
    """(samples, parts) strengths from 0 to 1, the one that varies most first."""
    from sklearn.decomposition import NMF
    from sklearn.exceptions import ConvergenceWarning

    values = np.nan_to_num(values, posinf=0, neginf=0)
    signed = np.hstack([values, -values])  # a neuron's two signs can stand for different things
    values = np.maximum(signed[:, signed[fit].max(axis=0) > 0], 0)
    if not (count := min(count, values.shape[1])):
        return np.empty((len(values), 0))
    parts = NMF(count, init="nndsvda", max_iter=300, random_state=seed % 2**32)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        strengths = parts.fit(values[fit[:_MAX_FITTED]]).transform(values)
    sizes = strengths.std(axis=0) * np.linalg.norm(parts.components_, axis=1)
    strengths = strengths[:, np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]
    return np.asarray(strengths / strengths.max(axis=0))


def sides(strengths: np.ndarray) -> np.ndarray:
    """Split where the two groups are furthest apart, and leave those near that point unknown."""
    ordered, least = np.sort(strengths.astype(np.float64)), limits.MIN_TO_INJECT
    counts, sums = np.arange(1, len(ordered)), np.cumsum(ordered)
    low, high = sums[:-1] / counts, (sums[-1] - sums[:-1]) / counts[::-1]
    split = np.argmax(counts * counts[::-1] * (high - low) ** 2)
    middle, unsure = (low[split] + high[split]) / 2, _UNSURE * (high[split] - low[split])
    # Each side gets enough for `inject`, as far as samples differ.
    absent = strengths <= max(middle - unsure, ordered[least - 1])
    present = strengths >= min(middle + unsure, ordered[-least])
    return np.select([absent, present], [ABSENT, PRESENT]).astype(np.int8)


def completeness(
    strengths: np.ndarray, classes: np.ndarray, fit: np.ndarray, seed: int
) -> float | None:
    """The share of the model's agreement above chance that the strengths alone recover.

    On the rows that are not in `fit`. None if the commonest class would get them all right.
    """
    from sklearn.ensemble import ExtraTreesClassifier

    held = np.setdiff1d(np.arange(len(classes)), fit)
    chance = np.mean(classes[held] == np.bincount(classes[fit]).argmax())
    if chance == 1:
        return None
    trees, fit = ExtraTreesClassifier(50, random_state=seed % 2**32), fit[:_MAX_FITTED]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of many classes
        agreement = trees.fit(strengths[fit], classes[fit]).score(strengths[held], classes[held])
    return float((agreement - chance) / (1 - chance))
