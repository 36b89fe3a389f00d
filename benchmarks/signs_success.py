"""Switches from the command on photographs of traffic signs, measured in bare onnxruntime."""

import csv
import tempfile
from pathlib import Path

import numpy as np
from common import bare, command, data_folder, report, success
from PIL import Image

BITS = {"BlackSymbol": 1, "BlackBand": 2}  # a class's number is the sum of its concepts' bits


def main() -> None:
    shared = data_folder()
    signs = shared / "data/signs"
    with (signs / "test.csv").open() as file:
        rows = list(csv.DictReader(file))
    pixels = np.stack([Image.open(signs / row["image"]).convert("RGB") for row in rows])
    feeds = {"image": pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255}
    classes = np.array([sum(bit * int(row[name]) for name, bit in BITS.items()) for row in rows])

    for name, target in (("signs", 98), ("signs_narrow", None)):
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "signs.switched.onnx")
            command(
                *("inject", shared / f"models/{name}.onnx", "--samples", signs / "train.csv"),
                *("--preprocess", "unit", *(f"--concept={concept}" for concept in BITS), "-o", out),
            )
            session = bare(out)
        shares = []
        for concept, bit in BITS.items():
            expected = (classes | bit, classes & ~bit)
            shares.append(100 * success(session, feeds, concept, classes, expected))
            report(f"  {concept}", shares[-1])
        report(f"Success on {name}.onnx, %", np.mean(shares), least=target)


if __name__ == "__main__":
    main()
