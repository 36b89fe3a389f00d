"""The checks must tell sound explanations from unsound ones."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper
from scipy.stats import spearmanr
from test_perturbation import W, X, linear
from test_text import TEXTS, WORDS, export
from test_words import text_samples
from toys import build

import surgery
from surgery.checks.axioms import AXIOMS
from surgery.checks.randomising import layer_weights, randomised
from surgery.checks.similarity import rank_correlation
from surgery.data.table import write_table


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_similarity_is_spearmans_with_ties():
    one, other = np.random.default_rng(0).integers(1, 6, (2, 50))
    assert rank_correlation(one, other) == pytest.approx(spearmanr(one, other).statistic)
    assert rank_correlation(*np.pad([one, other], ((0, 0), (0, 99)))) == rank_correlation(
        one, other
    )


def test_randomising_goes_down_from_the_output_and_keeps_the_scale():
    model = surgery.trains_model()
    layers = layer_weights(model)
    broken = randomised(model, layers[-2:], 0)
    folder = str(broken.spilled.path)
    before, after = (
        {t.name: numpy_helper.to_array(t, folder) for t in m.proto.graph.initializer}
        for m in (model, broken)
    )
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == layers[-1] | layers[-2] and before[min(layers[0])].ndim == 4
    assert all(
        np.array_equal(*(np.sort(abs(own[n]), None) for own in (before, after))) for n in changed
    )


def test_guided_backpropagation_is_caught_on_a_trained_network(shared):
    model = surgery.load(shared / "models/signs.onnx")
    samples = surgery.read_samples(model, shared / "data/signs/test.csv", preprocess="unit")
    result = surgery.compare(
        model, samples, ["guided-backprop", "gradient"], ["randomisation", "class"], count=6
    )
    assert result.ranked == ["gradient", "guided-backprop"]
    assert [result.passed(own) for own in result.ranked] == [2, 0]


def test_exact_shapley_values_pass_everything_on_a_narrow_network(shared):
    model = surgery.load(shared / "models/adult.onnx")
    samples = surgery.read_samples(model, shared / "data/adult/concepts.csv")
    for seed in range(3):
        assert (
            surgery.compare(model, samples, ["shapley"], draws=10, seed=seed).passed("shapley") == 4
        )


def test_deletion_follows_the_closed_form_and_the_axioms_fail_where_they_should(cli):
    linear()
    np.savez("x.npz", x=X)
    done = cli(*["compare", "m.onnx", "--samples", "x.npz", "--json", "-o", "c.html"])
    found = json.loads(done.stdout)
    terms = -np.sort(-X * W.T[(X @ W).argmax(axis=1)], axis=1)
    falls = -np.pad(terms.cumsum(axis=1), ((0, 0), (1, 0))).mean(axis=0)
    deletion = found["checks"]["deletion"]["methods"]
    assert deletion["shapley"]["curve"][::2] == pytest.approx(falls, abs=1e-5)
    assert (
        deletion["shapley"]["passed"]
        and deletion["gradient"]["value"] < deletion["shapley"]["value"] / 2
    )
    failed = {
        method: [name for name, held in zip(AXIOMS, own["curve"], strict=True) if not held]
        for method, own in found["checks"]["axioms"]["methods"].items()
    }
    assert failed["shapley"] == failed["deeplift"] == failed["integrated-gradients"] == []
    assert failed["gradient"] == ["sum", "absent", "monotonicity"]
    assert failed["l-shapley"] == ["symmetry"] and failed["gradient-x-input"] == ["monotonicity"]
    assert {"grad-cam", "hybrid", "agreement"} <= found["skipped"].keys()
    assert Path("c.html").read_text().count("<figure>") == 4


def test_what_cannot_be_told_is_no_pass():
    model = linear(weights=W[:1])
    result = surgery.compare(model, surgery.from_arrays(model, {"x": X[:, :1]}), ["shapley"])
    assert [result.checks[n].scores["shapley"].passed for n in ("randomisation", "class")] == [
        None
    ] * 2


def test_a_method_that_one_check_cannot_use_keeps_the_others(tmp_path):
    model = export(tmp_path / "m")
    samples = text_samples(model, [f"{own} a b c d e f g" for own in ("good", "bad") * 5])
    result = surgery.compare(model, samples, ["shapley", "occlusion"], count=4)
    assert "shapley" in result.checks["deletion"].scores and "shapley in hybrid" in result.skipped


def test_hybrid_documents_are_found_by_a_method_that_knows_the_class(tmp_path):
    model = export(tmp_path / "m")
    result = surgery.compare(
        model, text_samples(model, TEXTS), ["occlusion", "gradient"], ["hybrid"]
    )
    checked = result.checks["hybrid"]
    assert checked.scores["occlusion"].value == 1 and checked.scores["occlusion"].passed
    assert not checked.scores["gradient"].passed  # a length knows no class
    assert checked.references["random word"].value == pytest.approx(1 / 3, abs=0.08)
    surgery.draw(result, "c.png")


def test_agreement_asks_about_the_two_verbs_and_reports_both_baselines(tmp_path):
    """ "good" is followed by c and "bad" by d. The word e raises both far more."""
    export(tmp_path / "m")
    table = np.zeros((len(WORDS), len(WORDS)))
    table[1, 5], table[2, 6], table[7, 5:7] = 1, 1, 9
    text = """g (int64[N, T] input_ids) => (float[N, T, 10] logits) {
        tokens = Gather(table, input_ids)
        sums = CumSum(tokens, one)
        logits = MatMul(sums, same)
    }"""
    model = build(tmp_path / "m/model.onnx", text, table=table, one=np.int64(1), same=np.eye(10))
    rows = [("a good e b", "c", "d", 1), ("e a b bad", "d", "c", 3), ("a bad e", "c", "d", 1)] * 4
    write_table(Path("t.csv"), ["prefix", "verb_right", "verb_wrong", "subject_index"], rows)
    samples = surgery.read_samples(model, "t.csv")
    checked = surgery.compare(model, samples, ["lime", "deeplift"], ["agreement"]).checks[
        "agreement"
    ]
    assert checked.samples == 8  # the model gets the third kind wrong
    assert [own.value for own in checked.scores.values()] == [1, 1]
    assert {name: own.value for name, own in checked.references.items()} == {
        "random word": 0.25,
        "second word": 0.5,
    }


def test_a_language_model_keeps_a_first_token_in_place(tmp_path):
    export(tmp_path / "m")
    text = """g (int64[N, T] input_ids) => (float[N, T, 10] logits) {
        tokens = Gather(same, input_ids)
        logits = CumSum(tokens, one)
    }"""
    model = build(tmp_path / "m/model.onnx", text, one=np.int64(1), same=np.eye(10))
    counting_pads = surgery.Scoring(target=0)
    result = surgery.explain(
        model, text_samples(model, ["a b c"]), "occlusion", scoring=counting_pads
    )
    assert result.features(0) == [("a", -1), ("b", 0), ("c", 0)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--check hybrid", "column of text"),
        ("--method grad-cam", "needs a layer"),
        ("--count 1", "--count"),
    ],
)
def test_what_was_named_and_cannot_run_is_refused(cli, words, message):
    linear()
    np.savez("x.npz", x=X)
    done = cli("compare", "m.onnx", "--samples", "x.npz", *words.split())
    assert done.exit_code == 1 and message in done.stderr
