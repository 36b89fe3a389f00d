"""What do the other metrics, and a whole audit, cost beside a plain scan and one `inject`?"""

import tempfile
from pathlib import Path

import numpy as np
from cases import OTHERS
from common import command, data_folder, report, seconds

import surgery
from surgery import trains

REPEATS = 3
DEFINED = (
    "Older=age>=45",
    "Long=hours_per_week>=45",
    "Private=workclass==Private",
    "Sales=occupation==Sales",
)


def compare(name: str, path: Path, table: Path, concepts: list[str], out: Path, **how: str) -> None:
    """The audit is set against the mean `inject` of those of its concepts that get a switch."""
    model, options = surgery.load(path), [f"--{key}={value}" for key, value in how.items()]

    def read(names: list[str]) -> surgery.Samples:
        return surgery.read_samples(model, table, names, **how)

    findings = zip(concepts, surgery.audit(model, read(concepts)).concepts.values(), strict=True)
    written = [concept for concept, finding in findings if finding.switch]
    one = np.mean([seconds(lambda n=n: surgery.inject(model, read([n]), out)) for n in written])
    audits = [seconds(lambda: surgery.audit(model, read(concepts))) for _ in range(REPEATS)]
    report(f"{name}: inject, library, seconds", one)
    report(f"  audit of {len(concepts)}, x that", np.median(audits) / one, most=4)
    words = (path, "--samples", table, *options)
    one = np.mean([command("inject", *words, "--concept", n, "-o", out)[0] for n in written])
    audits = [
        command("audit", *words, *(f"--concept={n}" for n in concepts))[0] for _ in range(REPEATS)
    ]
    report(f"{name}: inject, command, seconds", one)
    report(f"  audit of {len(concepts)}, x that", np.median(audits) / one, most=4)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = surgery.demo(scratch).folder, Path(scratch, "out.onnx")
        files = folder / "trains.onnx", folder / "trains.csv"
        compare("Trains", *files, [*trains.RELEVANT, *OTHERS], out, preprocess="unit")
        shared = data_folder()
        files = shared / "models/adult.onnx", shared / "data/adult/concepts.csv"
        compare("Income", *files, ["Female", "Married", "Degree", "Black", *DEFINED], out)

    words = (shared / "models/mobilenetv2.onnx", "--samples", shared / "data/dogs/concept.csv")
    words += ("--concept", "Ridgeback", "--preprocess", "imagenet")
    command(  # compiles the kernel
        "scan",
        *words,
        "--metric",
        "spearman",
        "--site",
        list(surgery.inspect(surgery.load(words[0])).sites)[-1],
    )
    base, _ = command("scan", *words)
    report("MobileNetV2: scan by overlap, command, seconds", base)
    for metric in ("spearman", "accuracy"):
        report(
            f"  by {metric}, x that", command("scan", *words, "--metric", metric)[0] / base, most=4
        )


if __name__ == "__main__":
    main()
