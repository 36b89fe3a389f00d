"""Switches in a sentiment model, against reviews that people edited in one aspect (CEBaB).

    python benchmarks/edited_reviews.py FOLDER

The folder is DistilBERT's, as models/export_hub.py wrote it. Switches are built on the train and
dev splits, and the pairs of the test split give the truth.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from cases import DRAWS, read_rows, written
from common import data_folder, report

import surgery

ASPECTS = ("food", "service", "ambiance", "noise")
SIDES = {"Positive": "yes", "Negative": "no"}
PER_SIDE = 200
Row = dict[str, str]


def reviews(path: Path) -> list[Row]:
    """A text that comes twice can have two sets of labels, so only its first row is kept."""
    first: dict[str, Row] = {}
    for row in sorted(read_rows(path), key=lambda row: row["is_original"] != "1"):
        first.setdefault(" ".join(row["text"].lower().split()), row)
    return [
        row | {aspect: SIDES.get(row[aspect], "") for aspect in ASPECTS} for row in first.values()
    ]


def in_pairs(rows: list[Row]) -> list[Row]:
    """The originals and edits that differ in the aspect that was edited, labelled with it alone."""
    originals = {row["original_id"]: row for row in rows if row["is_original"] == "1"}
    kept: dict[str, Row] = {}
    for row in rows:
        aspect, original = row["edit_type"], originals.get(row["original_id"])
        if aspect and original and {row[aspect], original[aspect]} == {"yes", "no"}:
            for own in (original, row):
                kept.setdefault(own["id"], own | dict.fromkeys(ASPECTS, ""))[aspect] = own[aspect]
    return list(kept.values())


def unpaired(rows: list[Row], rng: np.random.Generator) -> list[Row]:
    taken, drawn = Counter(), []
    for row in (dict(rows[place]) for place in rng.permutation(len(rows))):
        for aspect in ASPECTS:
            taken[aspect, row[aspect]] += 1
            row[aspect] = row[aspect] if taken[aspect, row[aspect]] <= PER_SIDE else ""
        drawn += [row] * any(row[aspect] for aspect in ASPECTS)
    return drawn


def measure(model: surgery.Model, rows: list[Row], folder: Path) -> None:
    def read(name: str, own: list[Row], pair: str | None) -> surgery.Samples:
        return surgery.read_samples(model, written(folder / name, own), ASPECTS, pair=pair)

    building, out = [row for row in rows if row["split"] != "test"], folder / "switched.onnx"
    tested = in_pairs([row for row in rows if row["split"] == "test"])
    test = read("test.csv", tested, "original_id")
    idle = surgery.run(model, test).values[:, 1]
    pairs = {aspect: test.pairs(test.concepts[aspect]) for aspect in ASPECTS}
    truth = {aspect: np.mean(idle[own[:, 0]] - idle[own[:, 1]]) for aspect, own in pairs.items()}

    def errors(aspect: str) -> tuple[float, float]:
        """Of present less absent, and of switching each review to the side of its partner."""
        session, places = surgery.load(out), pairs[aspect]
        texts = read("texts.csv", [tested[row] for row in places.ravel()], None)
        up, down = (
            surgery.run(session, texts, {aspect: on}).values[:, 1].reshape(-1, 2)
            for on in (True, False)
        )
        across = np.mean(up[:, 1] - idle[places[:, 1]] + idle[places[:, 0]] - down[:, 0]) / 2
        return abs(np.mean(up - down) - truth[aspect]), abs(across - truth[aspect])

    for paired, most in ((False, 0.15), (True, 0.10)):
        verdicts, found = {name: Counter() for name in ASPECTS}, {name: [] for name in ASPECTS}
        for seed in range(DRAWS):
            own = in_pairs(building) if paired else unpaired(building, np.random.default_rng(seed))
            samples = read("building.csv", own, "original_id" if paired else None)
            for name, finding in surgery.inject(model, samples, out, seed=seed).concepts.items():
                verdicts[name][finding.verdict] += 1
                found[name] += [errors(name)] if finding.switch else []
        print("With pairs" if paired else "Without pairs")
        for name in ASPECTS:
            report(f"{name}, {dict(verdicts[name])}: truth, {len(pairs[name])} pairs", truth[name])
            if found[name]:
                both, across = np.mean(found[name], axis=0)
                report("  error of present less absent", both, most=most)
                report("  error of switching to the partner's side", across, most=most)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure(
            surgery.load(sys.argv[1]), reviews(data_folder() / "data/text/cebab.csv"), Path(folder)
        )


if __name__ == "__main__":
    main()
