import numpy as np
import pytest
from toys import build, two_bits, two_bits_samples

import surgery
from surgery import trains
from surgery.concepts import sensitivity
from surgery.concepts.overlap import overlap, side_weights


@pytest.fixture
def wide(tmp_path):
    """A residual network with 84,000 neurons, and its activations worked out in NumPy."""
    rng = np.random.default_rng(0)
    sizes = {
        "w1": (6, 60_000),
        "w2": (60_000, 8),
        "w3": (8, 24_000),
        "w4": (24_000, 8),
        "w5": (8, 2),
    }
    w = {name: rng.normal(0, s[0] ** -0.5, s).astype(np.float32) for name, s in sizes.items()}
    text = """wide (float[N, 6] x) => (float[N, 2] y) {
        a = MatMul(x, w1)
        first = Tanh(a)
        narrow = MatMul(first, w2)
        b = MatMul(narrow, w3)
        second = Tanh(b)
        c = MatMul(second, w4)
        joined = Add(c, narrow)
        y = MatMul(joined, w5)
    }"""

    def by_hand(x):
        first = np.tanh(x @ w["w1"])
        narrow = first @ w["w2"]
        second = np.tanh(narrow @ w["w3"])
        return {
            "first": first,
            "narrow": narrow,
            "second": second,
            "joined": second @ w["w4"] + narrow,
        }

    return build(tmp_path / "wide.onnx", text, **w), by_hand


@pytest.mark.parametrize("count", [400, 700])  # one chunk of samples, and several
def test_a_small_budget_takes_more_passes_and_gives_the_same_scores(wide, count, monkeypatch):
    model, by_hand = wide
    x = np.random.default_rng(1).standard_normal((count, 6), np.float32)
    concepts = {"A": x[:, 0] > 0, "B": np.where(np.arange(count) % 4, x[:, 1] > 1, np.nan)}
    samples = surgery.from_arrays(model, {"x": x}, concepts)
    plans, plan = [], sensitivity.plan_passes
    monkeypatch.setattr(sensitivity, "plan_passes", lambda *a: plans.append(plan(*a)) or plans[-1])
    roomy, tight = (surgery.scan(model, samples, memory=size) for size in ("3GB", "480MB"))

    assert len(plans[0]) == 1 and len(plans[1]) > 1 and any(step.checkpoint for step in plans[1])
    assert list(roomy.sites) == ["first", "narrow", "second", "joined"]
    for site, activations in by_hand(x).items():
        for name, labels in samples.concepts.items():
            scores = roomy.concepts[name].scores[site][0]
            np.testing.assert_allclose(
                scores, overlap(activations, side_weights(labels)), atol=0.015
            )
            np.testing.assert_allclose(tight.concepts[name].scores[site][0], scores, atol=1e-4)


def test_a_budget_that_is_too_small_names_one_that_works(wide):
    model, _ = wide
    x = np.random.default_rng(1).standard_normal((40, 6), np.float32)
    samples = surgery.from_arrays(model, {"x": x}, {"A": x[:, 0] > 0})
    with pytest.raises(surgery.SurgeryError, match=r"Give --memory \d+MB") as refusal:
        surgery.scan(model, samples, memory="100MB")
    assert surgery.scan(model, samples, memory=str(refusal.value).split()[-3]).sites


def test_the_planted_neurons_come_first_and_progress_reaches_the_end(tmp_path):
    model, steps = two_bits(tmp_path / "m.onnx"), []
    samples = two_bits_samples(model, "B", "Unseen")
    result = surgery.scan(model, samples, progress=lambda stage, done: steps.append(done))
    assert {(n.site, n.index) for n in result.concepts["B"].top(2)} == {
        ("hidden", 2),
        ("hidden", 3),
    }
    assert result.concepts["Unseen"].top(1)[0].score < 0.3
    assert steps == sorted(steps) and steps[-1] == pytest.approx(1)


def test_default_sites_are_each_layers_end_and_never_the_scores():
    sites = surgery.inspect(surgery.trains_model()).sites
    layers = [f"conv{n}" for n in range(1, 6)] + [f"dense{n}" for n in range(1, 4)]
    pools = ["conv2/MaxPool", "conv3/MaxPool", "pool/Flatten"]
    assert set(sites) == {*(f"{layer}/Relu" for layer in layers), *pools}
    assert sites["conv1/Relu"].shape == (1, 16, 76, 76)


def test_checkpoints_on_disk_give_the_same_scores(monkeypatch):
    model, drawn = surgery.trains_model(), trains.generate(60)
    samples = surgery.from_arrays(model, {"image": drawn.inputs()}, {"A": drawn.labels["TypeA"]})
    expected = surgery.scan(model, samples).concepts["A"].scores
    saved, save = [], np.save
    monkeypatch.setattr(np, "save", lambda *arguments: saved.append(save(*arguments)))
    monkeypatch.setattr(sensitivity, "_WEIGHTS_PER_BYTE", 0.1)
    monkeypatch.setattr("surgery.graph.model._HEAVY", 0)  # as for a large model
    found = surgery.scan(model, samples, memory="540MB").concepts["A"].scores
    assert saved
    for site, scores in expected.items():
        np.testing.assert_allclose(found[site], scores, atol=0.01)
