"""The published method, and measuring switches against expected classes."""

import itertools

import numpy as np
import pytest
from toys import bare, build, two_bits, two_bits_data

import surgery
from surgery import Method

RULES = '[classes]\n0 = "not A and not B"\n1 = "A and not B"\n2 = "not A and B"\n'


@pytest.fixture
def model(tmp_path):
    return two_bits(tmp_path / "model.onnx")


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "rules.toml").write_text(RULES)
    return surgery.read_rules(tmp_path / "rules.toml")


def samples_of(model, *concepts, count=160, seed=0, **columns):
    x, labels = two_bits_data(count, seed)
    named = {name: labels[name] for name in concepts}
    return surgery.from_arrays(model, {"x": x}, named, columns=labels | columns)


@pytest.mark.parametrize("metric", ["overlap", "spearman", "accuracy"])
@pytest.mark.parametrize("value", ["median", "mode", "probe"])
def test_every_metric_and_value_rule_finds_the_two_neurons(model, rules, tmp_path, metric, value):
    method, out = Method("paper", metric=metric, value=value), tmp_path / "out.onnx"
    found = surgery.inject(model, samples_of(model, "B"), out, method=method, rules=rules)
    assert found.concepts["B"].switch.edits[0].neurons.tolist() == [2, 3]
    assert found.concepts["B"].held_out == 32
    x, labels = two_bits_data(seed=1)
    (scores,) = bare(out).run(None, {"x": x, "switch_B": np.array([1])})
    np.testing.assert_array_equal(scores.argmax(1), 2 + labels["A"])


@pytest.mark.parametrize(("idle", "reached"), [(15, True), (16, False)])
def test_the_search_gives_up_after_15_neurons_without_a_gain(tmp_path, idle, reached):
    """The class hangs on one neuron, which ranks just behind some that do nothing."""
    width = idle + 1
    text = f"""g (float[N, {width}] x) => (float[N, 2] y) {{
        sums = MatMul(x, same)
        hidden = Tanh(sums)
        y = MatMul(hidden, head)
    }}"""
    head = np.zeros((width, 2))
    head[-1] = -1, 1
    model = build(tmp_path / "m.onnx", text, same=np.eye(width), head=head)
    present = np.arange(2000) % 2 == 0
    wrong = np.arange(2000)[:, None] // 2 % 100 < 2 * np.arange(width)
    x = np.where(present[:, None] ^ wrong, 1, -1) + np.arange(2000)[:, None] * 1e-9
    x = (x + np.random.default_rng(0).normal(0, 0.01, x.shape)).astype(np.float32)
    columns = {"C_if_present": [1] * 2000, "C_if_absent": [0] * 2000}
    samples = surgery.from_arrays(model, {"x": x}, {"C": present}, columns=columns)
    found = surgery.inject(model, samples, tmp_path / "o.onnx", method=Method("paper"))
    assert found.concepts["C"].switch.neurons == (width if reached else 1)


def test_the_published_method_writes_whatever_the_verdict_and_says_what_it_needs(model, tmp_path):
    out = tmp_path / "out.onnx"
    found = surgery.inject(model, samples_of(model, "Unseen"), out, method=Method("paper", 3))
    assert (found.concepts["Unseen"].verdict, found.refused) == ("not-detected", [])
    found = surgery.inject(
        model, samples_of(model, "A"), out, method=Method("paper", min_score=0.8)
    )
    assert found.concepts["A"].layers == {"hidden": 2}
    with pytest.raises(surgery.SurgeryError, match="A_if_present"):
        surgery.inject(model, samples_of(model, "A"), out, method=Method("paper"))
    with pytest.raises(surgery.SurgeryError, match=r"No neuron scores 0\.9 or more"):
        surgery.inject(
            model, samples_of(model, "Unseen"), out, method=Method("paper", min_score=0.9)
        )
    with pytest.raises(surgery.SurgeryError, match="need --method paper"):
        Method(metric="spearman")


def test_the_four_sets_are_those_counted_by_hand(model, rules, tmp_path):
    out = tmp_path / "out.onnx"  # with one neuron, the switch fails on some samples
    surgery.inject(model, samples_of(model, "A"), out, method=Method(neurons=1))
    x, labels = two_bits_data(seed=1)
    a, b = labels["A"], 2 * labels["B"]
    sets = []
    for side in (1, -1):
        right = bare(out).run(None, {"x": x, "switch_A": np.array([side])})[0].argmax(1)
        right = right == b + (side > 0)
        sets += [(right[own].sum(), own.sum()) for own in (a == (side > 0), a != (side > 0))]
    share = np.mean([count / total for count, total in sets])
    assert 0.5 < share < 1

    tabled = samples_of(model, seed=1, A_if_present=b + 1, A_if_absent=b)
    for samples, given in ((samples_of(model, seed=1), rules), (tabled, None)):
        success = surgery.evaluate(surgery.load(out), samples, rules=given).switches["A"].success
        assert [(own.count, own.total) for own in success.sets] == sets
        assert success.interval[0] < success.share == pytest.approx(share)


def test_switches_together_and_beside_a_baked_one(model, rules, tmp_path):
    out, samples = tmp_path / "out.onnx", samples_of(model, seed=1)
    surgery.inject(model, samples_of(model, "A", "B"), out)
    together = surgery.evaluate(surgery.load(out), samples, rules=rules, together=True).together
    assert [tuple(t.setting.values()) for t in together.trials] == list(
        itertools.product((1, -1), repeat=2)
    )
    assert together.share == 1 and sum(own.total for own in together.sets) == 4 * 160

    baked = surgery.load(surgery.bake(surgery.load(out), tmp_path / "baked.onnx", {"B": True}))
    ((name, found),) = surgery.evaluate(baked, samples).switches.items()
    assert (name, found.success, found.effect.on in "23") == ("A", None, True)
    assert abs(found.effect.mean.value) > 0.9
    with pytest.raises(surgery.SurgeryError, match="--together needs --rules"):
        surgery.evaluate(surgery.load(out), samples, together=True)


def test_an_unknown_class_is_refused_with_its_place(model, tmp_path):
    out = tmp_path / "out.onnx"
    surgery.inject(model, samples_of(model, "A"), out)
    (tmp_path / "r.toml").write_text('[classes]\n\ncat = "A"')
    with pytest.raises(surgery.SurgeryError, match=r"Line 3 .*no class 'cat'"):
        surgery.evaluate(
            surgery.load(out), samples_of(model), rules=surgery.read_rules(tmp_path / "r.toml")
        )


def test_too_few_neurons_leave_the_output_and_too_many_corrupt_it(model, rules):
    steps = surgery.sweep(model, samples_of(model, "A"), counts=[1, 2, 6], rules=rules).concepts[
        "A"
    ]
    few, right, many = (step.success.share for step in steps)
    assert few < right == 1 > many
    assert steps[1].side_effect.count == 0 < steps[2].side_effect.count


def test_a_sweep_over_samples_is_judged_on_test_samples_that_did_not_build_it(model, rules):
    samples, test = samples_of(model, "A"), samples_of(model, count=50, seed=1)
    steps = surgery.sweep(model, samples, "samples", test=test, rules=rules).concepts["A"]
    assert [step.count for step in steps[:2]] == [30, 60]
    assert [(s.success.share, s.flipped.total) for s in steps] == [(1, 50)] * len(steps)
    with pytest.raises(surgery.SurgeryError, match="Every test sample is also"):
        surgery.sweep(model, samples, test=samples)
    with pytest.raises(surgery.SurgeryError, match="needs 250 on each side"):
        surgery.sweep(model, samples, "samples", counts=[500])
