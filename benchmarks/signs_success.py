"""Switches from the command on photographs of traffic signs, measured in bare onnxruntime."""

import tempfile
from pathlib import Path

import numpy as np
from cases import DRAWS, read_rows
from common import bare, command, data_folder, report, success
from PIL import Image

import surgery

BITS = {"BlackSymbol": 1, "BlackBand": 2}  # a class's number is the sum of its concepts' bits


def main() -> None:
    shared = data_folder()
    signs = shared / "data/signs"
    rows = read_rows(signs / "test.csv")
    pixels = np.stack([Image.open(signs / row["image"]).convert("RGB") for row in rows])
    feeds = {"image": pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255}
    classes = np.array([sum(bit * int(row[name]) for name, bit in BITS.items()) for row in rows])

    for name, target in (("signs", 98), ("signs_narrow", 95)):
        shares, used = {concept: [] for concept in BITS}, 0
        for seed in range(DRAWS):
            with tempfile.TemporaryDirectory() as folder:
                out = Path(folder, "signs.switched.onnx")
                command(
                    *("inject", shared / f"models/{name}.onnx", "--samples", signs / "train.csv"),
                    *("--preprocess", "unit", "--seed", seed, "-o", out),
                    *(f"--concept={concept}" for concept in BITS),
                )
                session, switches = bare(out), surgery.inspect(surgery.load(out)).switches
            used += sum(switch.verdict == "used" for switch in switches)
            for concept, bit in BITS.items():
                expected = (classes | bit, classes & ~bit)
                shares[concept].append(100 * success(session, feeds, concept, classes, expected))
        for concept, own in shares.items():
            report(f"  {concept}", np.mean(own))
        report("  verdicts of `used`", used, least=DRAWS * len(BITS))
        report(f"Success on {name}.onnx, %", np.mean(list(shares.values())), least=target)


if __name__ == "__main__":
    main()
