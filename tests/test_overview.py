"""Explanations averaged over a set of samples."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from test_perturbation import RNG, W, linear, table
from test_text import TEXTS, export
from test_words import text_samples

import surgery


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("method", ["kernel-shap", "integrated-gradients"])
def test_a_global_table_has_each_columns_means_and_expected_predictions(cli, method):
    model, x = linear(), np.column_stack([RNG.integers(0, 2, 60), RNG.normal(size=(60, 4))])
    table(model, x)
    words = "explain m.onnx --samples t.csv --features c0,c1,c2,c3,c4 --global --target 2 --method"
    done = cli(*words.split(), method, "--json", "-o", "g.csv", "-o", "g.html", "-o", "g.png")
    rows = {(own["feature"], own["level"]): own for own in json.loads(done.stdout)["features"]}
    terms, odds = (x - x.mean(axis=0)) * W[:, 2], np.exp(x @ W)
    assert [name for name, level in rows if not level] == [
        f"c{n}" for n in np.argsort(-abs(terms).mean(axis=0))
    ]
    assert rows["c0", "1"]["mean"] == pytest.approx(terms[x[:, 0] == 1, 0].mean(), abs=1e-5)
    assert rows["c0", "1"]["expected"] == pytest.approx(
        (odds[:, 2] / odds.sum(axis=1))[x[:, 0] == 1].mean(), abs=1e-5
    )
    assert [own["samples"] for (name, _), own in rows.items() if name == "c1"] == [
        60,
        15,
        15,
        15,
        15,
    ]
    assert len(list(csv.DictReader(Path("g.csv").read_text().splitlines()))) == len(rows)


def test_whole_numbers_that_may_be_categories_are_not_put_in_ranges():
    model, x = linear(), np.column_stack([np.arange(60) % 12, RNG.normal(size=(60, 4))])
    found = {own.name: own for own in surgery.explain_global(model, table(model, x)).features}
    assert [own.name for own in found["c0"].levels] == list(map(str, range(12)))


def test_global_words_all_explain_one_class(tmp_path):
    model = export(tmp_path / "m")
    samples = text_samples(model, TEXTS)
    overview = surgery.explain_global(model, samples, "occlusion")
    top = {own.name: own for own in overview.features[:2]}
    assert overview.target == "1" and top["good"].mean.value > 0 > top["bad"].mean.value
    good = surgery.run(model, samples).values[[own.startswith("good") for own in TEXTS], 1]
    assert (top["good"].mean.count, top["good"].expected) == pytest.approx((len(good), good.mean()))
