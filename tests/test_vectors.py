"""TCAV, and concepts that are found without labels."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from test_text import export
from toys import build, two_bits, two_bits_data

import surgery
from surgery import Scoring, trains
from surgery.attribution.vectors import influence
from surgery.data.table import read_table, write_table


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_concept_counts_by_whether_the_score_rises_along_it(cli):
    """Class 1 rises with feature 0 and falls with feature 1. Feature 2 is there, and ignored."""
    text = """g (float[N, 40] x) => (float[N, 2] logits) {
        sums = MatMul(x, turn)
        hidden = Tanh(sums)
        logits = MatMul(hidden, head)
    }"""
    rng = np.random.default_rng(0)
    turn, head = np.linalg.qr(rng.normal(size=(40, 40)))[0], np.zeros((40, 2))
    head[:2, 1] = 1, -1
    build(Path("m.onnx"), text, turn=turn / 4, head=turn.T @ head)
    x, groups = rng.normal(size=(480, 40)).astype("f4"), np.arange(480) // 60
    concepts = {}
    for place, name in enumerate(("Raises", "Lowers", "Ignored", "Random")):
        x[groups == place, place] += 3 * (name != "Random")
        concepts[name] = np.select([groups == place, groups > 3], [1, 0], np.nan)
    np.savez("s.npz", x=x, **concepts)
    command = ["tcav", "m.onnx", "--samples", "s.npz", *(f"--concept={name}" for name in concepts)]
    printed = json.loads(cli(*command, "--target", 1, "--json", "-o", "t.png").stdout)
    found = {own["name"]: own for own in printed["concepts"]}
    assert [name for name, own in found.items() if own["significant"]] == ["Raises", "Lowers"]
    assert (found["Raises"]["score"], found["Lowers"]["score"]) == (1, 0)
    assert found["Raises"]["alignment"] == pytest.approx(0.5**0.5, abs=0.15)
    assert found["Ignored"]["accuracy"] > 0.75 > 0.6 > found["Random"]["accuracy"]
    assert Path("t.png").stat().st_size and "--target" in cli(*command).stderr
    assert "Raises" in cli(*command, "--target", 1, "-o", "t.html").stdout


def test_random_sets_are_significant_no_more_often_than_the_risk_allows():
    rng = np.random.default_rng(0)
    mixing, gradients = rng.normal(size=(8, 8)), rng.normal(1, 0.3, (30, 8))
    found = [
        influence(("", ""), *np.split(rng.normal(size=(50, 8)) @ mixing, [15]), gradients, 1, rng)
        for _ in range(100)
    ]
    assert sum(own.significant for own in found) <= 10
    assert 0.4 < np.mean([own.p_value for own in found]) < 0.6


def test_several_folders_share_their_random_images_and_test_has_the_class(cli, demo):
    table = read_table(demo.folder / "trains.csv")
    for row, path in enumerate(table.column("image", "")[:300]):
        war, empty = (table.column(name, "")[row] == "1" for name in ("WarTrain", "EmptyTrain"))
        folder = Path("test" if row < 20 else "war" if war else "empty" if empty else "other")
        folder.mkdir(exist_ok=True)
        (folder / Path(path).name).symlink_to(demo.folder / path)
    folders = (
        "--present war --concept War --present empty --concept Empty --absent other --test test"
    )
    model = surgery.trains_model().path
    result = cli("tcav", model, *f"{folders} --preprocess unit --target TypeA --json".split())
    printed = json.loads(result.stdout)
    assert printed["samples"] == 20 and {own["name"] for own in printed["concepts"]} == {
        "War",
        "Empty",
    }
    assert all(own["alignment"] > 0 and own["accuracy"] > 0.9 for own in printed["concepts"])


def test_the_trains_concepts_are_found_and_their_table_goes_into_inject(cli, demo):
    Path("out").mkdir()
    start = (demo.folder / "trains.onnx", "--preprocess", "unit", "--samples")
    outputs = ["-o", "out/found.csv", "-o", "f.html", "-o", "f.png", "--json"]
    printed = json.loads(cli("discover", *start, demo.folder / "trains", *outputs).stdout)
    found, truth = read_table(Path("out/found.csv")), read_table(demo.folder / "trains.csv")
    strengths = [
        np.float64(found.column(f"{own['name']}_strength", "")) for own in printed["concepts"]
    ]
    areas = [
        [roc_auc_score(np.int8(truth.column(name, "")), own) for own in strengths]
        for name in trains.RELEVANT
    ]
    assert (np.max(areas, axis=1) >= 0.9).sum() >= 3 and printed["completeness"] > 0.9
    name = f"Concept{np.argmax(areas[0]) + 1}"
    assert cli("inject", *start, "out/found.csv", "--concept", name, "-o", "s.onnx").exit_code == 0


def test_arrays_come_back_as_arrays_and_completeness_can_be_low(tmp_path):
    model, (x, labels) = two_bits(tmp_path / "m.onnx"), two_bits_data(400)
    samples = surgery.from_arrays(model, {"x": x}, columns={"A": labels["A"]})
    one, six = (surgery.discover(model, samples, count) for count in (1, 6))
    assert one.completeness < 0.5 and six.completeness == 1
    again = surgery.read_samples(model, six.save("f.npz"), [*six.concepts, "A"])
    assert np.array_equal(again.take(np.arange(400))["x"], x)
    assert all(np.array_equal(again.concepts[n], own.labels) for n, own in six.concepts.items())
    assert np.array_equal(again.concepts["A"] > 0, labels["A"])
    with pytest.raises(surgery.SurgeryError, match=r"written as \.npz"):
        six.save("f.csv")
    assert "Concept6" in six._repr_html_()


def test_a_text_that_looks_like_a_formula_comes_back_as_it_was(tmp_path):
    model, lines = (
        export(tmp_path / "model"),
        [f"={'good' if n % 2 else 'bad'} a {n}" for n in range(80)],
    )
    Path("t.csv").write_text("\n".join(["text", *lines]))
    result = surgery.discover(model, surgery.read_samples(model, "t.csv"), scoring=Scoring())
    assert "'=bad a 0" in result.save("f.csv").read_text()
    assert read_table(Path("f.csv")).column("text", "") == lines
    write_table(Path("n.csv"), ["x"], [["-1e-05"]])
    assert "'" not in Path("n.csv").read_text()
