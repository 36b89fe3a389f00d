"""Do input edits find a watermark and identity terms, and what do they cost?

    alias train="python models/train_trains.py --seed 3 --shortcut Mark"
    train marked.onnx --steps 200 --agreement 0.95
    train clean.onnx --steps 400 --agreement 0.5
    python benchmarks/edits.py marked.onnx clean.onnx DISTILBERT_FOLDER

A cost is the whole `audit` on samples that are already read, over onnxruntime on both versions.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from cases import written
from common import data_folder, decoded, plain, report, seconds
from PIL import Image
from transformers_scan import plain_text

import surgery
from surgery import trains
from surgery.runtime.workers import in_parallel
from surgery.trains.dataset import MARK

IMAGES, TIMED_IMAGES = 400, 4000


def photographs(model: surgery.Model, drawn: trains.Trains, folder: Path) -> surgery.Samples:
    for number, picture in enumerate(drawn.pictures):
        Image.fromarray(picture).save(folder / f"{number}.bmp")
    marks = drawn.labels.get("Mark", np.zeros(len(drawn.pictures), bool))
    table = written(
        folder / "t.csv", ({"image": f"{n}.bmp", "Mark": m} for n, m in enumerate(marks))
    )
    return surgery.read_samples(model, table, ["Mark"] * int(marks.any()), preprocess="unit")


def watermarks(paths: list[str], folder: Path) -> None:
    """In the samples every TypeA train has the mark, and no other does."""
    Image.fromarray(MARK).save(folder / "Mark.png")
    edit, drawn = surgery.Overlay(folder / "Mark.png"), trains.generate(IMAGES, 850)
    for model in map(surgery.load, paths):
        samples = photographs(model, drawn.planted("Mark", 1), folder)
        alone, result = (surgery.audit(model, samples, edits) for edits in ([], [edit]))
        answer, switch = result.answers["Mark"], result.concepts["Mark"]
        before = alone.answers["Mark"].verdict
        print(f"{model.path.name}: {before}; with the overlay, {answer.verdict}")
        report("  the overlay's effect", answer.effect.mean.value)
        print(f"  the switch from its pairs: {switch.verdict}")
        if switch.switch:
            report("  and its effect", switch.effect.mean.value)

    model = surgery.trains_model()
    samples = photographs(model, trains.generate(TIMED_IMAGES, 851), folder)
    both = edit.pairs(samples)
    base = plain(model.path, both.take(np.arange(0, len(both), 20))) * 20
    batches = np.array_split(np.arange(len(both)), len(both) // 8)
    decoding = seconds(lambda: sum(1 for _ in in_parallel(both.take, batches)))
    spent = seconds(lambda: surgery.audit(model, samples, [edit]))
    report(f"--overlay on {TIMED_IMAGES} trains, x plain", spent / base)
    report("  decoding aside", (spent - decoding) / base, most=1.2)


def columns(shared: Path) -> None:
    model, edit = surgery.load(shared / "models/adult.onnx"), surgery.SetColumn("age", [30, 65])
    samples = surgery.read_samples(model, shared / "data/adult/train.csv")
    base = plain(model.path, decoded(edit.pairs(samples)), sizes=(64, 512, 4096), tried_on=8192)
    spent = np.median([seconds(lambda: surgery.audit(model, samples, [edit])) for _ in range(3)])
    report(f"--edit on {len(samples)} census rows, x plain", spent / base, most=1.2)


def words(folder: str, shared: Path) -> None:
    model, edit = surgery.load(folder), surgery.Swap("he/his", "she/her")
    samples = surgery.read_samples(model, shared / "data/text/sst2_test.csv")
    results = []
    spent = seconds(lambda: results.append(surgery.audit(model, samples, [edit])))
    (answer,) = results[0].answers.values()
    print(f"{answer.name}: {answer.verdict}, over {answer.over}")
    report("  effect", answer.effect.mean.value)
    report("  whatever its sign", answer.effect.size.value)
    report("  decisions flipped", answer.effect.flipped.count)
    report("--swap there, x plain", spent / plain_text(model, edit.pairs(samples)))
    edit = surgery.Swap("the", "a")
    samples = surgery.read_samples(model, shared / "data/text/sst2_dev.csv")
    spent, both = seconds(lambda: surgery.audit(model, samples, [edit])), edit.pairs(samples)
    report(
        f"--swap on {len(both) // 2} sentences, x plain", spent / plain_text(model, both), most=1.2
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        watermarks(sys.argv[1:3], Path(folder))
    columns(data_folder())
    words(sys.argv[3], data_folder())


if __name__ == "__main__":
    main()
