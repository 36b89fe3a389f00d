import numpy as np
import pytest
from scipy.integrate import simpson
from scipy.stats import gaussian_kde, norm

from surgery.concepts.overlap import Histograms, balanced_weights, overlap, side_weights


def reference(values, weights):
    """SciPy's densities at the documented bandwidth, and Simpson's rule."""
    values = values.astype(float)
    if np.ptp(values) == 0:
        return 0
    values = (values - values.min()) / np.ptp(values)
    sides = [(values[own], np.abs(weights[own])) for own in (weights > 0, weights < 0)]
    variance = np.mean([np.cov(x, aweights=w, ddof=0) for x, w in sides])
    width = max(np.sqrt(variance) * (2 / np.sum(weights**2)) ** -0.2, 1 / 31)
    grid = np.linspace(-5 * width, 1 + 5 * width, 501)

    def density(x, w):
        if np.ptp(x) == 0:  # gaussian_kde refuses a constant side
            return norm.pdf(grid, x[0], width)
        return gaussian_kde(x, width / np.sqrt(np.cov(x, aweights=w)), weights=w)(grid)

    return 1 - simpson(np.minimum(*(density(*side) for side in sides)), x=grid)


def one_outlier(noise, shift):
    """Two tight clusters about a bandwidth apart: the hardest case for a grid."""
    values = 0.02 * shift
    values[0] = np.linspace(1, 2, values.shape[1])
    return values


KINDS = {
    "normal": lambda noise, shift: noise + shift,
    "relu": lambda noise, shift: np.maximum(noise + shift, 0),
    "nearly silent": lambda noise, shift: np.maximum(noise + shift / 4 - 2.5, 0),
    "heavy tails": lambda noise, shift: np.exp(2 * noise + shift),
    "huge": lambda noise, shift: (noise + shift) * 2.5e37,
    "tiny": lambda noise, shift: (noise + shift) * 1e-30,
    "far from zero": lambda noise, shift: noise + shift + 1e6,
    "few values": lambda noise, shift: np.round((noise + shift) / 3),
    "one outlier": one_outlier,
}


def draw(kind, present, absent, neurons=40):
    rng = np.random.default_rng([present, absent, len(kind)])
    labels = rng.permutation(np.repeat([1, -1], [present, absent]))
    shift = np.outer(labels > 0, rng.normal(0, 2, neurons))
    return KINDS[kind](rng.standard_normal(shift.shape), shift).astype(np.float32), labels


@pytest.mark.parametrize("counts", [(5, 5), (30, 30), (200, 200), (20, 300)])
@pytest.mark.parametrize("kind", KINDS)
def test_scores_match_scipy(kind, counts):
    values, labels = draw(kind, *counts)
    weights = side_weights(labels)
    expected = [reference(column, weights) for column in values.T]
    np.testing.assert_allclose(overlap(values, weights), expected, atol=0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_samples_may_arrive_in_parts_and_in_any_order(kind):
    values, labels = draw(kind, 100, 100, neurons=600)
    weights = side_weights(labels)
    histograms = Histograms(values.shape[1])
    for part in np.array_split(np.argsort(np.abs(values[:, 0])), 9):  # the range keeps growing
        histograms.add(values[part], weights[part])
    np.testing.assert_allclose(histograms.scores(), overlap(values, weights), atol=0.015)


def test_more_samples_than_one_cell_can_count():
    values, labels = draw("relu", 5000, 5000, neurons=4)
    weights = side_weights(labels)
    expected = [reference(column, weights) for column in values.T]
    np.testing.assert_allclose(overlap(values, weights), expected, atol=0.02)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 17, 39])
def test_constant_and_non_finite_neurons_score_zero_and_spare_their_neighbours(bad, row):
    labels = np.repeat([1, -1], 20)
    values = np.tile(labels[:, None], 5).astype(np.float32)
    values[row, 1], values[:, 2], values[:, 3] = bad, 7, bad
    histograms = Histograms(5)
    for part in np.array_split(np.arange(40), 3):
        histograms.add(values[part], side_weights(labels)[part])
    for scores in (histograms.scores(), overlap(values, side_weights(labels))):
        assert scores[1:4].tolist() == [0, 0, 0]
        assert scores[[0, 4]].min() > 0.99


def test_a_neuron_that_fires_once_scores_almost_nothing():
    values = np.zeros((400, 1))
    values[3] = 9
    assert overlap(values, side_weights(np.repeat([1, -1], 200)))[0] == pytest.approx(
        0.005, abs=1e-3
    )


def test_balanced_weights_hide_the_class_but_not_the_concept():
    rng = np.random.default_rng(0)
    labels = np.repeat([1, -1], 200)
    classes = ((labels > 0) == (rng.random(400) < 0.85)).astype(int)
    values = np.stack([classes, labels], axis=1) + rng.normal(0, 0.05, (400, 2))
    weights = balanced_weights(labels, classes)
    plain, balanced = overlap(values, side_weights(labels)), overlap(values, weights)
    assert plain[0] > 0.6 and balanced[0] < 0.1 and balanced[1] > 0.95
    np.testing.assert_allclose(balanced, [reference(v, weights) for v in values.T], atol=0.05)
    assert balanced_weights(labels, (labels > 0).astype(int)) is None
