"""Say which words, columns or concepts matter over a whole set of samples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from surgery.attribution.averages import Average, by_column, by_word
from surgery.attribution.parts import PREDICTED
from surgery.concepts.kinds import Explainer
from surgery.concepts.meter import Meter
from surgery.concepts.scoring import Scoring
from surgery.data.samples import Samples
from surgery.data.table import write_table
from surgery.data.text import TextInputs
from surgery.errors import SurgeryError
from surgery.files import PathLike, check_output, staged
from surgery.graph.model import Model
from surgery.jobs.by_perturbation import start_scoring
from surgery.jobs.common import explained_class
from surgery.jobs.explain import Attribution, explain
from surgery.results import Result
from surgery.runtime.device import fitting_device
from surgery.runtime.workers import Progress, silent

COLUMNS = ("feature", "level", "samples", "mean", "error", "size", "expected")
_KEPT = 25e6  # scores


@dataclass(frozen=True, eq=False)
class Overview(Result):
    attribution: Attribution  # of each sample, all for one class
    target: str  # that class
    expected: float  # the mean prediction for it: a probability, or a regression's value
    features: list[Average]  # the most important first

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """As a table with the `COLUMNS`. Each column is followed by its levels."""
        for feature in self.features:
            for own in (feature, *feature.levels):
                level, mean = "" if own is feature else own.name, own.mean
                error = mean.error if mean.count > 1 else None
                yield feature.name, level, mean.count, mean.value, error, own.size, own.expected

    def save(self, path: PathLike) -> Path:
        """That table as a .csv file, or each sample's values as an .npz."""
        if (path := Path(path)).suffix.lower() == ".npz":
            return self.attribution.save(path)
        check_output(path, self.files)
        with staged(path) as draft:
            write_table(draft, COLUMNS, self.rows())
        return path


@fitting_device
def explain_global(
    model: Model,
    samples: Samples,
    method: Explainer | None = None,
    *,
    by_concept: bool = False,
    scoring: Scoring | None = None,
    memory: str | int | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Overview:
    """Average `explain` over the samples, with its `options`.

    They all explain one class: `scoring.target`, the second of two, or the commonest prediction.
    """
    one, text = samples.take(np.arange(1)), isinstance(samples.inputs, TextInputs)
    named = (
        by_concept
        or text
        or samples.inputs.features(0, {n: np.zeros(x.shape[1:]) for n, x in one.items()})
    )
    if options.get("site") or not named:
        raise SurgeryError(
            "--global averages by word, column or concept, and pixels and neurons have no such "
            "names. Add switches with `surgery inject`, and give --by-concept."
        )
    runner, readout, switches = start_scoring(model, samples, by_concept, scoring, memory, progress)
    meter, target = Meter(runner, readout, 0), explained_class(readout, scoring)

    def plainly(rows: np.ndarray) -> np.ndarray:
        return meter.scores(samples, rows)[np.newaxis]

    free = np.array([not switch.baked for switch in switches], bool)
    settings = np.vstack([0 * free, np.eye(len(free))[free]]) + [own.baked for own in switches]
    edits = [own.edits for own in switches]
    scores = meter.what_if(edits, settings, samples) if edits else plainly

    def predictions() -> Iterator[np.ndarray]:
        """(settings, rows, classes): as they are, and then with each concept switched on."""
        for rows in meter.parts(len(samples), "Running the model"):
            yield np.stack([readout.values(own) for own in scores(rows)])

    # The commonest class takes a pass of its own, unless every class's scores can be kept.
    kept = (
        list(predictions()) if len(samples) * len(settings) * len(readout.columns) < _KEPT else []
    )
    if target == PREDICTED and (target := len(readout.columns) - 1) > 1:
        tops = np.hstack([own[0].argmax(axis=1) for own in kept or predictions()])
        target = int(np.bincount(tops).argmax())
    expected = np.hstack([own[..., target].copy() for own in kept or predictions()])
    aimed = replace(scoring or Scoring(), target=target)
    found = explain(
        model,
        samples,
        method,
        by_concept=by_concept,
        scoring=aimed,
        memory=memory,
        progress=progress,
        **options,
    )
    if text and not by_concept:
        features = by_word(map(found.features, range(len(samples))), expected[0])
    else:
        averages = _concepts(found, expected[1:]) if by_concept else _columns(found, expected[0])
        features = sorted(averages, key=lambda own: -own.size)
    if not features:
        raise SurgeryError("The tokenizer finds no word in any of these texts.")
    mean = float(expected[0].mean(dtype=np.float64))
    return Overview(found, readout.columns[target], mean, features, files=found.files)


def _concepts(found: Attribution, expected: np.ndarray) -> Iterator[Average]:
    each = zip(found.features(0), found.values.values(), expected, strict=True)
    return (Average.of(name, values, own) for (name, _), values, own in each)


def _columns(found: Attribution, expected: np.ndarray) -> Iterator[Average]:
    count = len(found.samples)
    arrays = found.samples.take(np.arange(count))
    for port, values in found.values.items():
        places = np.arange(values[0].size).reshape(values.shape[1:])
        cells, flat = arrays[port].reshape(count, -1), values.reshape(count, -1)
        for name, place in found.features(0, {port: places[np.newaxis]}):
            yield by_column(name, cells[:, int(place)], flat[:, int(place)], expected)
