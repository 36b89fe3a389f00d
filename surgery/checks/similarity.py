"""The checks that an explanation changes when the model or the class does."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from surgery.attribution.parts import Aim
from surgery.checks.outcome import (
    Checked,
    Explain,
    Explained,
    Explanations,
    NotApplicableError,
    Score,
)
from surgery.checks.randomising import layer_weights, randomised
from surgery.concepts.evidence import Mean
from surgery.data.samples import Samples
from surgery.data.text import TextInputs
from surgery.graph.model import Model

ALIKE = 0.5  # the similarity from which two explanations count as the same
_SHARES = (0.25, 0.5, 1)  # of the layers; the middle one decides
_DRAWS, _UNRELATED = 16, 0.2


def randomisation(
    explain: Explain,
    model: Model,
    samples: Samples,
    rows: np.ndarray,
    aim: Aim,
    found: Explanations,
    seed: int,
    answers: Callable[[Model], np.ndarray],
) -> Checked:
    """Adebayo et al. (2018), arXiv:1810.03292. `answers` gives (rows, classes) scores."""
    if not (layers := layer_weights(model)):
        raise NotApplicableError("The model has no layers of weights.")
    depths = sorted({1, *(math.ceil(share * len(layers)) for share in _SHARES)})
    half, stages = math.ceil(_SHARES[1] * len(layers)), [found]
    # Random layers on top of a narrow one often rank the samples as the trained ones did. Then no
    # faithful explanation changes either, so take a draw under which the model really does.
    before, kinship = answers(model), {}
    for draw in range(_DRAWS * seed, _DRAWS * (seed + 1)):
        after = answers(randomised(model, layers[-half:], draw))
        centred = ((own - own.mean(axis=0)).ravel() for own in (before, after))
        kinship[draw] = np.nan_to_num(abs(rank_correlation(*centred)), nan=1)
        if kinship[draw] < _UNRELATED or len(rows) == 1:
            break
    for depth in depths:
        broken = randomised(model, layers[-depth:], min(kinship, key=kinship.__getitem__))
        stages.append(explain(broken, samples, rows, aim))
    deciding, scores = 1 + depths.index(half), {}
    for method in (method for method in found if all(method in own for own in stages)):
        means = [_similarity(found[method], own[method], samples) for own in stages]
        scores[method] = _judged(means, deciding, [own[method][0] for own in stages])
    names = ["0", *map(str, depths)]
    return Checked(len(rows), scores, names)


def class_sensitivity(
    explain: Explain,
    model: Model,
    samples: Samples,
    rows: np.ndarray,
    aim: Aim,
    found: Explanations,
    classes: int,
    seed: int,
) -> Checked:
    if classes < 2:
        raise NotApplicableError("The model has one output, and no other class.")
    steps = np.random.default_rng(seed).integers(1, classes, len(aim.classes))
    others, scores = explain(model, samples, rows, Aim((aim.classes + steps) % classes)), {}
    for method in others:
        both = found[method], others[method]
        means = [_similarity(found[method], own, samples) for own in both]
        scores[method] = _judged(means, 1, [own[0] for own in both])
    return Checked(len(rows), scores, ("its class", "another"))


def _judged(means: Sequence[Mean], deciding: int, firsts: Sequence[Explained]) -> Score:
    own, curve = means[deciding], [mean.value for mean in means]
    passed = True if own.interval[1] < ALIKE else False if own.value >= ALIKE else None
    return Score(own.value, passed, own.interval, curve, [first.values[0] for first in firsts])


def _similarity(some: Sequence[Explained], others: Sequence[Explained], samples: Samples) -> Mean:
    def flat(own: Explained) -> np.ndarray:
        by_word = isinstance(samples.inputs, TextInputs)
        return own.features if by_word else np.hstack([array.ravel() for array in own.values])

    pairs = zip(map(flat, some), map(flat, others), strict=False)
    defined = [own for pair in pairs if math.isfinite(own := rank_correlation(*pair))]
    return Mean.of(np.array(defined)) if defined else Mean(math.nan, math.nan, 0)


def rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Spearman's, without the features that are 0 in both, as all that equal the baseline are.

    It is NaN if neither has an order, and 0 if just one has.
    """
    if not (np.isfinite(one).all() and np.isfinite(other).all()):
        return math.nan
    ranks = []
    for values in (own[(one != 0) | (other != 0)] for own in (one, other)):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        ranks.append((np.cumsum(counts) - counts / 2)[places] - len(values) / 2)
    sizes = np.linalg.norm(ranks, axis=1)
    return float(ranks[0] @ ranks[1] / (sizes.prod() or 1)) if sizes.any() else math.nan
