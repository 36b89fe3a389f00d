"""Average single samples' values by word, column or concept."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from surgery.concepts.evidence import Mean
from surgery.data.looks import as_text

_FEW, _QUARTILES = 5, (0.25, 0.5, 0.75)  # a number with more values than the first is put in ranges
_CODES = np.arange(-1, 21)  # but not one with just these, which may stand for categories
_MAX_LEVELS = 50


@dataclass(frozen=True, eq=False)
class Average:
    name: str
    mean: Mean  # of its value, over the samples that have it
    size: float  # the same, whatever the sign
    expected: float | None  # the mean prediction where it is present; a column's levels have that
    levels: Sequence["Average"] = ()  # a column's categories or ranges

    @classmethod
    def of(cls, name: str, values: np.ndarray, predictions: np.ndarray | None = None) -> "Average":
        expected = None if predictions is None else float(predictions.mean(dtype=np.float64))
        return cls(name, Mean.of(values), float(np.abs(values).mean(dtype=np.float64)), expected)


def by_word(texts: Iterable[Iterable[tuple[str, float]]], predictions: np.ndarray) -> list[Average]:
    """A word that a text repeats counts once, with its sum.

    They are ranked by mean x root of count: a mean favours words seen once, and a sum "the".
    """
    words = defaultdict[str, dict[int, float]](dict)
    for row, features in enumerate(texts):
        for word, value in features:
            own = words[word.lower()]
            own[row] = own.get(row, 0) + value
    found = (Average.of(w, np.array([*v.values()]), predictions[[*v]]) for w, v in words.items())
    return sorted(found, key=lambda own: -abs(own.mean.value) * math.sqrt(own.mean.count))


def by_column(name: str, cells: np.ndarray, values: np.ndarray, predictions: np.ndarray) -> Average:
    names, levels = _categories(cells) if cells.dtype == object else _ranges(cells)
    found = [
        Average.of(own, values[inside], predictions[inside])
        for number, own in enumerate(names)
        if (inside := levels == number).any()
    ]
    return replace(Average.of(name, values), levels=found)


def _categories(cells: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The commonest first."""
    names, levels, counts = np.unique(cells.astype(str), return_inverse=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return [*names[order[:_MAX_LEVELS]].tolist(), "(others)"], np.minimum(
        order.argsort(), _MAX_LEVELS
    )[levels]


def _ranges(cells: np.ndarray) -> tuple[list[str], np.ndarray]:
    known = cells[cells == cells]
    if len(tops := np.unique(known)) > _FEW and not np.isin(tops, _CODES).all():
        tops = np.unique([*np.quantile(known, _QUARTILES, method="lower"), tops[-1]])
    levels, names = np.searchsorted(tops, cells), []  # NaN comes last
    for number in range(len(tops)):
        own = cells[levels == number]
        names.append(
            " to ".join(as_text(end) for end, _ in itertools.groupby((own.min(), own.max())))
        )
    return [*names, "(missing)"], levels
