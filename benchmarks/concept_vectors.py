"""Does TCAV find stripes in zebras, and does `discover` find the trains' concepts?

    python benchmarks/concept_vectors.py MODEL...

The models are ImageNet classifiers. A file takes ImageNet's preprocessing, and a folder its own.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from cases import DRAWS, written
from common import data_folder, report
from PIL import Image
from sklearn.metrics import roc_auc_score

import surgery
from surgery import trains

TEXTURES, ZEBRA, RANDOM_SETS = ("striped", "dotted", "zigzagged"), 340, 20


def zebras(path: Path) -> None:
    model, folder = surgery.load(path), data_folder() / "data/tcav"
    preset, scoring = None if path.is_dir() else "imagenet", surgery.Scoring(target=ZEBRA)
    present = [folder / name for name in TEXTURES]
    samples = surgery.read_folders(model, present, folder / "random", TEXTURES, preprocess=preset)
    pool, rng = np.flatnonzero(samples.concepts["striped"] < 0), np.random.default_rng(0)
    concepts = dict(samples.concepts)
    for number in range(RANDOM_SETS):
        concepts[f"set {number}"] = labels = np.minimum(concepts["striped"], 0)
        labels[rng.choice(pool, 70, replace=False)] = 1
    test = surgery.read_samples(model, folder / "zebra", preprocess=preset)
    found = surgery.tcav(model, replace(samples, concepts=concepts), test=test, scoring=scoring)
    print(f"{path.name}, by rank. Three concepts are significant at p = {0.05 / 3:.3f}.")
    for own in (own for own in found.influences if own.concept in TEXTURES):
        report(
            f"  {own.concept}: score {own.score:.2f}, alignment {own.alignment:+.3f}, p",
            own.p_value,
        )
    lucky = sum(own.p_value <= 0.05 / 3 for own in found.influences if own.concept not in TEXTURES)
    report(f"  of {RANDOM_SETS} random sets, those that reach that", lucky)


def discovered(folder: Path) -> None:
    model, areas, recovered, used = surgery.trains_model(), [], [], []
    for draw in range(DRAWS):
        drawn = trains.generate(600, 870 + draw)
        for number, picture in enumerate(drawn.pictures):
            Image.fromarray(picture).save(folder / f"{number}.bmp")
        table = written(
            folder / "t.csv", ({"image": f"{n}.bmp"} for n in range(len(drawn.pictures)))
        )
        result = surgery.discover(model, surgery.read_samples(model, table, preprocess="unit"))
        each = np.array(
            [
                [
                    roc_auc_score(drawn.labels[name], own.strengths)
                    for own in result.concepts.values()
                ]
                for name in trains.RELEVANT
            ]
        )
        best = sorted({list(result.concepts)[place] for place in each.argmax(axis=1)})
        labelled = surgery.read_samples(
            model, result.save(folder / "found.csv"), best, preprocess="unit"
        )
        findings = surgery.inject(model, labelled, folder / "out.onnx").concepts.values()
        used += [own.verdict == "used" for own in findings]
        areas.append(each.max(axis=1))
        recovered.append(result.completeness)
    for name, own in zip(trains.RELEVANT, np.transpose(areas), strict=True):
        report(f"{name}: AUC of its best proposal", own.mean())
    report("Found at 0.9, in the worst draw", (np.array(areas) >= 0.9).sum(axis=1).min(), least=3)
    report("Completeness", np.mean(recovered))
    report(f"Of {len(used)} such proposals, `used` by inject", sum(used))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        discovered(Path(folder))
    for path in sys.argv[1:]:
        zebras(Path(path))


if __name__ == "__main__":
    main()
