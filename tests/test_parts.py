"""A table that is read a part at a time gives what the whole one does."""

import contextlib
import csv
import json
import tracemalloc
from pathlib import Path

import numpy as np
import polars
import pytest
from test_text import export
from toys import two_bits

import surgery
from surgery.data import spans
from surgery.data.table import read_table, write_table

FEATURES = ["a", "b", "c", "d"]


@pytest.fixture(autouse=True)
def small_spans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(spans, "_BYTES", 400)
    monkeypatch.setattr(spans, "_PARQUET_ROWS", 30)


@pytest.mark.parametrize("seed", range(12))
def test_spans_hold_every_row_once_with_its_line(seed):
    rng, path = np.random.default_rng(seed), Path("t.csv")
    cells = ["1", "two\nlines\r\n\nmore", 'a "quote"', "é;ü,…", "", "\x85", " x "]
    rows = [[str(n), *rng.choice(cells, 2)] if rng.random() < 0.9 else [] for n in range(300)]
    with path.open("w", encoding=("utf-8", "utf-8-sig")[seed % 2], newline="") as file:
        writer = csv.writer(
            file, delimiter=",;\t"[seed % 3], lineterminator="\r\n"[seed % 4 // 2 :]
        )
        writer.writerows(
            [["A title"]] * (seed > 5) + [["n\no", "p", "q"], *rows, *[[""] * 3] * 400]
        )
    whole, parts = read_table(path), [span.read() for span in spans.spans_of(path)]
    assert len(parts) > 10 and whole.columns[0] == [row[0] for row in rows if row]
    assert [name for part in parts for name in part.places] == list(whole.places)
    assert [[cell for part in parts for cell in part.columns[n]] for n in range(3)] == whole.columns


@pytest.mark.parametrize("kind", ["logits", "multi-label"])
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_run_writes_the_same_file_and_accuracy(cli, name, kind):
    model, x = two_bits(Path("m.onnx")), np.random.default_rng(0).normal(size=(200, 4)).round(3)
    frame = polars.DataFrame(x, FEATURES).with_columns(y=(x[:, 0] > 0) + 2 * (x[:, 1] > 0))
    (frame.write_csv if name == "t.csv" else frame.write_parquet)(name)
    assert not isinstance(surgery.read_parts(model, name, features=FEATURES), surgery.Samples)
    whole = surgery.read_samples(model, name, features=FEATURES)
    surgery.run(model, whole, path="whole.csv", scoring=surgery.Scoring(kind=kind))
    label = ["--label", "y"] * (kind == "logits")
    done = cli(
        "run",
        "m.onnx",
        "--samples",
        name,
        "--features",
        "a,b,c,d",
        "--scores",
        kind,
        *label,
        "-o",
        "parts.csv",
        "--json",
    )
    assert Path("parts.csv").read_bytes() == Path("whole.csv").read_bytes()
    found = json.loads(done.stdout)
    assert [own["sample"] for own in found["predictions"]] == list(whole.names)
    assert not label or found["accuracy"]["right"] == 200


def test_a_later_part_is_read_as_the_first_rows_are(tmp_path):
    text, bits = export(tmp_path / "m"), two_bits(Path("m.onnx"))
    write_table(
        Path("w.csv"), ["review", "reply"], [["good a b", ""]] * 200 + [["good", "bad c d"]] * 200
    )
    assert surgery.run(text, surgery.read_parts(text, "w.csv")).counts() == {"1": 400}
    for last, fine in (("1,125", True), ("1.5", False)):
        Path("n.csv").write_text(
            "a;b;c;d\n" + "1,5;1;1;1\n" * 40 + "1;1;1;1\n" * 99 + f"{last};1;1;1\n" * 99
        )
        with (
            contextlib.nullcontext()
            if fine
            else pytest.raises(surgery.SurgeryError, match="decimal")
        ):
            assert (
                len(surgery.run(bits, surgery.read_parts(bits, "n.csv", features=FEATURES))) == 238
            )


def test_a_bad_cell_far_down_is_named_and_nothing_is_written(cli):
    two_bits(Path("m.onnx"))
    write_table(Path("t.csv"), FEATURES, [[1, 2, 3, "x" if n == 250 else 4] for n in range(300)])
    done = cli("run", "m.onnx", "--samples", "t.csv", "--features", "a,b,c,d", "-o", "out.csv")
    assert (
        done.exit_code == 1 and "line 252 of t.csv" in done.stderr and not Path("out.csv").exists()
    )


def test_memory_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr(spans, "_BYTES", 50_000)
    monkeypatch.setattr("surgery.jobs.predictions._IN_MEMORY", 1)
    model = two_bits(Path("m.onnx"))

    def peak(count):
        write_table(
            Path("t.csv"), FEATURES, np.random.default_rng(0).random((count, 4)).round(6).tolist()
        )
        tracemalloc.start()
        surgery.run(model, surgery.read_parts(model, "t.csv", features=FEATURES), path="out.csv")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(4000) * 1.3 > peak(24_000)
