"""Time and memory on MobileNetV2, as multiples of running the model."""

import csv
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import command, data_folder, decoded, plain, report, seconds
from PIL import Image

import surgery

REPEATS = 3
CONCEPTS = ("Ridgeback", "Even", "Third", "Early")  # the made-up ones cost what real ones do


def write_table(source: Path, folder: Path, copies: int) -> Path:
    """List the source's images, and crops of them: `inject` counts exact copies once."""
    with source.open() as file:
        rows = list(csv.DictReader(file))
    table = folder / f"times{copies}.csv"
    with table.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", *CONCEPTS])
        for place, row in enumerate(rows):
            labels = [row["Ridgeback"], place % 2 == 0, place % 3 == 0, place < len(rows) / 2]
            original = (source.parent / row["image"]).absolute()
            writer.writerow([original, *labels])
            for margin in range(1, copies):
                with Image.open(original) as image:
                    image.crop((2 * margin, margin, *image.size)).save(
                        folder / f"{place}-{margin}.jpg"
                    )
                writer.writerow([f"{place}-{margin}.jpg", *labels])
    return table


def main() -> None:
    shared = data_folder()
    path, source = shared / "models/mobilenetv2.onnx", shared / "data/dogs/concept.csv"

    def read(table: Path, concepts: int = 1) -> tuple[surgery.Model, surgery.Samples]:
        model = surgery.load(path)
        return model, surgery.read_samples(model, table, CONCEPTS[:concepts], preprocess="imagenet")

    def run(name: str, table: Path, *more: object) -> tuple[float, float]:
        given = ("--samples", table, "--concept", CONCEPTS[0], "--preprocess", "imagenet")
        return command(name, path, *given, *more)

    def scan_seconds(table: Path, concepts: int = 1, repeats: int = REPEATS) -> float:
        """From the file names to the scores, decoding included."""
        times = [seconds(lambda: surgery.scan(*read(table, concepts))) for _ in range(repeats)]
        return float(np.median(times))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small, large, out = (
            write_table(source, folder, 1),
            write_table(source, folder, 10),
            folder / "o.onnx",
        )
        report(
            "Neurons, millions",
            sum(s.size for s in surgery.scan(*read(small)).sites.values()) / 1e6,
        )
        base = plain(path, decoded(read(source)[1]))
        report("Plain, seconds", base)

        first = scan_seconds(small)
        report("scan, library, x plain", first / base, most=4)
        further = (scan_seconds(small, len(CONCEPTS), 1) - first) / (len(CONCEPTS) - 1)
        report("Each further concept, x the first", further / first, most=0.5)
        injecting = seconds(lambda: surgery.inject(*read(source), out))
        report("inject, library, x plain", injecting / base, most=15)
        for job, timed in (
            ("scan", partial(run, "scan")),
            ("inject", lambda t: run("inject", t, "-o", out)),
        ):
            (elapsed, peak), (longer, larger) = timed(small), timed(large)
            report(f"{job}, command, x plain", elapsed / base, most=15 if job == "inject" else None)
            report(f"{job}, peak GB", peak, most=4)
            report(f"{job}, ten times the samples, x the time", longer / elapsed, most=15)
            report(f"{job}, ten times the samples, peak GB", larger, most=3)
        elapsed, peak = run("scan", small, "--memory", "1GB")
        report("scan --memory 1GB, command, x plain", elapsed / base)
        report("scan --memory 1GB, peak GB", peak, most=1)


if __name__ == "__main__":
    main()
