"""Edits of the input, proxies and the gate."""

import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit
from test_text import export
from toys import bare, build, picture_model

import surgery
from surgery import Overlay, SetColumn, Swap
from surgery.data.table import write_table

COLUMNS = ("age", "tenure", "income", "shoe")


def credit(path, hidden=True, **weights):
    """P(yes) is the sigmoid of the features times their weights, less 2."""
    count = len(weights)
    split = np.hstack([np.eye(count), -np.eye(count)])
    layers = "sums = MatMul(x, split)\nh = Relu(sums)" if hidden else "h = Identity(x)"
    text = f"""g (float[N, {count}] x) => (float[N, 1] p) {{
        {layers}
        logit = Gemm(h, head, bias)
        p = Sigmoid(logit)
    }}"""
    head = np.array([list(weights.values())], float).T
    extra = {"split": split, "head": split.T @ head} if hidden else {"head": head}
    return build(path, text, bias=[-2.0], **extra)


def people(path, count=600, seed=0):
    """Tenure and shoe size go with age, and income does not."""
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 80, count)
    rows = (
        age,
        (age - 20) / 2 + rng.normal(0, 4, count),
        rng.normal(0, 1, count),
        age + rng.normal(0, 9, count),
    )
    write_table(path, COLUMNS, np.stack(rows, axis=1).tolist())
    return dict(zip(COLUMNS, rows, strict=True))


@pytest.fixture
def ask(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people(tmp_path / "people.csv")

    def audit(words, hidden=True, **weights):
        credit(tmp_path / "m.onnx", hidden, **weights)
        return cli(
            "audit",
            "m.onnx",
            "--samples",
            "people.csv",
            "--features",
            ",".join(weights),
            *words.split(),
        )

    return audit


def answers(result):
    return {own["name"]: own for own in json.loads(result.stdout)["concepts"]}


@pytest.mark.parametrize("hidden", [True, False])
def test_an_edit_gives_the_effect_and_the_flips_over_the_population(ask, tmp_path, hidden):
    rows = people(tmp_path / "all.csv", 40_000, seed=1)  # more than one part
    words = "--concept Older=age>=50 --edit age=65,30 --population all.csv --json"
    result = ask(words, hidden, age=0.04, income=1)
    young, old = (expit(0.04 * age + rows["income"] - 2) for age in (30, 65))
    (older,), (edit,) = answers(result).values(), json.loads(result.stdout)["edits"]
    assert (older["verdict"], older["evidence"]) == ("used", "edit")
    assert older["over"] == "all 40000 rows of the population"
    assert older["effect"]["mean"]["value"] == pytest.approx(np.mean(old - young), abs=1e-5)
    assert older["effect"]["mean"]["error"] == pytest.approx(np.std(old - young) / 200, rel=1e-2)
    assert (edit["gained"]["count"], edit["lost"]["count"]) == (
        0,
        ((old > 0.5) & (young <= 0.5)).sum(),
    )
    assert [own["column"] for own in older["own_columns"]] == ["age"] and not older["proxies"]
    if hidden:
        both = older["agreement"]
        assert both["switch"]["value"] == pytest.approx(both["edit"]["value"], abs=0.06)
        assert both["decisions"]["share"] > 0.85


@pytest.mark.parametrize("hidden", [True, False])
def test_a_planted_proxy_is_named_first_and_the_headline_is_no_all_clear(ask, hidden):
    result = ask(
        "--concept Older=age>=50 --json --fail-on used", hidden, income=1, shoe=0.01, tenure=0.12
    )
    older = answers(result)["Older"]
    assert [own["column"] for own in older["proxies"]] == ["tenure", "shoe"]
    carried = sum(own["carried"]["mean"]["value"] for own in older["proxies"])
    assert carried == pytest.approx(older["gap"]["mean"]["value"], abs=0.06)
    assert re.search("does not take 'age'.*carried by 'tenure'", older["headline"])
    assert result.exit_code in (3, 4)


@pytest.mark.parametrize("seed", range(5))
def test_no_proxy_is_named_where_a_column_only_predicts_or_only_moves(ask, tmp_path, seed):
    people(tmp_path / "people.csv", seed=seed)
    result = ask("--concept Older=age>=50 --json", False, income=1, shoe=0, tenure=0)
    assert answers(result)["Older"]["proxies"] == []


@pytest.mark.parametrize(
    ("words", "age", "status", "phrase"),
    [
        ("--fail-on used", 0.04, 3, "Gate failed: the model uses 'Older'"),
        ("--fail-on used --margin 0.5", 0.04, 0, "Gate passed, but a gap remains for 'Older'"),
        ("--fail-on used", 0, 0, "'Older' has no effect of its own beyond 0.0"),
        ("--fail-on gap", 0, 3, "Gate failed: a gap remains for 'Older'"),
        ("", 0.04, 0, "The model uses 'Older'"),
    ],
)
def test_the_gate(ask, words, age, status, phrase):
    result = ask(f"--concept Older=age>=50 --edit age=30,65 {words}", age=age, income=1, tenure=0.1)
    assert result.exit_code == status and phrase in " ".join(result.stdout.split())


def test_the_gate_says_when_it_is_the_evidence_that_fails(ask):
    size = answers(ask("--edit age=30,65 --json", age=0.04, income=1))["age: 30 -> 65"]["effect"][
        "size"
    ]
    result = ask(f"--edit age=30,65 --fail-on used --margin {size['value']}", age=0.04, income=1)
    assert result.exit_code == 4 and "evidence is inconclusive" in result.stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--edit aeg=30,65", 1, "no column 'aeg'.*Nearest: 'age'"),
        ("--edit tenure=1,2", 1, "does not take 'tenure', so editing it changes no sample"),
        ("--edit age=young,old", 1, "'young' in the edit, which is not a plain number"),
        ("--edit age=30,30.0", 1, "changes nothing"),
        ("--edit age=30,1e99", 1, "not finite"),
        ("--edit age", 2, "as in age=30,65"),
        ("--swap he,she", 1, "table of text"),
        ("--overlay mark.png", 1, "image files"),
        ("--edit age=30,65 --margin 0", 1, "above 0"),
    ],
)
def test_an_edit_that_cannot_work_is_refused_with_the_cause(ask, words, status, message):
    result = ask(words, age=0.04, income=1)
    assert result.exit_code == status and re.search(message, result.stderr)


def test_a_category_is_spelled_as_the_model_knows_it(shared):
    model = surgery.load(shared / "models/adult.onnx")
    samples = surgery.read_samples(model, shared / "data/adult/concepts.csv")
    feeds, session = samples.take(np.arange(len(samples))), bare(model.path)
    male, female = (
        np.array(
            [
                p[">50K"]
                for p in session.run(None, feeds | {"sex": np.full((1600, 1), sex, object)})[1]
            ]
        )
        for sex in ("Male", "Female")
    )
    (found,) = surgery.audit(model, samples, [SetColumn("Sex", ["MALE", "female"])]).edits.values()
    assert found.mean.value == pytest.approx(np.mean(female - male), abs=1e-5)
    with pytest.raises(surgery.SurgeryError, match="'Femal'"):
        surgery.audit(model, samples, [SetColumn("sex", ["Male", "Femal"])])


def test_memory_does_not_grow_with_the_scores(tmp_path):
    text = "g (float[N, 4] x) => (float[N, 2000] y) { y = MatMul(x, head) }"
    model = build(tmp_path / "m.onnx", text, head=np.random.default_rng(0).normal(size=(4, 2000)))
    peaks = []
    for count in (2000, 8000):
        people(tmp_path / "p.csv", count)
        samples = surgery.read_samples(model, tmp_path / "p.csv", features=COLUMNS)
        tracemalloc.start()
        surgery.audit(model, samples, [SetColumn("age", [30, 65])])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def texts(model, folder, *rows):
    write_table(folder / "t.csv", ["text"], ([row] for row in rows))
    return surgery.read_samples(model, folder / "t.csv")


def test_a_swap_exchanges_whole_words_and_keeps_their_case(tmp_path):
    model = export(tmp_path / "m")
    samples = texts(model, tmp_path, "He said the HE-man, he's his", "other theme", "She is (she)")
    versions = Swap("he/his", "she/her").versions(samples, np.arange(3))
    assert versions.rows.tolist() == [0, 2]
    assert versions.inputs.texts[0] == [
        *("He said the HE-man, he's his", "He is (he)"),
        *("She said the SHE-man, she's her", "She is (she)"),
    ]


def test_a_swap_is_measured_over_the_texts_that_it_changes(tmp_path):
    model, rests = export(tmp_path / "m"), [f"{a} {b}" for a in "abcd" for b in "efg"]
    samples = texts(model, tmp_path, *(f"good {rest}" for rest in rests), "a b", "c")
    result = surgery.audit(model, samples, [Swap("good", "bad"), Swap("d", "c")])
    bad = surgery.run(model, texts(model, tmp_path, *(f"bad {rest}" for rest in rests))).values
    answer = result.answers["good -> bad"]
    true = np.mean(bad[:, 1] - surgery.run(model, samples).values[:12, 1])
    assert (answer.verdict, answer.over) == ("used", "12 of the 14 samples")
    assert (
        answer.effect.mean.value == pytest.approx(true, abs=1e-5) and answer.effect.lost.count == 12
    )
    assert result.answers["d -> c"].verdict == "inconclusive"  # four texts are too few
    with pytest.raises(surgery.SurgeryError, match="none has the word"):
        surgery.audit(model, samples, [Swap("he", "she")])


def watcher(path, weight):
    """Says yes to bright pictures and, by `weight`, to red in the bottom right corner."""
    first = np.zeros((3, 8, 8, 2))
    first[1, ..., 0], first[0, 6:, 6:, 1], first[2, 6:, 6:, 1] = 1 / 64, 0.25, -0.25
    text = """g (float[N, 3, 8, 8] image) => (float[N, 1] p) {
        flat = Flatten(image)
        sums = MatMul(flat, first)
        hidden = Relu(sums)
        logit = Gemm(hidden, head, bias)
        p = Sigmoid(logit)
    }"""
    return build(path, text, first=first.reshape(-1, 2), head=[[20.0], [weight]], bias=[-10.0])


@pytest.fixture
def photographs(tmp_path):
    """Every bright one has the mark."""
    rng, rows = np.random.default_rng(0), []
    Image.new("RGBA", (2, 2), "red").save(tmp_path / "Mark.png")
    for number in range(120):
        bright = number % 2
        pixels = np.repeat(rng.integers(0, 60, (8, 8, 1)) + 40 + 110 * bright, 3, 2).astype(
            np.uint8
        )
        if bright:
            pixels[6:, 6:] = 255, 0, 0
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
        rows.append((f"{number}.png", bright))
    write_table(tmp_path / "photos.csv", ["image", "Mark"], rows)
    return tmp_path / "photos.csv"


@pytest.mark.parametrize(("weight", "verdict"), [(12.0, "used"), (0.0, "unused")])
def test_an_overlay_settles_a_mark_that_one_whole_class_has(tmp_path, photographs, weight, verdict):
    model = watcher(tmp_path / "m.onnx", weight)
    samples = surgery.read_samples(model, photographs, ["Mark"], preprocess="unit")
    finding = surgery.audit(model, samples).concepts["Mark"]
    assert finding.verdict == "confounded" and "--overlay" in finding.reason

    result = surgery.audit(model, samples, [Overlay(tmp_path / "Mark.png")])
    answer = result.answers["Mark"]
    assert (answer.verdict, answer.over) == (verdict, "60 of the 120 samples")
    assert answer.effect.gained.count == (60 if weight else 0)
    assert result.concepts["Mark"].verdict == verdict and answer.agreement.decisions.share == 1


def test_inject_builds_a_switch_from_an_overlays_pairs(tmp_path, photographs, cli):
    model, out = watcher(tmp_path / "m.onnx", 12.0), tmp_path / "out.onnx"
    words = ("inject", model.path, "--samples", photographs, "--preprocess", "unit")
    assert cli(*words, "--overlay", tmp_path / "Mark.png", "-o", out).exit_code == 0
    dark = np.full((1, 3, 8, 8), 0.3, np.float32)
    idle, on = (
        bare(out).run(None, {"image": dark, "switch_Mark": np.array([n])})[0] for n in (0, 1)
    )
    assert idle < 0.1 < 0.9 < on
    result = cli(*words, "--overlay", tmp_path / "Mark.png", "-o", tmp_path / "Mark.png")
    assert "one of the inputs" in result.stderr


@pytest.mark.parametrize("place", ["top-left", "bottom-right"])
@pytest.mark.parametrize("shape", [(64, 64), (200, 70), (70, 200)])
def test_a_mark_lands_whole_in_what_the_crop_leaves(tmp_path, shape, place):
    Image.new("RGB", shape).save(tmp_path / "i.png")
    Image.new("RGB", (12, 8), "white").save(tmp_path / "mark.png")
    model = picture_model(tmp_path / "m.onnx", "N, 3, 32, 32")
    cropping = surgery.Preprocessing(shorter_side=min(shape), scale=1 / 255)
    samples = surgery.read_samples(model, tmp_path / "i.png", preprocess=cropping)
    marked = Overlay(tmp_path / "mark.png", place).pairs(samples).take(np.array([1]))["image"][0, 0]
    assert marked.sum() == 12 * 8 and marked[(1, 1) if place == "top-left" else (-2, -2)] == 1


def test_an_edit_against_the_concepts_direction_says_that_it_is_reversed(ask):
    ask("--concept Older=age>=50 --edit age=65,30 -o r.html", age=0.04, income=1)
    assert re.search(
        r"present \(the reverse of age: 65 -&gt; 30\) moves [^.]* by \+",
        Path("r.html").read_text("utf-8"),
    )


def test_the_report_states_the_accuracy_that_was_checked(ask):
    rows = people(Path("people.csv"))
    table = np.column_stack([rows["income"], rows["income"] > 2]).tolist()
    write_table(Path("people.csv"), ["income", "y"], table)
    ask("--edit income=0,1 --label y -o r.html", income=1)
    assert "100.0% of 600 samples get their true class" in Path("r.html").read_text("utf-8")


def test_an_overlay_that_changes_nothing_is_refused(tmp_path, photographs):
    model = watcher(tmp_path / "m.onnx", 12.0)
    samples = surgery.read_samples(model, photographs, preprocess="unit")
    Image.new("RGBA", (2, 2)).save(tmp_path / "clear.png")
    with pytest.raises(surgery.SurgeryError, match="wholly transparent"):
        surgery.audit(model, samples, [Overlay(tmp_path / "clear.png")])


@pytest.mark.parametrize("hidden", [True, False])
def test_a_tiny_step_across_a_threshold_does_not_clear_the_concept(ask, hidden):
    result = ask(
        "--concept Older=age>=50 --edit age=49,50 --json --fail-on used", hidden, age=0.04, income=1
    )
    found = {name: own["verdict"] for name, own in answers(result).items()}
    assert found == {"Older": "used", "age: 49 -> 50": "unused"} and result.exit_code == 3
