"""The perturbation methods on arrays and tables, against inputs that are masked by hand."""

import itertools
import os
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model
from test_explain import convolutional
from test_plans import by_orders
from toys import bare, build, two_bits

import surgery
from surgery import Scoring
from surgery.concepts.kinds import BY_PERTURBATION
from surgery.data.table import write_table
from surgery.runtime.session import Session

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(12, 5)).astype("f4"), RNG.normal(size=(5, 3))
PICTURES = RNG.normal(size=(2, 3, 8, 8)).astype("f4")
AWKWARD = sorted(Path(os.environ.get("SURGERY_DATA", "")).absolute().glob("awkward/models/*"))


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def linear(batch="N", weights=W):
    text = f"""g (float[{batch}, {len(weights)}] x) => (float[{batch}, 3] p) {{
        z = MatMul(x, w)
        p = Softmax(z)
    }}"""
    return build(Path("m.onnx"), text, w=weights)


def table(model, x):
    names = [f"c{n}" for n in range(x.shape[1])]
    write_table(Path("t.csv"), names, x.tolist())
    return surgery.read_samples(model, "t.csv", features=names)


@pytest.mark.parametrize("batch", ["N", 1, 5])
@pytest.mark.parametrize("method", BY_PERTURBATION)
def test_a_linear_model_gives_weight_times_change_before_the_softmax(method, batch):
    model, x = linear(batch), X.copy()
    x[1, 2], x[2] = 0.5, 0.5  # a feature at the baseline, and a whole sample
    result = surgery.explain(model, surgery.from_arrays(model, {"x": x}), method, baseline=0.5)
    assert result.classes.tolist() == (x @ W).argmax(axis=1).tolist()
    assert result.values["x"] == pytest.approx((x - 0.5) * W.T[result.classes], abs=1e-5)
    assert result.errors is None and result.evaluations[2] == 0
    assert result.gaps is None or np.abs(result.gaps).max() < 1e-5


@pytest.mark.parametrize("fill", ["reference", "average", "draws"])
def test_occlusion_fills_each_patch_as_it_says(fill):
    model = convolutional()[0]
    (port,), session = (own.name for own in model.proto.graph.input), bare(model.path)
    samples = surgery.from_arrays(model, {port: PICTURES})
    result = surgery.explain(
        model, samples, "occlusion", fill=fill, patch=3, scoring=Scoring(target=1)
    )
    x, cuts = PICTURES[1], [slice(0, 3), slice(3, 6), slice(6, 8)]

    def fills(down, across):
        if fill == "reference":
            return [0]
        if fill == "average":
            ring = np.zeros((8, 8), bool)
            ring[tuple(slice(max(own.start - 3, 0), own.stop + 3) for own in (down, across))] = True
            ring[down, across] = False
            return [x[:, ring].mean(axis=1)[:, None, None]]

        def moved(own, step):
            return [n + step if 0 <= n + step < 8 else n - step for n in range(8)[own]]

        steps = filter(any, itertools.product((-3, 0, 3), repeat=2))
        return [x[:, moved(down, one)][:, :, moved(across, other)] for one, other in steps]

    for down, across in itertools.product(cuts, cuts):
        batch = np.stack([x] * (1 + len(own := fills(down, across))))
        for image, values in zip(batch[1:], own, strict=True):
            image[:, down, across] = values
        scores = session.run(None, {port: batch})[0][:, 1]
        patch = result.values[port][1][:, down, across]
        assert patch.sum() == pytest.approx(scores[0] - scores[1:].mean(), abs=1e-4)
        assert np.ptp(patch) == 0


def test_channels_last_gives_the_same_patches():
    text = "g (float[N, 8, 8, 3] x) => (float[N, 3] z) { f = Flatten(x) z = MatMul(f, w) }"
    model, x = (
        build(Path("m.onnx"), text, w=(w := RNG.normal(size=(192, 3)))),
        PICTURES.transpose(0, 2, 3, 1),
    )
    result = surgery.explain(model, surgery.from_arrays(model, {"x": x}), "c-shapley", patch=4)
    terms = (x[0] * w[:, result.classes[0]].reshape(8, 8, 3)).reshape(2, 4, 2, 12).sum(axis=(1, 3))
    assert 48 * result.values["x"][0, ::4, ::4, 0] == pytest.approx(terms, abs=1e-4)


def test_a_table_is_set_against_its_rows_and_no_input_runs_twice(monkeypatch):
    model, x = two_bits(Path("m.onnx")), RNG.integers(-1, 2, (12, 4)).astype("f4")
    samples, session, seen = table(model, x), bare(model.path), []
    run = Session.run
    monkeypatch.setattr(
        Session, "run", lambda own, feeds: seen.append(len(feeds["x"])) or run(own, feeds)
    )
    result = surgery.explain(model, samples, "shapley")

    def worth(kept):
        mixed = np.where(np.isin(range(4), kept), x[3], x)
        return session.run(None, {"x": mixed})[0][:, result.classes[3]].mean()

    assert result.values["x"][3] == pytest.approx([*by_orders(range(4), worth).values()], abs=1e-5)
    assert result.baseline_scores[3] == pytest.approx(worth(()), abs=1e-5)
    distinct = (2 ** (x[:, np.newaxis] != x).sum(axis=2) - 1).sum(axis=1)
    assert result.evaluations.tolist() == distinct.tolist() and result.errors is None
    assert distinct.sum() < sum(seen) < distinct.sum() + 30


def test_drawing_some_of_the_rows_has_the_standard_error_of_a_mean():
    model, x = linear(), RNG.normal(size=(400, 5)).astype("f4")
    result = surgery.explain(model, table(model, x), "occlusion", scoring=Scoring(target=0))
    expected = np.abs(W[:, 0]) * x.std(axis=0) * np.sqrt(0.75 / 100)
    assert result.errors["x"][0] == pytest.approx(expected, rel=0.2)
    assert (np.abs(result.values["x"] - (x - x.mean(axis=0)) * W[:, 0]) < 4 * expected).all()
    mean = surgery.explain(
        model, table(model, x), "occlusion", fill="reference", scoring=Scoring(target=0)
    )
    assert mean.values["x"] == pytest.approx((x - x.mean(axis=0)) * W[:, 0], abs=1e-5)


def test_a_sample_gets_the_same_whichever_others_are_given_and_another_seed_differs():
    text = "g (float[N, 40] x) => (float[N, 40] y) { z = MatMul(x, w) y = Tanh(z) }"
    model, x = build(Path("m.onnx"), text, w=RNG.normal(size=(40, 40))), RNG.normal(size=(3, 40))
    every, one, other = (
        surgery.explain(model, surgery.from_arrays(model, {"x": own}), "lime", seed=seed).values[
            "x"
        ]
        for own, seed in ((x, 0), (x[2:], 0), (x[2:], 1))
    )
    assert every[2] == pytest.approx(one[0], abs=1e-6) and every[2] != pytest.approx(
        other[0], abs=1e-4
    )


def test_features_at_the_baseline_do_not_count_towards_the_limit():
    model, x = linear(weights=(w := RNG.normal(size=(60, 3)))), np.zeros((1, 60), "f4")
    x[0, ::10] = 1
    result = surgery.explain(model, surgery.from_arrays(model, {"x": x}), "shapley")
    assert result.values["x"] == pytest.approx(x * w.T[result.classes], abs=1e-5)
    assert result.evaluations.tolist() == [63]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "kind",
    [
        ensemble.RandomForestClassifier,
        ensemble.GradientBoostingClassifier,
        linear_model.LogisticRegression,
    ],
)
def test_trees_and_linear_classifiers_are_explained_before_their_own_sigmoid(kind, classes):
    x = RNG.normal(size=(90, 3)).astype("f4")
    y = (x[:, 0] > 0).astype(int) + (classes > 2) * (x[:, 1] > 0)
    fitted = kind(random_state=0, **{} if "Logistic" in kind.__name__ else {"n_estimators": 5}).fit(
        x, y
    )
    onnx.save(to_onnx(fitted, x[:1]), "m.onnx")
    model = surgery.load("m.onnx")
    result = surgery.explain(
        model, surgery.from_arrays(model, {"X": x[:4]}), "occlusion", scoring=Scoring(target=1)
    )

    def score(rows):
        own = getattr(fitted, "decision_function", fitted.predict_proba)(rows)
        return own if own.ndim == 1 else own[:, 1]

    expected = [score(x[:4]) - score(x[:4] * (np.arange(3) != n)) for n in range(3)]
    assert result.values["X"] == pytest.approx(np.transpose(expected), abs=1e-4)
    assert ("log" in result.unit) == hasattr(fitted, "decision_function")
    assert surgery.explain(model, result.samples).method == "kernel-shap"


@pytest.mark.parametrize("folder", AWKWARD, ids=lambda folder: folder.name)
def test_every_awkward_model_is_explained_from_its_outputs(folder):
    model = surgery.load(next(folder.glob("*.onnx")))
    with np.load(folder / "samples.npz") as npz:
        count = len(npz["concept"])
        arrays = {n: own[:2] if own.shape[:1] == (count,) else own for n, own in npz.items()}
    result = surgery.explain(
        model, surgery.from_arrays(model, arrays), "kernel-shap", evaluations=3002
    )
    plain = surgery.run(model, surgery.from_arrays(model, arrays))
    assert result.classes.tolist() == plain.values.argmax(axis=1).tolist()
    assert np.abs(result.gaps).max() < 1e-4 < np.abs(result.scores - result.baseline_scores).max()
    assert all(own.shape == arrays[name].shape for name, own in result.values.items())


@pytest.mark.parametrize("method", ["shapley", "deeplift"])
def test_a_column_is_a_feature_whatever_its_name(method):
    names = ["blood_type", "position", "wears_mask", "past_due", "petal_lengths"]
    ports = ", ".join(f"float[N, 1] {name}" for name in names)
    text = f"""g ({ports}) => (float[N, 3] z) {{
        x = Concat<axis = 1>({", ".join(names)})
        z = MatMul(x, w)
    }}"""
    model = build(Path("m.onnx"), text, w=W)
    result = surgery.explain(
        model, surgery.from_arrays(model, dict(zip(names, X.T, strict=True))), method
    )
    assert np.hstack([result.values[n] for n in names]) == pytest.approx(
        X * W.T[result.classes], abs=1e-5
    )


@pytest.mark.parametrize("method", ["integrated-gradients", "deeplift"])
def test_a_value_that_the_model_takes_as_missing_gets_nothing(method):
    text = """g (float[N, 5] x) => (float[N, 3] z) {
        missing = IsNaN(x)
        filled = Where(missing, one, x)
        z = MatMul(filled, w)
    }"""
    model, x = build(Path("m.onnx"), text, w=W, one=[1.0]), np.where(X > 1, np.nan, X)
    result = surgery.explain(model, surgery.from_arrays(model, {"x": x}), method)
    assert result.values["x"] == pytest.approx(np.nan_to_num(x) * W.T[result.classes], abs=1e-4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--method occlusion --steps 5", "takes no --steps"),
        ("--method deeplift --fill draws", "takes no --fill"),
        ("--method lime --patch 2", "are its columns"),
        ("--method lime --fill average", "no neighbours"),
        ("--method lime --fill draws --baseline 0", "from a number"),
        ("--method lime --baseline nan", "cannot take nan"),
        ("--method lime --draws 0", "--draws is from 1"),
        ("--method l-shapley", "no order"),
        ("--by-concept", "has no switches"),
        ("--method lime --export e.onnx", "many runs"),
        ("--method lime -o e.csv", "Cannot tell a format"),
        ("--global -o t.csv", "t.csv"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(cli, words, message):
    table(linear(), X)
    done = cli(
        *["explain", "m.onnx", "--samples", "t.csv", "--features", "c0,c1,c2,c3,c4"], *words.split()
    )
    assert done.exit_code == 1 and message in done.stderr


def test_masked_inputs_are_not_kept():
    text = """g (float[N, 3, 64, 64] x) => (float[N, 3] z) {
        r = Conv(x, k)
        f = Flatten(r)
        z = MatMul(f, w)
    }"""
    model = build(Path("m.onnx"), text, w=RNG.normal(size=(12288, 3)), k=np.ones((3, 3, 1, 1)))
    samples = surgery.from_arrays(model, {"x": RNG.normal(size=(1, 3, 64, 64))})

    def peak(evaluations):
        tracemalloc.start()
        surgery.explain(model, samples, "kernel-shap", evaluations=evaluations)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(8000) < peak(1000) + 0.1 * 7000 * 4 * 12288
