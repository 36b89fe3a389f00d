"""Attributions against closed forms, and the files and pictures that they make."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from test_edits import credit, people
from test_report import embedded, words
from test_text import HEAD, IDS, LAYER, TABLE, TEXTS, export, padded, texts
from tokenizers import Tokenizer, processors
from toys import bare, build, spread, spread_data

import surgery
from surgery import Scoring
from surgery.data.table import write_table

RNG = np.random.default_rng(0)
X = RNG.normal(size=(11, 3)).astype(np.float32)
W, V = RNG.normal(size=(3, 5)), RNG.normal(size=(5, 4))


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def network(batch="N", activation="Tanh", ending="Softmax"):
    text = f"""g (float[{batch}, 3] x) => (float[{batch}, 4] y) {{
        sums = MatMul(x, w)
        hidden = {activation}(sums)
        logits = MatMul(hidden, v)
        y = {ending}(logits)
    }}"""
    model = build(Path("m.onnx"), text, w=W, v=V)
    return model, surgery.from_arrays(model, {"x": X})


def convolutional(side="8"):
    text = f"""g (float[N, 3, {side}, {side}] image) => (float[N, 2] logits) {{
        sums = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(image, kernel)
        maps = Relu(sums)
        pooled = GlobalAveragePool(maps)
        flat = Flatten(pooled)
        logits = MatMul(flat, head)
    }}"""
    rng = np.random.default_rng(1)
    weights = {"kernel": rng.normal(size=(4, 3, 3, 3)), "head": rng.normal(size=(4, 2))}
    model, x = build(Path("c.onnx"), text, **weights), rng.normal(size=(3, 3, 8, 8)).astype("f4")
    return model, surgery.from_arrays(model, {"image": x}), x, weights


@pytest.mark.parametrize("batch", ["N", 1, 4])
@pytest.mark.parametrize("target", [None, 2])
def test_each_method_has_its_closed_form_before_the_softmax(batch, target):
    model, samples = network(batch)
    sums, start = X @ W, np.full(3, 0.5) @ W
    classes = (np.tanh(sums) @ V).argmax(axis=1) if target is None else np.full(len(X), target)
    gradient = (V.T[classes] / np.cosh(sums) ** 2) @ W.T
    # Each hidden neuron sees a straight line, so its mean slope is rise over run.
    mean = (V.T[classes] * (np.tanh(sums) - np.tanh(start)) / (sums - start)) @ W.T
    for method, baseline, expected in (
        ("gradient", None, gradient),
        ("gradient-x-input", None, gradient * X),
        ("integrated-gradients", 0.5, mean * (X - 0.5)),
        ("deeplift", 0.5, mean * (X - 0.5)),
    ):
        result = surgery.explain(
            model, samples, method, baseline=baseline, scoring=Scoring(target=target)
        )
        np.testing.assert_allclose(result.values["x"], expected, atol=1e-4)
        assert result.classes.tolist() == classes.tolist()
        assert result.scores == pytest.approx((np.tanh(sums) * V.T[classes]).sum(axis=1), abs=1e-5)
        assert (result.gaps is None) if baseline is None else np.abs(result.gaps).max() < 1e-4


def test_guided_backpropagation_drops_what_is_negative():
    model, samples = network(activation="Relu")
    result = surgery.explain(model, samples, "guided-backprop", scoring=Scoring(target=1))
    np.testing.assert_allclose(
        result.values["x"], ((X @ W > 0) * np.maximum(V[:, 1], 0)) @ W.T, atol=1e-5
    )


def test_a_site_is_explained_in_place_of_the_input():
    model, samples = network()
    result = surgery.explain(model, samples, site="hidden", scoring=Scoring(target=1))
    np.testing.assert_allclose(result.values["hidden"], np.tanh(X @ W) * V[:, 1], atol=1e-5)


@pytest.mark.parametrize("count", [1, 5, len(X)])
def test_baseline_arrays_are_averaged_unless_there_is_one_for_each(count):
    model, samples = network(activation="Identity")
    starts = RNG.normal(size=(count, 3)).astype("f4")
    expected = (X - (starts if count == len(X) else starts.mean(axis=0))) * (W @ V)[:, 0]
    for method in ("integrated-gradients", "deeplift"):
        baseline = surgery.from_arrays(model, {"x": starts})
        result = surgery.explain(
            model, samples, method, baseline=baseline, scoring=Scoring(target=0)
        )
        np.testing.assert_allclose(result.values["x"], expected, atol=1e-4)


def test_a_steep_score_gets_more_steps_by_default_and_only_then():
    text = """g (float[N, 1] x) => (float[N, 1] y) {
        shifted = Sub(x, at)
        steep = Mul(shifted, gain)
        y = Tanh(steep)
    }"""
    model = build(Path("m.onnx"), text, at=0.37, gain=300.0)
    samples = surgery.from_arrays(model, {"x": [[1.0], [0.2]]})
    coarse, result = (surgery.explain(model, samples, steps=steps) for steps in (50, None))
    assert abs(coarse.gaps[0]) > 0.5 and coarse.evaluations.tolist() == [50, 50]
    assert result.values["x"][:, 0] == pytest.approx([2, 0], abs=0.05)
    assert result.evaluations[0] > 50 == result.evaluations[1]


def test_grad_cam_is_the_weighted_maps_stretched_over_the_image():
    model, samples, x, weights = convolutional()
    (maps,) = bare(_exposed(model)).run(["maps"], {"image": x})
    small = np.maximum(np.einsum("nchw,c->nhw", maps, weights["head"][:, 1] / 16), 0).astype("f4")
    expected = np.stack(
        [Image.fromarray(own).resize((8, 8), Image.Resampling.BILINEAR) for own in small]
    )
    cam, guided, both = (
        surgery.explain(model, samples, method, scoring=Scoring(target=1)).values["image"]
        for method in ("grad-cam", "guided-backprop", "guided-grad-cam")
    )
    assert expected.max() > 0.01
    np.testing.assert_allclose(cam, expected[:, np.newaxis].repeat(3, axis=1), atol=1e-6)
    np.testing.assert_allclose(both, cam * guided, atol=1e-6)


def _exposed(model):
    surgery.expose(model, "exposed.onnx", ["maps"])
    return "exposed.onnx"


@pytest.mark.parametrize("method", ["integrated-gradients", "deeplift", "gradient-x-input"])
def test_words_get_their_vectors_share_and_padding_none(tmp_path, method):
    model, scoring = export(tmp_path / "model"), Scoring(target=1)
    each = np.maximum(TABLE[IDS] @ LAYER, 0) @ HEAD[:, 1] * (IDS > 0)
    expected = each / (IDS > 0).sum(axis=1, keepdims=True)
    arrays = surgery.explain(model, padded(model), method, scoring=scoring)
    np.testing.assert_allclose(arrays.values["input_ids"], expected, atol=1e-4)
    result = surgery.explain(model, texts(model, tmp_path), method, scoring=scoring)
    for row, text in enumerate(TEXTS):
        names, values = zip(*result.features(row), strict=True)
        assert list(names) == text.split()
        assert values == pytest.approx(expected[row, : len(names)], abs=1e-4)


def test_a_special_token_stays_in_the_baseline_and_gets_nothing(tmp_path):
    model = export(tmp_path / "model")
    tokenizer = Tokenizer.from_file("model/tokenizer.json")
    tokenizer.post_processor = processors.TemplateProcessing(
        "good $A", special_tokens=[("good", 1)]
    )
    tokenizer.save("model/tokenizer.json")
    write_table(Path("t.csv"), ["text"], [["bad a b"]])
    samples = surgery.read_samples(model, "t.csv")
    for method in ("gradient", "grad-cam", "deeplift"):
        result = surgery.explain(model, samples, method, scoring=Scoring(target=0))
        assert result.values["input_ids"][0, 0] == 0 < result.values["input_ids"][0, 1]
        assert [name for name, _ in result.features(0)] == ["bad", "a", "b"]
    assert result.baseline_scores[0] == pytest.approx(
        np.maximum(TABLE[1] @ LAYER, 0) @ HEAD[:, 0] / 4
    )


def test_a_language_model_is_explained_at_its_last_real_token(tmp_path):
    model = export(tmp_path / "model", language=True, architectures=["GPT2LMHeadModel"])
    result = surgery.explain(model, padded(model), "deeplift")
    last = (IDS > 0).sum(axis=1) - 1
    logits = np.maximum(TABLE[IDS[np.arange(len(IDS)), last]] @ LAYER, 0) @ LAYER.T @ TABLE.T / 50
    expected = (np.arange(9) == last[:, np.newaxis]) * logits.max(axis=1, keepdims=True)
    np.testing.assert_allclose(result.values["input_ids"], expected, atol=1e-4)


def test_a_table_starts_from_its_mean_row_and_a_sigmoid_has_two_sides(cli, tmp_path):
    rows = people(tmp_path / "people.csv")
    credit(tmp_path / "m.onnx", age=0.04, income=1)
    command = ["explain", "m.onnx", "--samples", "people.csv", "--features", "age,income", "--json"]
    for target, sign in ((1, 1), (0, -1)):
        printed = json.loads(cli(*command, "--target", target, "--method", "deeplift").stdout)
        found = [own["features"][0] for own in printed["explanations"]]
        expected = sign * 0.04 * (rows["age"] - rows["age"].mean())
        assert [own["value"] for own in found] == pytest.approx(expected, abs=1e-4)
        assert found[0]["name"] == "age"
    people(tmp_path / "people.csv", 3)
    assert "too few" in cli(*command).stderr and cli(*command, "--baseline", 0).exit_code == 0


def test_categories_of_a_real_pipeline_sum_to_the_change_in_its_logit(shared):
    model = surgery.load(shared / "models/adult.onnx")
    samples = surgery.read_samples(model, shared / "data/adult/concepts.csv")
    result = surgery.explain(model, samples, "deeplift", scoring=Scoring(target=">50K"))
    answers = bare(model.path).run(None, samples.take(np.arange(50)))[1]
    logits = np.log([own[">50K"] / own["<=50K"] for own in answers])
    sums = [sum(value for _, value in result.features(row)) for row in range(50)]
    usual = np.abs(logits) < 8  # the probabilities keep enough digits
    assert len(result.features(0)) == 12
    assert (sums + result.baseline_scores[:50])[usual] == pytest.approx(logits[usual], abs=0.01)


def test_a_quantised_model_is_passed_straight_through_and_says_so(cli):
    text = """g (float[N, 3] x) => (float[N, 4] y) {
        whole = QuantizeLinear(x, scale, zero)
        rounded = DequantizeLinear(whole, scale, zero)
        y = MatMul(rounded, w)
    }"""
    build(Path("m.onnx"), text, scale=0.1, zero=np.int8(0), w=W @ V)
    np.savez("s.npz", x=X)
    printed = cli(
        *[
            "explain",
            "m.onnx",
            "--samples",
            "s.npz",
            "--method",
            "gradient",
            "--target",
            "3",
            "-o",
            "g.npz",
        ]
    )
    assert "straight through" in " ".join(printed.stdout.split())
    with np.load("g.npz") as saved:
        assert list(saved) == ["x"]
        np.testing.assert_allclose(saved["x"], np.tile((W @ V)[:, 3], (len(X), 1)), atol=1e-5)


@pytest.mark.parametrize("method", ["gradient", "grad-cam", "deeplift"])
def test_an_exported_file_explains_other_sizes_in_bare_onnxruntime(method):
    model, samples, _, _ = convolutional("S")
    assert surgery.export_explainer(model, samples, "e.onnx", method) == ["attribution_image"]
    onnx.checker.check_model("e.onnx", full_check=True)
    x, session = RNG.normal(size=(5, 3, 13, 13)).astype("f4"), bare("e.onnx")
    for target, feeds in ((None, {}), (1, {"explained_class": np.array([1])})):
        logits, values = session.run(None, {"image": x} | feeds)
        np.testing.assert_allclose(logits, bare(model.path).run(None, {"image": x})[0], atol=1e-5)
        others = surgery.from_arrays(model, {"image": x})
        expected = surgery.explain(model, others, method, scoring=Scoring(target=target))
        np.testing.assert_allclose(values, expected.values["image"], atol=1e-5)
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, {"image": x, "explained_class": np.array([2])})


def test_a_baked_switch_is_part_of_what_is_explained(tmp_path):
    model, (x, present) = spread(tmp_path / "m.onnx", 2), spread_data()
    samples = surgery.from_arrays(model, {"x": x}, {"C": present})
    switched = surgery.load(surgery.inject(model, samples, "s.onnx").path)
    baked = surgery.load(surgery.bake(switched, "b.onnx", {"C": True}))
    result = surgery.explain(baked, samples, "gradient", scoring=Scoring(target=1))
    (p,) = bare("b.onnx").run(None, {"x": x})
    assert result.scores == pytest.approx(np.log(p / (1 - p))[:, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--method grad-cam", "needs a layer with maps"),
        ("--method guided-backprop", "has none"),
        ("--method gradient --baseline 1", "takes no --baseline"),
        ("--method deeplift --steps 5", "takes no --steps"),
        ("--steps 1000000", "from 1 to 5,000"),
        ("--baseline nan", "not finite"),
        ("--baseline nothing.npz", "Cannot read nothing.npz"),
        ("--target 9", "no class '9'"),
        ("--site hiden", "Nearest: 'hidden'"),
        ("--scores embedding", "no class to explain"),
        ("--memory 100MB", "Give --memory"),
        ("-o s.npz", "one of the inputs"),
        ("-o x.jpg", ".npz, .html or .png"),
        ("--export m.onnx", "one of the inputs"),
        ("--export e.onnx --method integrated-gradients", "many runs"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(cli, words, message):
    network(ending="Identity")
    np.savez("s.npz", x=X)
    result = cli(*f"explain m.onnx --samples s.npz {words}".split())
    assert result.exit_code == 1 and message in result.stderr


def test_images_words_and_columns_are_each_drawn_their_own_way(cli, tmp_path):
    convolutional()
    Path("photos").mkdir()
    Image.fromarray(RNG.integers(0, 255, (20, 30, 3), np.uint8)).save("photos/$a$.png")
    export(tmp_path / "model")
    write_table(Path("t.csv"), ["text"], [["good <b> a"]])
    people(tmp_path / "people.csv")
    credit(tmp_path / "m.onnx", age=0.04, income=1)
    for command, shown in (
        ("c.onnx --samples photos --preprocess unit", b"<image"),
        ("c.onnx --samples photos/$a$.png --preprocess unit --method grad-cam", b"<image"),
        ("m.onnx --samples people.csv --features age,income", b">age = "),
        ("model --samples t.csv", None),
    ):
        assert cli("explain", *command.split(), "-o", "e.png", "-o", "e.html").exit_code == 0
        assert len(Image.open("e.png").getcolors(2**24)) > 20
        assert not shown or shown in embedded(Path("e.html").read_text(), "svg+xml")[0]
    assert "good < b > a" in words("e.html")


def test_memory_grows_with_neither_the_samples_nor_the_steps():
    text = """g (float[N, 50000] x) => (float[N, 2] y) {
        sums = MatMul(x, w)
        hidden = Tanh(sums)
        y = MatMul(hidden, v)
    }"""
    model = build(Path("m.onnx"), text, w=RNG.normal(size=(50000, 2)) / 200, v=np.eye(2))

    def peak(count, method, steps=None):
        samples = surgery.from_arrays(model, {"x": np.ones((count, 50000), "f4")})
        tracemalloc.start()
        surgery.explain(model, samples, method, steps=steps)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(1600, "gradient") < 1.5 * peak(400, "gradient")
    assert peak(1, "integrated-gradients", 1000) < 1.5 * peak(1, "integrated-gradients", 100)


def test_a_recurrent_layers_lengths_are_not_taken_for_features():
    text = """g (float[N, T, 3] x, int32[N] lengths) => (float[N, 4] y) {
        steps = Transpose<perm = [1, 0, 2]>(x)
        every, last = GRU<hidden_size = 5>(steps, w, r, , lengths)
        state = Squeeze(last, zero)
        y = MatMul(state, v)
    }"""
    weights = {"w": RNG.normal(size=(1, 15, 3)), "r": RNG.normal(size=(1, 15, 5)), "v": V}
    model, lengths = build(Path("m.onnx"), text, zero=[0], **weights), np.array([6, 2, 4])
    samples = surgery.from_arrays(model, {"x": RNG.normal(size=(3, 6, 3)), "lengths": lengths})
    result = surgery.explain(model, samples, "deeplift")
    assert list(result.values) == ["x"] and np.abs(result.gaps).max() < 1e-4
    assert np.array_equal(result.values["x"].any(axis=2).sum(axis=1), lengths)


def test_an_exported_file_keeps_the_metadata():
    proto = network()[0].proto
    proto.metadata_props.add(key="names", value="{0: 'a', 1: 'b', 2: 'c', 3: 'd'}")
    onnx.save(proto, "m.onnx")
    model = surgery.load("m.onnx")
    samples = surgery.from_arrays(model, {"x": X})
    surgery.export_explainer(model, samples, "e.onnx", scoring=Scoring(target="c"))
    assert surgery.load("e.onnx").metadata == model.metadata


@pytest.mark.parametrize(("shape", "flip"), [("N, 6, 9", "0, 1, 2"), ("N, 9, 6", "0, 2, 1")])
def test_a_detector_is_explained_by_its_most_confident_box(shape, flip):
    text = f"""g (float[N, 6, 9] x) => (float[{shape}] boxes) {{
        squashed = Sigmoid(x)
        twice = Mul(squashed, squashed)
        boxes = Transpose<perm = [{flip}]>(twice)
    }}"""
    model, x = build(Path("m.onnx"), text), RNG.normal(size=(3, 6, 9))
    scoring = Scoring(kind="detector", classes=["cat", "dog"], target="dog")
    result = surgery.explain(
        model, surgery.from_arrays(model, {"x": x}), "gradient", scoring=scoring
    )
    assert np.argwhere(result.values["x"]).tolist() == [[n, 5, x[n, 5].argmax()] for n in range(3)]
