"""Concept vectors, and whether a class's score rises along them.

Kim et al. (2018), "Interpretability Beyond Feature Attribution", arXiv:1711.11279.
"""

from dataclasses import dataclass

import numpy as np

from surgery.concepts.linear import principal_axes

RUNS = 20  # each with other random samples
RISK = 0.05  # of any false finding, over all the concepts and sites
_SHUFFLES = 9999
_MAX_SAMPLES = 500  # on each side
_PENALTY = 0.1  # times the mean squared singular value


@dataclass(frozen=True, eq=False)
class Influence:
    """Of one concept, at one site."""

    concept: str
    site: str
    scores: np.ndarray  # for each run, the share of the class's samples whose score rises
    random_scores: np.ndarray  # the same for random samples against random samples
    alignment: float  # the mean cosine between the vector and those samples' gradients
    accuracy: float  # of the vector's classifier, on each sample when that is left out
    p_value: float  # of shuffled labels giving such an alignment, either way
    significant: bool

    @property
    def score(self) -> float:
        return float(self.scores.mean())


class _Classifier:
    """Least squares. Its normal is linear in the labels, so a shuffle costs almost nothing."""

    def __init__(self, values: np.ndarray) -> None:
        centred = np.nan_to_num(values.astype(np.float64) - values.mean(axis=0))
        spreads, axes = principal_axes(centred)
        self.left, self.right = centred @ axes / spreads, axes.T
        self.gains = spreads / (spreads**2 + _PENALTY * (spreads @ spreads) / min(centred.shape))
        self._kept = spreads * self.gains

    def normals(self, labels: np.ndarray) -> np.ndarray:
        """Of unit length, in the coordinates of `right`."""
        return _unit(labels @ self.left * self.gains)

    def accuracy(self, labels: np.ndarray) -> float:
        fitted = self.left @ (self._kept * (labels @ self.left)) + labels.mean()
        own_say = self.left**2 @ self._kept + 1 / len(labels)
        right = (fitted - own_say * labels) * labels > 0
        return float(np.mean([right[labels == side].mean() for side in (1, -1)]))


def influence(
    names: tuple[str, str],
    examples: np.ndarray,
    randoms: np.ndarray,
    gradients: np.ndarray,
    comparisons: int,
    rng: np.random.Generator,
) -> Influence:
    """`names` are the concept's and the site's. The arrays are (samples, channels).

    The published t-test between the two lists of scores also passes a random set as a concept, as
    every run shares that set's own quirks. Shuffling the labels does not.
    """
    examples, randoms = (rng.permutation(own)[:_MAX_SAMPLES] for own in (examples, randoms))
    directions, count = _unit(gradients.astype(np.float64)), min(len(examples), len(randoms) // 2)

    def score(one: np.ndarray, other: np.ndarray) -> float:
        classifier = _Classifier(np.vstack([one, other]))
        vector = classifier.normals(np.repeat([1, -1], count)) @ classifier.right
        return float(np.mean(directions @ vector > 0))

    runs = []
    for _ in range(RUNS):
        own, drawn = rng.permutation(examples)[:count], rng.permutation(randoms)
        runs.append((score(own, drawn[:count]), score(drawn[-count:], drawn[:count])))

    classifier = _Classifier(np.vstack([examples, randoms]))
    labels = np.repeat([1, -1], [len(examples), len(randoms)])
    shuffled = rng.permuted(np.tile(labels.astype(np.int8), (_SHUFFLES, 1)), axis=1)
    toward = classifier.right @ directions.mean(axis=0)
    alignment, luck = classifier.normals(labels) @ toward, classifier.normals(shuffled) @ toward
    p_value = (1 + int((np.abs(luck) >= abs(alignment)).sum())) / (1 + _SHUFFLES)
    scores, random_scores = np.transpose(runs)
    accuracy, significant = classifier.accuracy(labels), p_value * comparisons <= RISK
    return Influence(
        *names, scores, random_scores, float(alignment), accuracy, p_value, significant
    )


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300))
