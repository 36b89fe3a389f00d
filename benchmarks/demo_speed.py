"""`surgery demo` from start to finish, beside running the model on its samples."""

import tempfile
from pathlib import Path

import numpy as np
from common import command, decoded, plain, report

import surgery
from surgery.demonstration import MODEL, TABLE


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command("demo", "-o", folder)  # compiles the kernel, unless it is cached
        elapsed = np.median([command("demo", "-o", folder)[0] for _ in range(3)])
        model = surgery.load(folder / MODEL)
        samples = surgery.read_samples(model, folder / TABLE, preprocess="unit")
        base = plain(model.path, decoded(samples))
    report("Plain, seconds", base)
    report("surgery demo, x plain", elapsed / base, most=20)
    report("surgery --help, seconds", command("--help")[0])


if __name__ == "__main__":
    main()
