import numpy as np
import pytest
from scipy.stats import gaussian_kde, spearmanr
from toys import two_bits, two_bits_data

import surgery
from surgery.concepts.ranks import rank_scores
from surgery.concepts.values import neuron_values

SHAPES = {
    "normal": lambda x: x,
    "relu": lambda x: np.maximum(x - 1, 0) * np.sign(x),  # zeros of both signs
    "few levels": np.round,
    "heavy tails": lambda x: x**9,
}


def best_threshold(column, present):
    sides = [column > threshold for threshold in np.unique(column)]
    right = np.array([(above[present].mean() + 1 - above[~present].mean()) / 2 for above in sides])
    return np.maximum(right, 1 - right).max()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("present", "absent"), [(40, 40), (7, 150)])
def test_scores_are_scipys_and_a_plain_searchs(shape, present, absent):
    rng = np.random.default_rng(present)
    labels = rng.permutation([1] * present + [-1] * absent + [0] * 9)
    values = rng.normal(np.outer(labels, rng.normal(0, 1, 40)))
    values = SHAPES[shape](values).astype(np.float32)
    found, known = rank_scores(values, labels, 3, 37), labels != 0
    for column, spearman, accuracy in zip(values[known, 3:].T, *found.values(), strict=True):
        assert spearman == pytest.approx(abs(spearmanr(column, labels[known])[0]), abs=1e-5)
        assert accuracy == pytest.approx(best_threshold(column, labels[known] > 0), abs=1e-6)


def test_constant_and_broken_neurons_score_at_chance():
    labels = np.repeat([1, -1], 10)
    values = np.tile(labels[:, np.newaxis], 6).astype(np.float32)
    values[:, 0], values[0, 1:5] = 3, (np.nan, -np.nan, np.inf, -np.inf)
    found = rank_scores(values, labels, 0, 6)
    assert found["spearman"].tolist() == [0] * 5 + [1]
    assert found["accuracy"].tolist() == [0.5] * 5 + [1]


@pytest.mark.parametrize("count", [100, 700])  # the overlap score takes the latter in chunks
def test_a_scan_by_rank_sees_all_samples_together(tmp_path, count):
    model, (x, labels) = two_bits(tmp_path / "m.onnx"), two_bits_data(count)
    samples = surgery.from_arrays(model, {"x": x}, {"A": labels["A"]})
    scores = surgery.scan(model, samples, metric="spearman").concepts["A"].scores["hidden"].ravel()
    hidden = np.maximum(np.repeat(x[:, :3], 2, axis=1) * np.tile([1, -1], 3), 0)
    assert scores == pytest.approx([abs(spearmanr(h, labels["A"])[0]) for h in hidden.T], abs=1e-5)


def test_the_mode_is_the_densitys_peak():
    rng, labels = np.random.default_rng(0), np.repeat([1, -1], 300)
    values = np.where(labels > 0, rng.gamma(2, 1, 600), 9 - rng.gamma(2, 1, 600))
    grid = np.linspace(0, 9, 901)
    peaks = [grid[gaussian_kde(values[labels == side])(grid).argmax()] for side in (1, -1)]
    assert neuron_values("mode", values[:, None], labels)[:, 0] == pytest.approx(peaks, abs=0.1)


def test_the_probe_rule_moves_only_what_the_probe_reads():
    rng, labels = np.random.default_rng(0), np.repeat([1, -1], 300)
    values = np.stack([rng.normal(3 * labels, 0.5), rng.normal(5, 0.5, 600)], axis=1)
    np.testing.assert_allclose(neuron_values("probe", values, labels), [[3, 5], [-3, 5]], atol=0.7)
