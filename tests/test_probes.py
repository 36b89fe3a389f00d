import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import ttest_1samp
from sklearn.linear_model import LogisticRegression
from toys import bare, build, spread, spread_data, two_bits, two_bits_data, two_bits_samples

import surgery
from surgery.concepts.evidence import Mean
from surgery.concepts.linear import Basis, FirstLayer


@pytest.mark.parametrize(("samples", "neurons"), [(200, 10), (40, 90)])
def test_a_linear_probe_is_scikit_learns(samples, neurons):
    rng = np.random.default_rng(0)
    labels = rng.choice([1, -1], samples, p=[0.3, 0.7])
    values = rng.normal(5 + np.outer(labels, rng.normal(0, 0.3, neurons)))
    values /= np.ptp(values, axis=0)
    squares = np.linalg.svd(values - values.mean(0), compute_uv=False) ** 2
    reference = LogisticRegression(C=1 / squares.mean(), class_weight="balanced", tol=1e-9)
    weights, bias = Basis(values).fit(labels, 1)
    expected = reference.fit(values, labels).decision_function(values)
    np.testing.assert_allclose((values @ weights + bias)[:, 0], expected, atol=0.01)


@pytest.mark.parametrize("count", [14, 100])
def test_intervals_of_means_are_students(count):
    values = np.random.default_rng(0).normal(size=count)
    for comparisons in (1, 10):
        expected = ttest_1samp(values, 0).confidence_interval(1 - 0.05 / comparisons)
        assert Mean.of(values).bounds(comparisons) == pytest.approx(tuple(expected), abs=4e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("weight", "verdict"), [(0, "unused"), (1.5, "used"), (-1.5, "used")])
def test_a_spread_concept_gets_its_true_effect_and_not_the_gap(tmp_path, weight, verdict, seed):
    model, out = spread(tmp_path / "m.onnx", weight), tmp_path / "out.onnx"
    x, present = spread_data(seed=seed)
    finding = surgery.inject(model, surgery.from_arrays(model, {"x": x}, {"C": present}), out)
    finding = finding.concepts["C"]
    assert finding.verdict == verdict

    x, present = spread_data(2000, 9)
    true = np.mean(expit(weight / 2 + 2 * x[:, 1]) - expit(-weight / 2 + 2 * x[:, 1]))
    idle, up, down = (
        bare(out).run(None, {"x": x, "switch_C": np.array([side])})[0][:, 0] for side in (0, 1, -1)
    )
    assert np.mean(up - down) == pytest.approx(true, abs=0.06)
    assert finding.effect.mean.value == pytest.approx(np.mean(up - down), abs=0.02)
    assert idle[present].mean() - idle[~present].mean() > true + 0.09
    assert np.abs(up - idle)[present].mean() < 0.05


def test_an_effect_on_a_rare_event_is_not_called_none(tmp_path):
    model = spread(tmp_path / "m.onnx", 1.5)
    x, present = spread_data()
    x[:, 1] = 0.5 * x[:, 1] - 2.5  # every probability is now under 0.1
    samples = surgery.from_arrays(model, {"x": x}, {"C": present})
    finding = surgery.inject(model, samples, tmp_path / "out.onnx").concepts["C"]
    assert finding.verdict == "used" and finding.effect.mean.value < 0.03


def test_unused_needs_a_later_probe_to_confirm_the_move(tmp_path):
    model = two_bits(tmp_path / "m.onnx")
    samples, out = two_bits_samples(model, "Ignored"), tmp_path / "out.onnx"
    assert surgery.inject(model, samples, out).concepts["Ignored"].verdict == "unused"
    finding = surgery.inject(model, samples, out, sites=["hidden"]).concepts["Ignored"]
    assert finding.verdict == "inconclusive" and "no later probe" in finding.reason


def test_probes_label_new_samples_follow_the_switches_and_are_stripped(tmp_path):
    model, out = two_bits(tmp_path / "m.onnx"), tmp_path / "out.onnx"
    result = surgery.inject(model, two_bits_samples(model, "A", "B", "Unseen"), out, probes=True)
    assert result.probes == {"A": 1, "B": 1}
    assert [value.name for value in bare(out).get_outputs()] == ["logits", "sees_A", "sees_B"]
    switched, (x, labels) = surgery.load(out), two_bits_data(seed=1)
    samples = surgery.from_arrays(switched, {"x": x})
    sees = surgery.run(switched, samples, {"A": True}, path=tmp_path / "o.csv").sees
    assert (sees["A"] > 0.5).all() and ((sees["B"] > 0.5) == labels["B"]).all()
    assert (tmp_path / "o.csv").read_text().split("\n")[0].endswith(",sees_A,sees_B")
    assert surgery.load(surgery.strip(switched, tmp_path / "s.onnx")).proto == model.proto


def test_a_concept_that_no_line_separates_gets_a_probe_with_a_hidden_layer(tmp_path):
    text = """g (float[N, 2] x) => (float[N, 2] y) {
        sums = MatMul(x, same)
        hidden = Tanh(sums)
        y = MatMul(hidden, same)
    }"""
    model, out = build(tmp_path / "m.onnx", text, same=np.eye(2)), tmp_path / "out.onnx"
    x = two_bits_data(300)[0][:, :2]
    samples = surgery.from_arrays(model, {"x": x}, {"Differ": x[:, 0] * x[:, 1] < 0})
    surgery.inject(model, samples, out, method=surgery.Method(neurons=1), probes=True)
    x = two_bits_data(seed=1)[0][:, :2].copy()
    assert ((bare(out).run(["sees_Differ"], {"x": x})[0] > 0.5) == (x[:, 0] * x[:, 1] < 0)).all()


def test_a_tint_that_acts_in_the_first_convolution_is_switched_there(tmp_path):
    """The last layer holds only the sum of the tint and a larger signal."""
    text = """g (float[N, 2, 6, 6] x) => (float[N, 1] p) {
        sums = Conv(x, same, lift)
        maps = Relu(sums)
        mixed = Conv(maps, both, drop)
        pooled = ReduceMean<axes = [2, 3], keepdims = 0>(mixed)
        logit = MatMul(pooled, one)
        p = Sigmoid(logit)
    }"""
    weights = {"same": np.eye(2).reshape(2, 2, 1, 1), "both": np.ones((1, 2, 1, 1))}
    model = build(tmp_path / "m.onnx", text, **weights, lift=[9.0, 9], drop=[-18.0], one=[[1.0]])
    rng, tint = np.random.default_rng(0), np.arange(600) % 2 == 0
    means = np.stack([tint - 0.5, rng.normal(0, 1, 600)], axis=1)
    x = (means[..., None, None] + rng.normal(0, 0.3, (600, 2, 6, 6))).astype(np.float32)
    samples, out = surgery.from_arrays(model, {"x": x}, {"Tint": tint}), tmp_path / "out.onnx"
    finding = surgery.inject(model, samples, out).concepts["Tint"]
    assert (finding.verdict, finding.layers) == ("used", {"sums": 2})

    # A switch of single neurons in the same tensor must not disturb it.
    other = surgery.from_arrays(model, {"x": x}, {"Bright": means[:, 1] > 0})
    both, method = tmp_path / "both.onnx", surgery.Method(neurons=5)
    surgery.inject(surgery.load(out), other, both, sites=["sums"], method=method)
    for path in (
        out,
        both,
        surgery.bake(surgery.load(both), tmp_path / "b.onnx", {}, required=False),
    ):
        (found,) = bare(path).run(None, {"x": x, "switch_Tint": np.array([1])})
        np.testing.assert_allclose(found[:, 0], expit(means[:, 1] + 0.5), atol=0.06)


def normalised(path, weights):
    """A logistic model of three features, behind a mixing layer with batch normalisation."""
    mixing = np.random.default_rng(0).normal(size=(3, 3))
    split = np.hstack([np.eye(3), -np.eye(3)])
    text = """g (float[N, 3] x) => (float[N, 1] p) {
        sums = MatMul(x, first)
        scaled = BatchNormalization(sums, ones, zeros, zeros, ones)
        hidden = Relu(scaled)
        logit = MatMul(hidden, head)
        p = Sigmoid(logit)
    }"""
    head = split.T @ np.linalg.inv(mixing) @ np.array([weights]).T
    return build(path, text, first=mixing @ split, head=head, ones=np.ones(6), zeros=np.zeros(6))


@pytest.mark.parametrize("agreement", [0.8, 0.95])
@pytest.mark.parametrize(("weights", "verdict"), [((4, 0, 1.5), "unused"), ((-4, 1, 1.5), "used")])
def test_a_feature_that_goes_with_a_stronger_one_keeps_its_own_effect(
    tmp_path, agreement, weights, verdict
):
    model, rng = normalised(tmp_path / "m.onnx", weights), np.random.default_rng(0)
    a = rng.random(600) < 0.5
    b = a == (rng.random(600) < agreement)
    x = np.stack([a - 0.5, b - 0.5, rng.normal(size=600)], axis=1).astype(np.float32)
    samples = surgery.from_arrays(model, {"x": x}, {"B": b})
    finding = surgery.inject(model, samples, tmp_path / "out.onnx").concepts["B"]
    rest = x[:, ::2] @ weights[::2]
    true = np.mean(expit(rest + weights[1] / 2) - expit(rest - weights[1] / 2))
    assert (finding.verdict, finding.effect.mean.value) == (verdict, pytest.approx(true, abs=0.02))


def test_a_veto_of_a_few_samples_is_never_unused(tmp_path):
    model, rng = normalised(tmp_path / "m.onnx", (40, 8, 0)), np.random.default_rng(0)
    b = rng.random(800) < 0.5
    a = np.where(rng.random(800) < 0.06, 0, rng.choice([-1, 1], 800))  # B decides only at 0
    x = np.stack([a, b - 0.5, rng.normal(size=800)], axis=1).astype(np.float32)
    samples, method = surgery.from_arrays(model, {"x": x}, {"B": b}), surgery.Method("probe")
    assert (
        surgery.inject(model, samples, tmp_path / "o.onnx", method=method).concepts["B"].verdict
        != "unused"
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_threshold_on_a_number_edits_that_and_only_what_is_tied_to_it(seed):
    """Feature 1 is yes only above the threshold, and the other thirty are rare and unrelated."""
    rng = np.random.default_rng(seed)
    x = (rng.random((600, 32)) < 0.02).astype(np.float32)
    x[:, 0] = rng.exponential(1, 600) * (rng.random(600) < 0.08)
    x[:, 1] = (x[:, 0] > 0) & (rng.random(600) < 0.7)
    rows, labels = np.arange(600), np.where(x[:, 0] > 0, 1, -1)
    layer = FirstLayer.of(x, x, rows)
    basis = Basis(x, layer)
    widest, logistic = (basis.fit(labels, 1e-4, widest=own)[0][:, 0] for own in (True, False))
    direction = layer.direction(widest, logistic, rows, labels)
    assert np.flatnonzero(np.abs(direction) > 1e-4).tolist() == [0, 1]
