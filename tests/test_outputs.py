"""Each kind of output is read as what it is."""

import json

import numpy as np
import onnx
import pytest
from scipy.special import expit, softmax
from toys import bare, build, two_bits, two_bits_data, two_bits_samples

import surgery
from surgery import Scoring

X, HAS = two_bits_data()
BITS = np.array([[3.0, 0], [-3, 0], [0, 3], [0, -3]])  # to one logit for A and one for B
LOGITS = 3 * X[:, :2]


def heads(path, ending="y = Identity(z)", shape="N, 2", head=BITS, **weights):
    text = f"""g (float[N, 4] x) => (float[{shape}] y) {{
        sums = MatMul(x, first)
        hidden = Relu(sums)
        z = MatMul(hidden, head)
        {ending}
    }}"""
    first = np.array([[1.0, -1, 0, 0], [0, 0, 1, -1], [0, 0, 0, 0], [0, 0, 0, 0]])
    return build(path / "model.onnx", text, first=first, head=head, **weights)


def run(model, **scoring):
    result = surgery.run(model, two_bits_samples(model), scoring=Scoring(**scoring))
    return result, [result.readout.classes[index] for index in result.predicted]


@pytest.mark.parametrize(
    ("ending", "config", "kind", "expected"),
    [
        ("y = Identity(z)", {}, "logits", softmax(LOGITS, 1)),
        ("y = Softmax(z)", {}, "probabilities", softmax(LOGITS, 1)),
        ("y = LogSoftmax(z)", {}, "probabilities", softmax(LOGITS, 1)),
        ("p = Softmax(z)\n y = Abs(p)", {}, "probabilities", softmax(LOGITS, 1)),
        ("p = Sigmoid(z)\n y = Flatten(p)", {}, "multi-label", expit(LOGITS)),
        (
            "y = Identity(z)",
            {"problem_type": "multi_label_classification"},
            "multi-label",
            expit(LOGITS),
        ),
    ],
)
def test_the_kind_comes_from_the_graph_or_the_config(tmp_path, ending, config, kind, expected):
    (tmp_path / "config.json").write_text(json.dumps(config))
    result, _ = run(heads(tmp_path, ending))
    assert result.readout.kind == kind
    np.testing.assert_allclose(result.values, expected, atol=1e-6)


def test_multi_label_decisions_and_switches_keep_the_labels_apart(tmp_path):
    model, scoring = heads(tmp_path), Scoring(kind="multi-label", classes=["a", "b"])
    result = surgery.inject(
        model, two_bits_samples(model, "A"), tmp_path / "o.onnx", scoring=scoring
    )
    assert result.concepts["A"].verdict == "used"
    switched = surgery.load(result.path)  # it remembers the kind and the names
    after = surgery.run(switched, two_bits_samples(model), {"A": True})
    assert [after.readout.classes[n] for n in after.predicted] == [
        "a+b" if b else "a" for b in HAS["B"]
    ]


@pytest.mark.parametrize(
    ("ending", "kind"), [("y = Sigmoid(z)", None), ("y = Identity(z)", "sigmoid")]
)
@pytest.mark.parametrize("cutoff", [None, 0.99])
def test_one_sigmoid_and_its_cutoff(tmp_path, ending, kind, cutoff):
    result, _ = run(heads(tmp_path, ending, "N, 1", BITS[:, :1]), kind=kind, cutoff=cutoff)
    np.testing.assert_allclose(result.headline, expit(LOGITS[:, 0]), atol=1e-6)
    np.testing.assert_array_equal(result.predicted, expit(LOGITS[:, 0]) > (cutoff or 0.5))


def test_a_target_is_decided_against_all_other_classes(tmp_path):
    model = two_bits(tmp_path / "m.onnx")
    _, names = run(model, target="c", cutoff=0.98, classes=list("abcd"))
    sure = softmax(bare(model.path).run(None, {"x": X})[0], 1)[:, 2] > 0.98
    assert sure.sum() > 0 and names == ["c" if own else "not c" for own in sure]


@pytest.mark.parametrize("scale", [1e-4, 1e5])
def test_a_regression_on_any_scale(tmp_path, scale):
    model = heads(tmp_path, shape="N, 1", head=scale * BITS @ [[1], [0.5]])
    result, _ = run(model)
    assert result.readout.kind == "regression"
    np.testing.assert_allclose(result.headline, scale * LOGITS @ [1, 0.5], atol=scale * 1e-4)
    finding = surgery.inject(model, two_bits_samples(model, "A"), tmp_path / "o.onnx").concepts["A"]
    assert finding.present.shift == pytest.approx(9 * scale, rel=0.1)


def test_an_embedding_is_judged_by_its_clusters(tmp_path):
    model, scoring = heads(tmp_path), Scoring(kind="embedding")
    np.testing.assert_allclose(run(model, kind="embedding")[0].values, LOGITS, rtol=1e-6)
    result = surgery.inject(
        model,
        two_bits_samples(model, "A"),
        tmp_path / "o.onnx",
        scoring=scoring,
        method=surgery.Method(neurons=2),
    )
    assert result.concepts["A"].present.shift == pytest.approx(1, abs=0.15)  # a right angle


@pytest.mark.parametrize("style", ["classes", "object", "decided"])
def test_a_detector_is_scored_by_its_best_box_for_each_class(tmp_path, style):
    rng, width = np.random.default_rng(0), {"classes": 7, "object": 8, "decided": 6}[style]
    boxes = rng.random((5, 20, width), np.float32)
    if style == "decided":
        boxes[..., 5] = np.arange(20) % 3
        expected = [[own[n::3, 4].max() for n in range(3)] for own in boxes]
    else:
        expected = (boxes[..., -3:] * (boxes[..., 4:5] if style == "object" else 1)).max(axis=1)
    boxes = boxes.swapaxes(1, 2) if style == "classes" else boxes
    shape = f"N, {boxes.shape[1]}, {boxes.shape[2]}"
    model = build(
        tmp_path / "m.onnx", f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Abs(x) }}"
    )
    onnx.helper.set_model_props(
        model.proto, {"task": "detect", "names": "{0: 'a', 1: 'b', 2: 'c'}"}
    )
    result = surgery.run(model, surgery.from_arrays(model, {"x": boxes}))
    assert (result.readout.kind, result.readout.columns) == ("detector", ("a", "b", "c"))
    np.testing.assert_allclose(result.values, expected, rtol=1e-6)


def test_choosing_among_outputs(tmp_path):
    model = heads(tmp_path, "y = Neg(z)\n logits = Identity(z)")
    model.proto.graph.output.add().CopyFrom(
        onnx.helper.make_tensor_value_info("logits", 1, ["N", 2])
    )
    np.testing.assert_array_equal(run(model)[0].predicted, LOGITS.argmax(1))
    np.testing.assert_array_equal(run(model, output="y")[0].predicted, LOGITS.argmin(1))


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ({"output": "logit"}, "Nearest: 'logits'"),
        ({"kind": "sigmoid"}, "cannot be read as sigmoid"),
        ({"kind": "detector"}, "does not fit"),
        ({"kind": "regression"}, "Choose one with --target"),
        ({"cutoff": 0.3}, "Choose one with --target"),
        ({"target": 1, "cutoff": 2}, "between 0 and 1"),
        ({"target": "9"}, "no class '9'"),
        ({"classes": ["a"]}, "1 classes were named, and the model has 4"),
    ],
)
def test_a_reading_that_does_not_fit_is_refused(tmp_path, scoring, message):
    with pytest.raises(surgery.SurgeryError, match=message):
        run(two_bits(tmp_path / "m.onnx"), **scoring)


def test_accuracy_comes_first_and_chance_stops_the_command(tmp_path, cli):
    model, truth = two_bits(tmp_path / "m.onnx"), HAS["A"] + 2 * HAS["B"]
    (tmp_path / "classes.txt").write_text("w\nx\ny\nz\n")
    np.savez(
        tmp_path / "s.npz", x=X, A=HAS["A"], right=np.array(list("WXYZ"))[truth], wrong=truth[::-1]
    )
    words = ("scan", model.path, "--samples", tmp_path / "s.npz", "--concept", "A")
    result = cli(*words, "--classes", tmp_path / "classes.txt", "--label", "right")
    assert result.exit_code == 0 and result.stdout.startswith("Accuracy: 100.0% of 160 samples")
    result = cli(*words, "--label", "wrong")
    assert result.exit_code == 1 and "at chance" in result.stderr and "neuron" not in result.stdout


@pytest.mark.parametrize(
    ("ending", "shape", "expected"),
    [
        ("s = Squeeze(z)\n y = Softmax(s)", "N, 2", softmax(LOGITS, 1)),
        ("y = Squeeze(z)", "N, 2", softmax(LOGITS, 1)),
        ("p = Sigmoid(z)\n y = Unsqueeze(p, two)", "N, 2, 1", expit(LOGITS)),
        ("p = Softmax(z)\n y, ranks = TopK(p, two)", "N, 2", softmax(LOGITS, 1)),
    ],
)
def test_repackaged_scores(tmp_path, ending, shape, expected):
    np.testing.assert_allclose(
        run(heads(tmp_path, ending, shape, two=[2]))[0].values, expected, atol=1e-6
    )


def test_features_returned_first_are_not_the_scores(tmp_path):
    model = heads(tmp_path)
    model.proto.graph.output.insert(0, onnx.helper.make_tensor_value_info("hidden", 1, ["N", 4]))
    result = surgery.inject(
        model, two_bits_samples(model, "A"), tmp_path / "o.onnx", method=surgery.Method(neurons=2)
    )
    assert (result.readout.output, result.concepts["A"].layers) == ("y", {"hidden": 2})


@pytest.mark.parametrize("default", [{}, {"sign": np.float32(1)}])
def test_an_unbatched_input_has_one_value_for_all_samples(tmp_path, default):
    model = heads(tmp_path, "y = Mul(z, sign)", **default)
    model.proto.graph.input.append(onnx.helper.make_tensor_value_info("sign", 1, []))
    np.savez(tmp_path / "s.npz", x=X, sign=-1, A=HAS["A"])
    samples = surgery.read_samples(model, tmp_path / "s.npz", ["A"])
    surgery.inject(model, samples, tmp_path / "o.onnx", method=surgery.Method(neurons=2))
    result = surgery.run(surgery.load(tmp_path / "o.onnx"), samples)
    np.testing.assert_allclose(result.values, softmax(-LOGITS, 1), atol=1e-6)
