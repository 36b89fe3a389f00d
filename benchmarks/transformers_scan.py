"""`surgery scan` on DistilBERT and ViT, as a multiple of running the model.

    python benchmarks/transformers_scan.py FOLDER...

Each folder is one that models/export_hub.py wrote.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import BATCH_SIZES, bare, command, data_folder, decoded, plain, report, seconds

import surgery


def plain_text(model: surgery.Model, samples: surgery.Samples) -> float:
    """Sorted by length and padded to each batch's longest, which is onnxruntime at its best."""
    session, order = bare(model.path), np.argsort(samples.lengths)

    def timed(size: int) -> float:
        batches = [samples.take(order[at : at + size]) for at in range(0, len(order), size)]
        return seconds(lambda: [session.run(None, feeds) for feeds in batches])

    return min(map(timed, BATCH_SIZES[2:6]))


def main() -> None:
    data = data_folder() / "data"
    with tempfile.TemporaryDirectory() as scratch:
        sentences = Path(scratch, "sentences.csv")
        lines = (data / "text/sst2_dev.csv").read_text().splitlines(keepends=True)
        sentences.write_text("".join(lines[:401]))
        for folder in sys.argv[1:]:
            model = surgery.load(folder)
            if model.beside("tokenizer.json"):
                table, concept = sentences, "label"
                base = plain_text(model, surgery.read_samples(model, table))
            else:
                table, concept = data / "dogs/concept.csv", "Ridgeback"
                base = plain(model.path, decoded(surgery.read_samples(model, table)), 1, tried_on=8)
            elapsed, peak = command("scan", folder, "--samples", table, "--concept", concept)
            name = Path(folder).name
            report(f"{name}: plain, seconds", base)
            report(f"{name}: scan, command, x plain", elapsed / base, most=3)
            report(f"{name}: peak GB", peak, most=4)


if __name__ == "__main__":
    main()
