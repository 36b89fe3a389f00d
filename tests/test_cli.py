import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from toys import bare, two_bits, two_bits_data

INJECT = "inject model.onnx --samples samples.npz --concept A -o out.onnx"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    two_bits(tmp_path / "model.onnx")
    x, labels = two_bits_data()
    np.savez("samples.npz", x=x, **labels)


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from surgery.cli.main import surgery\n"
        "for words in (['--help'], ['inject', '--help']): surgery(words, standalone_mode=False)\n"
        "print({'onnxruntime', 'numba', 'onnx', 'numpy'} & sys.modules.keys())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "inject" in printed and printed.endswith("set()\n")


def test_the_kernel_is_compiled_once():
    script = (
        "import numpy as np; from surgery.concepts import kernel, overlap\n"
        "overlap.overlap(np.eye(2), np.array([1.0, -1]))\n"
        "print(sum(kernel.add_samples.stats.cache_hits.values()))"
    )
    assert [subprocess.check_output([sys.executable, "-c", script]) for _ in range(2)][1] == b"1\n"


def test_inject_prints_its_choice_and_run_uses_it(cli):
    result = cli(*INJECT.split())
    assert result.exit_code == 0
    assert "A: used" in result.stdout and "2 in hidden" in result.stdout
    assert "held-out" in result.stdout and "Building switches" in result.stderr

    (switch,) = json.loads(cli("inspect", "out.onnx", "--json").stdout)["switches"]
    assert switch == {
        "name": "A",
        "input": "switch_A",
        "mode": "optional",
        "method": "neurons",
        "verdict": "used",
        "neurons": 2,
    }
    result = cli("run", "out.onnx", "--samples", "samples.npz", "--set", "A=absent", "--json")
    predicted = [int(row["class"]) for row in json.loads(result.stdout)["predictions"]]
    assert predicted == (2 * two_bits_data()[1]["B"]).tolist()


def test_a_partial_refusal_writes_the_sound_switches_and_exits_with_1(cli):
    result = cli(*INJECT.split(), "--concept", "Unseen", "--json")
    found = [(c["name"], c["verdict"], c["neurons"]) for c in json.loads(result.stdout)["concepts"]]
    assert (result.exit_code, found) == (1, [("A", "used", 2), ("Unseen", "not-detected", 0)])
    assert [value.name for value in bare("out.onnx").get_overridable_initializers()] == ["switch_A"]


def test_scan_and_expose(cli):
    result = cli(
        "scan", "model.onnx", "--samples", "samples.npz", "--concept", "A", "--top", 2, "--json"
    )
    assert {neuron["index"] for neuron in json.loads(result.stdout)["concepts"][0]["top"]} == {0, 1}
    assert "hidden" in cli("expose", "model.onnx", "-o", "out.onnx").stdout
    feeds = {"x": np.array([[3, -2, 0, 9]], np.float32)}
    logits, hidden = bare("out.onnx").run(["logits", "hidden"], feeds)
    assert (hidden.tolist(), logits.tolist()) == ([[3, 0, 0, 2, 0, 0]], [[6, 15, 0, 9]])


def test_a_switched_file_remembers_its_preprocessing_and_names_stay_text(cli, demo):
    shutil.copy(demo.folder / "trains/000.png", "=1+1.png")
    Path("one.csv").write_text("image\n=1+1.png\n")
    words = ("run", demo.injection.path, "--samples", "one.csv", "--set", "EmptyTrain=present")
    assert cli(*words, "-o", "out.csv").exit_code == cli(*words, "-o", "out.npz").exit_code == 0
    (row,) = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert (row["sample"], row["class"]) == ("'=1+1.png", "TypeA")
    with np.load("out.npz") as arrays:
        assert arrays["values"][0, 1] == pytest.approx(float(row["p(TypeA)"]))


def test_names_cannot_drive_the_terminal(cli):
    x, labels = two_bits_data()
    np.savez("samples.npz", x=x, **{"[bold]\x1b[2J": labels["A"]})
    result = cli("scan", "model.onnx", "--samples", "samples.npz", "--concept", "[bold]\x1b[2J")
    assert "[bold]\\x1b[2J" in result.stdout


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("model.onnx", "nowhere.onnx", "Cannot read the model nowhere.onnx: No such file"),
        ("model.onnx", "samples.npz", "is a zip archive"),
        ("model.onnx", "cut.onnx", "cut short or corrupt"),
        ("samples.npz", "nowhere.csv", "Cannot read nowhere.csv: No such file"),
        ("samples.npz", "cut.npz", "Cannot read cut.npz"),
        ("--concept A", "--concept Ignore", "Nearest: 'Ignored'"),
        ("--concept A", "--concept A --site hiden", "Nearest: 'hidden'"),
        ("--concept A", "--concept A --site first", "not a hidden tensor"),
        ("--concept A", "--concept A --site scores", "does not come before the scores"),
        ("samples.npz", "few.npz", "Too few samples for 'A'"),
        ("samples.npz", "both.npz", "sample 0 and sample 160 are the same sample, on both sides"),
        ("samples.npz", "shape.npz", "has the shape [160, 3]"),
        ("samples.npz", "nan.npz", "not finite for 1 sample(s), first for sample 5"),
        ("out.onnx", "model.onnx", "is one of the inputs"),
        ("out.onnx", "link.onnx", "is one of the inputs"),
        ("out.onnx", "nowhere/out.onnx", "there is no folder"),
        ("out.onnx", ".", "is a folder"),
    ],
)
def test_bad_input_gets_one_message_and_loses_nothing(cli, before, after, message):
    x, labels = two_bits_data()
    a = labels["A"]
    np.savez("few.npz", x=x[:12], A=a[:12])
    np.savez("both.npz", x=np.vstack([x, x[:1]]), A=np.append(a, ~a[0]))
    np.savez("shape.npz", x=x[:, :3], A=a)
    np.savez("nan.npz", x=np.where(np.arange(160)[:, None] == 5, np.nan, x), A=a)
    Path("cut.onnx").write_bytes(Path("model.onnx").read_bytes()[:99])
    Path("cut.npz").write_bytes(Path("samples.npz").read_bytes()[:99])
    Path("link.onnx").symlink_to("samples.npz")
    Path("out.onnx").write_bytes(b"earlier")
    files = {path: path.read_bytes() for path in Path().iterdir()}

    result = cli(*INJECT.replace(before, after).split())
    assert (result.exit_code, result.stdout, result.stderr.count("Error")) == (1, "", 1)
    assert message in result.stderr.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == files


def test_an_unreadable_image_is_named(cli, demo):
    Path("bad.png").write_bytes((demo.folder / "trains/000.png").read_bytes()[:200])
    Path("one.csv").write_text("image\nbad.png\n")
    result = cli("run", demo.injection.path, "--samples", "one.csv")
    assert result.exit_code == 1 and "Cannot read the image bad.png" in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        "inject model.onnx --concept A -o out.onnx",
        "inject model.onnx --present a --concept A -o out.onnx",
        "inject model.onnx --present a --absent b --concept A --concept B -o out.onnx",
        f"{INJECT} --memory lots",
        "run model.onnx --samples samples.npz --set A=maybe",
    ],
)
def test_wrong_usage_exits_with_2(cli, words):
    assert cli(*words.split()).exit_code == 2
