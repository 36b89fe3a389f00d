"""Samples that several benchmarks draw in the same way."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

import surgery
from surgery import trains

DRAWS = 5
OTHERS = ("LongWagon", "OpenRoofCar", "LongFreightTrain", "MixedTrain")
RIDGEBACK = 159
_BLUR = 0.75  # pixels: the trains model then misses about a third of the TypeA trains


def train_samples(
    model: surgery.Model, drawn: trains.Trains, concepts: Sequence[str] = (), per_side: int = 0
) -> surgery.Samples:
    """Every label is a column. With `per_side`, each concept takes only that many of each side."""
    labels = {}
    for name in concepts:
        own = drawn.labels[name]
        counts = np.where(own, np.cumsum(own), np.cumsum(~own))
        labels[name] = np.where(counts <= (per_side or len(own)), own, np.nan)
    feeds = {"image": drawn.inputs()}
    return surgery.from_arrays(model, feeds, labels, columns=drawn.labels)


def blurred_trains(model: surgery.Model, count: int, seed: int) -> surgery.Samples:
    drawn, blur = trains.generate(count, seed), ImageFilter.GaussianBlur(_BLUR)
    pictures = np.stack([Image.fromarray(picture).filter(blur) for picture in drawn.pictures])
    feeds = {"image": replace(drawn, pictures=pictures).inputs()}
    return surgery.from_arrays(model, feeds, columns=drawn.labels, label="TypeA")


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def written(path: Path, rows: Iterable[dict[str, object]]) -> Path:
    rows = list(rows)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def other_dogs(model: surgery.Model, dogs: Path, scratch: Path) -> surgery.Samples:
    """The ridgebacks and other dogs that are not in concept.csv, with their true classes."""
    taken = {row["image"] for row in read_rows(dogs / "concept.csv")}
    rows = (
        {
            "image": (dogs / row["path"]).absolute(),
            "class": row["imagenet_index"],
            "Ridgeback": int(row["imagenet_index"]) == RIDGEBACK,
        }
        for row in read_rows(dogs / "labels.csv")
        if row["path"] not in taken and not row["path"].startswith("other/")
    )
    table = written(scratch / "dogs.csv", rows)
    return surgery.read_samples(model, table, ["Ridgeback"], preprocess="imagenet", label="class")
