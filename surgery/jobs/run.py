"""Run a model on samples, with or without switches."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surgery.concepts.readout import Readout
from surgery.concepts.scoring import Scoring
from surgery.data.samples import Samples
from surgery.data.table import write_table
from surgery.errors import SurgeryError
from surgery.files import PathLike, check_output, staged
from surgery.graph.functions import opened
from surgery.graph.model import Model
from surgery.graph.record import probe_output, read_record, with_defaults
from surgery.jobs.common import check_finite, files_read, positions, start_answering
from surgery.results import Result
from surgery.runtime.workers import Progress, silent


@dataclass(frozen=True, eq=False)
class Predictions(Result):
    samples: list[str]
    readout: Readout
    switches: dict[str, bool]
    values: np.ndarray  # (samples, readout.columns): probabilities, or else the plain numbers
    predicted: np.ndarray  # (samples,) indexes into readout.classes
    sees: dict[str, np.ndarray]  # for each probe, the probability that its concept is perceived

    @property
    def headline(self) -> np.ndarray:
        """One number for each sample: the target's value, or else the largest."""
        target = self.readout.target
        return np.asarray(self.values.max(axis=1) if target is None else self.values[:, target])


def run(
    model: Model,
    samples: Samples,
    switches: Mapping[str, bool] | None = None,
    *,
    path: PathLike | None = None,
    scoring: Scoring | None = None,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Predictions:
    """`switches` sets concepts to present (True) or absent (False). The others are left alone.

    `path` is a .csv or .npz file to write the result to.
    """
    if path is not None:
        path = Path(path)
        if path.suffix.lower() not in (".csv", ".npz"):
            raise SurgeryError(
                f"Cannot tell a format from the name {path}. End it in .csv or .npz."
            )
        check_output(path, files_read(model, samples))
    record, switches = read_record(model), dict(switches or {})
    feeds = {switch.input: np.array([side]) for switch, side in positions(model, switches).items()}

    model, scoring = opened(with_defaults(model)), (scoring or Scoring()).over(record.scoring)
    probes = {name: probe_output(name) for name in record.probes}
    runner, readout = start_answering(model, samples, scoring, [*probes.values()], memory, progress)
    tensors = [readout.tensor, *probes.values()]
    values = runner.collect_each(tensors, np.arange(len(samples)), "Running the model", feeds)
    scores, sees = values[readout.tensor], {name: values[own][:, 0] for name, own in probes.items()}
    check_finite(scores, samples)
    readout = readout.fitted(scores, switching=False)
    result = Predictions(
        list(samples.names), readout, switches, readout.values(scores), readout.decide(scores), sees
    )
    if path is not None:
        with staged(path) as draft:
            _save(result, draft)
    return result


def _save(result: Predictions, path: Path) -> None:
    readout = result.readout
    classes = [readout.classes[index] for index in result.predicted]
    sees = {probe_output(name): values for name, values in result.sees.items()}
    if path.suffix.lower() == ".npz":
        with path.open("wb") as file:  # given a name, NumPy would add to an upper-case one
            np.savez(
                file,
                samples=result.samples,
                classes=classes,
                columns=readout.columns,
                values=result.values,
                allow_pickle=False,
                **sees,
            )
    else:
        symbol = "value" if readout.kind in ("regression", "embedding") else "p"
        header = ["sample", "class", *(f"{symbol}({name})" for name in readout.columns), *sees]
        rows = zip(
            result.samples, classes, np.column_stack([result.values, *sees.values()]), strict=True
        )
        write_table(path, header, ([name, own, *row] for name, own, row in rows))
