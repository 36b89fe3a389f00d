"""What takes the place of a hidden patch, element or column."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from surgery.attribution.baselines import check_alike, is_paired, own_rows
from surgery.attribution.settings import Settings
from surgery.data.features import FeatureInputs
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.perturbation.patches import Patches

Arrays = Mapping[str, np.ndarray]

ROW_DRAWS, OTHER_DRAWS = 100, 8  # by default: for a table, and for pictures and words
_AT_A_TIME = 2**22  # elements that are averaged


@dataclass(frozen=True, eq=False)
class Fill:
    text: str
    # From some rows and their arrays, to arrays that broadcast to (rows, draws, ...).
    stand_ins: Callable[[np.ndarray, Arrays], Arrays]
    undrawn: float = 0


def choose_fill(samples: Samples, layouts: Mapping[str, Patches], asked: Settings) -> Fill:
    one, baseline = samples.take(np.arange(1)), asked.baseline
    table = isinstance(samples.inputs, FeatureInputs) or any(
        one[n].dtype == object for n in layouts
    )
    pictures = all(len(own.grid) > 1 for own in layouts.values())
    by_default = table and not isinstance(baseline, int | float)
    fill = asked.fill or ("draws" if by_default or asked.draws else "reference")
    if isinstance(baseline, Samples):
        check_alike(baseline, samples)
    if fill == "average" or (fill == "draws" and pictures and baseline is None):
        if table or min(own.count for own in layouts.values()) < 2:
            raise SurgeryError("These features have no neighbours to average. Try --fill draws.")
        if baseline is not None or asked.draws:
            raise SurgeryError("The neighbours fill in, so leave out --baseline and --draws.")
        return _average(layouts) if fill == "average" else _neighbours(layouts)
    if baseline is None and (table or fill == "draws"):
        baseline = own_rows(samples)

    if not isinstance(baseline, Samples):
        if fill == "draws":
            raise SurgeryError("Nothing can be drawn from a number. Give --baseline a file.")
        return _number(baseline or 0, {name: one[name] for name in layouts})
    if fill == "draws":
        count = min(asked.draws or (OTHER_DRAWS if pictures else ROW_DRAWS), len(baseline))
        rows = np.sort(np.random.default_rng(asked.seed).choice(len(baseline), count, False))
        drawn = {name: array[np.newaxis] for name, array in baseline.take(rows).items()}
        text = f"draws from {count} of {len(baseline):,} sample(s)"
        return Fill(text, lambda *_: drawn, 1 - count / len(baseline))
    if is_paired(baseline, samples):
        other = baseline
        return Fill("each sample's own", lambda rows, _: _once(other.take(rows)))
    typical = _typical(baseline, layouts)
    return Fill(f"the mean of {len(baseline):,} sample(s)", lambda *_: typical)


def _once(arrays: Arrays) -> Arrays:
    return {name: array[:, np.newaxis] for name, array in arrays.items()}


def _number(number: float, like: Arrays) -> Fill:
    for name, array in like.items():
        with np.errstate(all="ignore"):
            held = np.array(number).astype(array.dtype)
        exact = array.dtype.kind == "f" or held == number
        if array.dtype == object or not (exact and np.isfinite(held)):
            raise SurgeryError(f"The input {name!r} cannot take {number:g} as its baseline.")
    filled = _once({name: np.full_like(array, number) for name, array in like.items()})
    return Fill(f"{number:g}", lambda *_: filled)


def _average(layouts: Mapping[str, Patches]) -> Fill:
    def stand_ins(_: np.ndarray, x: Arrays) -> Arrays:
        return _once({n: _as(own.around(x[n]), x[n].dtype) for n, own in layouts.items()})

    return Fill("the average around each feature", stand_ins)


def _neighbours(layouts: Mapping[str, Patches]) -> Fill:
    """After Zintgraf, Cohen, Adel and Welling (2017), arXiv:1702.04595."""

    def stand_ins(_: np.ndarray, x: Arrays) -> Arrays:
        each = {name: list(own.neighbours(x[name])) for name, own in layouts.items()}
        count = max(map(len, each.values()))
        return {name: np.stack((own * count)[:count], axis=1) for name, own in each.items()}

    return Fill("each neighbouring patch in turn", stand_ins)


def _typical(samples: Samples, layouts: Mapping[str, Patches]) -> Arrays:
    """Of numbers the mean, without missing ones. Of words the commonest."""
    one = samples.take(np.arange(1))
    sums = {name: np.zeros((2, one[name].size)) for name in layouts if one[name].dtype != object}
    words = {n: [Counter[str]() for _ in one[n].flat] for n in layouts if n not in sums}
    step = max(1, _AT_A_TIME // sum(own.size for own in one.values()))
    for start in range(0, len(samples), step):
        for name, array in samples.take(np.arange(start, min(start + step, len(samples)))).items():
            flat = array.reshape(len(array), -1)
            if name in sums:
                sums[name] += np.nansum(flat, 0, np.float64), (flat == flat).sum(axis=0)
            for place, counter in enumerate(words.get(name, ())):
                counter.update(flat[:, place])
    found = {
        n: _as(total / np.maximum(count, 1), one[n].dtype) for n, (total, count) in sums.items()
    }
    found |= {
        n: np.array([c.most_common(1)[0][0] for c in own], object) for n, own in words.items()
    }
    return _once({name: own.reshape(one[name].shape) for name, own in found.items()})


def _as(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values if dtype.kind == "f" else np.rint(values)).astype(dtype)
