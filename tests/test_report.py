"""Pages, pictures, and the figures that only they show."""

import base64
import csv
import hashlib
import html
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import onnx
import pytest
from PIL import Image
from test_edits import credit, people
from test_text import export, texts
from toys import bare, build, spread, spread_data, two_bits, two_bits_data, two_bits_samples

import surgery
from surgery.concepts import depth
from surgery.data.table import write_table
from surgery.report.canvas import diverging

AWKWARD = ("</script><b>$x$", "שלום עולם", '<b>"it\'s" & $\\x$', "=1+1 {{7*7}}")


def embedded(page, kind):
    found = re.findall(rf'"data:image/{re.escape(kind)};base64,([^"]*)"', page)
    return [base64.b64decode(own) for own in found]


def words(path):
    """What a reader sees."""
    page = re.sub(r"<(style|script).*?</\1>", "", Path(path).read_text("utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def awkward(folder):
    """Concepts, classes, a tensor and the file all have names that mean something somewhere."""
    proto = two_bits(folder / "plain.onnx").proto
    proto.graph.node[1].output[0] = proto.graph.node[2].input[0] = "$x$<b>"
    onnx.save(proto, folder / f"{AWKWARD[2]}.onnx")
    model, (x, labels) = surgery.load(folder / f"{AWKWARD[2]}.onnx"), two_bits_data()
    concepts = {AWKWARD[0]: labels["A"], AWKWARD[1]: labels["B"]}
    return model, surgery.from_arrays(model, {"x": x}, concepts), surgery.Scoring(classes=AWKWARD)


def awkward_audit(folder):
    model, samples, scoring = awkward(folder)
    return surgery.audit(model, samples, scoring=scoring)


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def bits(tmp_path):
    x, labels = two_bits_data()
    np.savez("s.npz", x=x, **labels)
    return two_bits(tmp_path / "m.onnx")


def test_the_command_on_the_page_writes_the_same_page(demo, cli, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo.folder, "copy"))
    page = demo.report.read_text("utf-8")
    command = html.unescape(re.search('class="command">(.*?)<', page)[1])
    Path("report.html").unlink()
    assert "Wrote report.html" in cli(*shlex.split(command)[1:]).stdout
    assert Path("report.html").read_text("utf-8") == page
    for name in ("trains.onnx", "trains.csv", "trains.toml"):
        assert hashlib.sha256(Path(name).read_bytes()).hexdigest() in page


def test_the_findings_come_first_and_a_failed_gate_still_writes_them(cli, tmp_path):
    people(tmp_path / "people.csv")
    credit(tmp_path / "m.onnx", income=1, tenure=0.12)
    command = "audit m.onnx --samples people.csv --features income,tenure --concept Older=age>=50"
    result = cli(*f"{command} --edit income=0,1 --fail-on used --json -o r.html".split())
    assert result.exit_code == 3 and json.loads(result.stdout)["files"] == ["r.html"]
    findings, rest = words("r.html").split("What was audited")
    assert "Gate failed" in findings and "'tenure'" in findings
    for answer in json.loads(result.stdout)["concepts"]:
        assert answer["headline"] in findings
        if answer["effect"]:
            assert (
                "95% interval {:+.3f} to {:+.3f}".format(*answer["effect"]["mean"]["interval"])
                in findings
            )
    assert re.search(r"Edits of the input.*income: 0 -> 1.*Proxies.*Older tenure \+0", rest)


def test_no_samples_leaves_out_rows_texts_images_and_folders(cli, tmp_path, demo):
    Path("secret").mkdir()
    texts(export(tmp_path / "model"), tmp_path / "secret")
    Image.new("RGB", (9, 9), "red").save("m.png")
    tenure = people(tmp_path / "people.csv")["tenure"]
    credit(tmp_path / "m.onnx", age=0.05, tenure=0.1)
    write_table(tmp_path / "t.csv", ["image"], [[demo.folder / "trains/000.png"]])
    table = "--samples people.csv --features age,tenure --concept Older=age>=50"
    text = f"--samples {tmp_path}/secret/texts.csv --swap a,b --concept Good"
    values = [re.escape(f"{own:.6f}"[:-1]) for own in tenure]
    cases = {
        r"(good|bad) [a-g]\b|secret": f"model {text}",
        "|".join([*values, r"line \d"]): f"m.onnx {table}",
        "image/png": f"{demo.folder}/trains.onnx --samples t.csv --preprocess unit --overlay m.png",
    }
    for private, command in cases.items():
        for option, found in (("", True), ("--no-samples", False)):
            assert cli(*f"audit {command} -o r.html {option}".split()).exit_code == 0
            page = re.sub(
                r"base64,[^\"]*|<style>.*?</style>", "", Path("r.html").read_text(), flags=re.DOTALL
            )
            assert bool(re.search(private, page)) == found, command


def test_images_are_shown_after_cropping(tmp_path):
    text = """g (float[N, 3, 8, 8] image) => (float[N, 3] y) {
        pooled = GlobalAveragePool(image)
        y = Flatten(pooled)
    }"""
    model, rng = build(tmp_path / "m.onnx", text), np.random.default_rng(0)
    picture = rng.integers(0, 255, (8, 20, 3), np.uint8)
    Image.fromarray(picture).save("a.png")
    Image.new("RGB", (2, 2), "white").save("mark.png")
    write_table(tmp_path / "t.csv", ["image"], [["a.png"]])
    steps = surgery.Preprocessing(shorter_side=8, scale=1 / 255, mean=(0.5,), bgr=True)
    samples = surgery.read_samples(model, "t.csv", preprocess=steps)
    surgery.draw(surgery.audit(model, samples, [surgery.Overlay("mark.png", "centre")]), "r.html")
    before, after = (
        np.asarray(Image.open(io.BytesIO(own)))
        for own in embedded(Path("r.html").read_text(), "png")
    )
    assert np.array_equal(before, picture[:, 6:14]) and (after[3:5, 3:5] == 255).all()


def test_a_probe_switch_in_the_panel_gives_the_switched_files_values(tmp_path):
    model, (x, present) = spread(tmp_path / "m.onnx", 2), spread_data()
    samples = surgery.from_arrays(model, {"x": x}, {"C": present})
    assert surgery.inject(model, samples, "s.onnx").concepts["C"].probe
    panel = surgery.audit(model, samples).details.panel
    rows = [int(case.name.split()[1]) for case in panel.cases]
    assert len(rows) == 12 and 4 <= present[rows].sum() <= 8
    for place, setting in enumerate(panel.settings.astype(np.int64)):
        (expected,) = bare("s.onnx").run(None, {"x": x[rows], "switch_C": setting})
        assert [own.values[place, 1] for own in panel.cases] == pytest.approx(
            expected[:, 0], abs=1e-5
        )


@pytest.mark.parametrize("most", [2**17, 50])
def test_depth_finds_the_layer_that_forms_a_concept(tmp_path, monkeypatch, most):
    """No single feature says whether two of them have the same sign. Their product does."""
    monkeypatch.setattr(depth, "_MAX_NEURONS", most)
    text = """g (float[N, 2] x) => (float[N, 2] logits) {
        sums = MatMul(x, copies)
        early = Tanh(sums)
        one = MatMul(early, first)
        other = MatMul(early, second)
        product = Mul(one, other)
        late = Tanh(product)
        logits = MatMul(late, head)
    }"""
    copies, rng = np.tile(np.eye(2), 100), np.random.default_rng(0)
    weights = {"first": copies[:1].T, "second": copies[1:].T, "head": [[-3.0, 3]]}
    model = build(tmp_path / "m.onnx", text, copies=copies, **weights)
    x = rng.choice([-1, 1], (400, 2)) * rng.uniform(1, 2, (400, 2))
    samples = surgery.from_arrays(model, {"x": x}, {"Same": x.prod(axis=1) > 0})
    audited = surgery.audit(model, samples).details.depths["Same"]
    assert audited.drawn == (49 if most == 50 else None)
    for found in (audited, surgery.scan(model, samples, chance=True).concepts["Same"].depth):
        assert found.sites == ["early", "late"] and found.home == 1
        assert found.best[1] > 0.99 and found.best[0] < 0.25
        assert (found.chance > 0).all() and (found.chance < 0.25).all()


def test_a_portrait_shows_the_neurons_apart_and_both_needed(bits):
    found = surgery.audit(bits, two_bits_samples(bits, "A", "Unseen")).details.portraits
    shared = {n: [np.minimum(*d.shares).sum() for d in own.densities] for n, own in found.items()}
    assert shared["A"][:2] == [0, 0] and min(shared["Unseen"]) > 0.4
    assert {own.neuron.index for own in found["A"].densities[:2]} == {0, 1}
    first, second = found["A"].steps[:2]
    assert (first.count, second.count) == (1, 2) and first.flipped.share < 1
    assert (second.flipped.share, second.side_effect.share) == (1, 0)


def test_errors_that_a_concept_mends_are_listed(bits):
    x, labels = two_bits_data(800)
    x[:60, 0] = np.where(labels["A"][:60], -0.5, x[:60, 0])  # the model misses these
    columns = {"class": labels["A"] + 2 * labels["B"]}
    samples = surgery.from_arrays(
        bits, {"x": x}, {"A": labels["A"]}, columns=columns, label="class"
    )
    text = words(surgery.draw(surgery.audit(bits, samples), "r.html"))
    assert f"the model gets {labels['A'][:60].sum()} wrong" in text
    assert re.search(r"Missed [13], with A present ([1-9]) of \1 ", text)


def test_a_report_says_that_a_files_own_switches_were_left_out(bits):
    samples = two_bits_samples(bits, "A")
    switched = surgery.load(surgery.inject(bits, samples, "s.onnx").path)
    assert "This file has switches: A." in words(
        surgery.draw(surgery.audit(switched, samples), "r.html")
    )


def test_a_regression_is_shown_in_its_own_units(tmp_path):
    text = """g (float[N, 2] x) => (float[N, 1] price) {
        sums = MatMul(x, split)
        hidden = Relu(sums)
        price = MatMul(hidden, head)
    }"""
    split = np.hstack([np.eye(2), -np.eye(2)])
    model = build(tmp_path / "m.onnx", text, split=split, head=split.T @ [[9000.0], [8000.0]])
    x, present = spread_data()
    samples = surgery.from_arrays(model, {"x": x[:, :2]}, {"C": present})
    result = surgery.audit(model, samples, scoring=surgery.Scoring(kind="regression"))
    text = words(surgery.draw(result, "r.html"))
    assert re.search(r"samples' median.*moves the value of 'price' by \+[\d,]+ \(", text)
    (data,) = re.findall('id="panel-data">(.*?)</script>', Path("r.html").read_text())
    row = int(result.details.panel.cases[0].name.split()[1])
    assert float(json.loads(data)["cases"][0]["values"][0]) == pytest.approx(
        x[row, :2] @ [9000, 8000], 1e-4
    )


@pytest.mark.parametrize("job", ["audit", "scan", "sweep", "relate", "evaluate"])
def test_each_command_draws_by_the_name_of_its_output(cli, bits, job):
    surgery.inject(bits, two_bits_samples(bits, "A", "B"), "s.onnx")
    command = f"{job} s.onnx --samples s.npz --concept A --concept B -o".split()
    assert cli(*command, "r.PNG").exit_code == cli(*command, "r.html").exit_code == 0
    with Image.open("r.PNG") as picture:
        assert picture.format == "PNG" and len(picture.getcolors(2**24)) > 20
    assert embedded(Path("r.html").read_text("utf-8"), "svg+xml")
    refused = cli(*command, "r.pdf")
    assert refused.exit_code == 1 and refused.stderr.splitlines()[2:] == []
    assert ".html or .png" in refused.stderr


def test_a_drawing_never_overwrites_an_input(cli, demo):
    shutil.copytree(demo.folder / "trains", "trains")
    Path("t.csv").write_text("image\ntrains/000.png\n")
    Image.new("RGB", (9, 9), "red").save("mark.png")
    model = surgery.trains_model()
    samples = surgery.read_samples(model, "t.csv", preprocess="unit")
    result = surgery.audit(model, samples, [surgery.Overlay("mark.png")])
    command = (
        "audit",
        model.path,
        *["--samples", "t.csv", "--preprocess", "unit", "--overlay", "mark.png", "-o"],
    )
    for name in ("mark.png", "trains/000.png"):
        assert "one of the inputs" in cli(*command, name).stderr
        with pytest.raises(surgery.SurgeryError, match="one of the inputs"):
            surgery.draw(result, name)


def test_names_stay_text_in_pictures_whatever_the_users_settings(tmp_path):
    model, (x, labels) = two_bits(tmp_path / "m.onnx"), two_bits_data()

    def drawn(name):
        result = surgery.scan(model, surgery.from_arrays(model, {"x": x}, {name: labels["A"]}))
        return surgery.draw(result, "p.png").read_bytes()

    plain = [drawn(name) for name in ("$\\x$", "שלום", "年齢", "性別", "a\x00")]
    assert len(set(plain)) == len(plain)
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        assert drawn("$\\x$") == plain[0] and matplotlib.rcParams["text.usetex"]


def test_names_stay_text_in_the_terminal_and_in_a_spreadsheet(cli, tmp_path):
    model, (x, labels) = two_bits(tmp_path / "m.onnx"), two_bits_data()
    name = "[b]<b>$x$\x1b[2J\u202e"
    np.savez("s.npz", x=x, **{name: labels["A"]})
    printed = cli("audit", model.path, "--samples", "s.npz").stdout
    assert "[b]<b>$x$\\x1b[2J\\u202e: used" in printed and not re.search("[\x1b\u202e]", printed)
    Path("classes.txt").write_text("\n".join(AWKWARD), "utf-8")
    cli("run", model.path, "--samples", "s.npz", "--classes", "classes.txt", "-o", "p.csv")
    rows = csv.DictReader(Path("p.csv").read_text("utf-8").splitlines())
    assert {row["class"] for row in rows} == {*AWKWARD[:3], f"'{AWKWARD[3]}"}


def test_results_show_themselves_in_a_notebook(tmp_path):
    model, samples, scoring = awkward(tmp_path)
    injection = surgery.inject(model, samples, "s.onnx", scoring=scoring)
    switched, (x, labels) = surgery.load("s.onnx"), two_bits_data()
    known = surgery.from_arrays(
        model, {"x": x}, {AWKWARD[0]: labels["A"]}, columns={"c": labels["A"] + 0}, label="c"
    )
    results = [
        injection,
        surgery.inspect(switched),
        surgery.run(switched, samples, {AWKWARD[0]: True}),
        surgery.diagnose(model, known),
        *(job(switched, samples) for job in (surgery.audit, surgery.scan, surgery.sweep)),
        *(job(switched, samples) for job in (surgery.relate, surgery.evaluate)),
    ]
    for result in results:
        shown = result._repr_html_()
        assert not re.search("<script|<b>|<html", shown), type(result)
        charts = b"".join(embedded(shown, "svg+xml")).decode()
        assert html.escape(AWKWARD[0]) in shown + charts, type(result)


def test_signed_colours_are_centred_on_zero():
    low, middle, high = diverging(0.2).to_rgba(np.array([-0.2, 0, 0.2]))[:, :3]
    assert low.argmax() == 0 and high.argmax() == 2 and middle.min() > 0.95


def test_without_samples_the_command_keeps_tensors_and_loses_folders(bits, tmp_path):
    result = surgery.audit(bits, two_bits_samples(bits, "A"))
    command = ["--site", "/3/Relu", f"--samples={tmp_path}/s.npz", f"-o{tmp_path}/r.html"]
    text = words(surgery.draw(result, "r.html", samples=False, command=command))
    assert "--site /3/Relu --samples=s.npz -or.html" in text


def test_a_small_effect_that_a_switch_calls_none_is_no_all_clear(tmp_path):
    x, present = spread_data(2000)
    for weight, hinted in ((0.2, True), (0, False)):
        model = spread(tmp_path / "m.onnx", weight)
        result = surgery.audit(model, surgery.from_arrays(model, {"x": x}, {"C": present}))
        assert result.answers["C"].verdict == "unused"
        assert ("shows a small effect" in result._repr_html_()) == hinted
