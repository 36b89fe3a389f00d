"""Run a model on samples, with or without switches."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surgery.concepts.readout import Readout, choose_readout
from surgery.data.samples import ABSENT, PRESENT, Samples
from surgery.data.table import write_table
from surgery.errors import SurgeryError, unknown
from surgery.files import PathLike, check_output, staged
from surgery.graph.model import Model
from surgery.graph.record import read_record
from surgery.graph.scores import find_scores
from surgery.graph.sites import choose_sites
from surgery.jobs.common import check_finite
from surgery.runtime.memory import DEFAULT
from surgery.runtime.runner import ALL, Runner
from surgery.runtime.workers import Progress, silent


@dataclass(frozen=True, eq=False)
class Predictions:
    samples: list[str]
    readout: Readout
    switches: dict[str, bool]
    probabilities: np.ndarray  # (samples, classes)

    @property
    def predicted(self) -> np.ndarray:
        """Each sample's class, as an index into `readout.classes`."""
        classes: np.ndarray = self.probabilities.argmax(axis=1)
        return classes


def run(
    model: Model,
    samples: Samples,
    switches: Mapping[str, bool] | None = None,
    *,
    path: PathLike | None = None,
    memory: str | int = DEFAULT,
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
        check_output(path, (*model.files, *samples.files))
    switches = dict(switches or {})
    inputs = {switch.name: switch.input for switch in read_record(model).switches}
    for name, state in switches.items():
        if not inputs:
            raise SurgeryError(f"{model.path.name} has no switches. `surgery inject` adds them.")
        if name not in inputs:
            raise unknown("switch", name, inputs, model.path.name)
        if not isinstance(state, bool | np.bool_):
            raise SurgeryError(f"Set {name!r} to True (present) or False (absent), not {state!r}.")
    feeds = {inputs[name]: np.array([PRESENT if on else ABSENT]) for name, on in switches.items()}

    found = find_scores(model)
    runner = Runner.start(model, samples, [found.tensor, *choose_sites(model)], memory, progress)
    readout = choose_readout(runner, found)
    scores = runner.collect(
        {found.tensor: ALL}, np.arange(len(samples)), "Running the model", feeds
    )
    check_finite(scores, samples)
    result = Predictions(list(samples.names), readout, switches, readout.probabilities(scores))
    if path is not None:
        with staged(path) as draft:
            _save(result, draft)
    return result


def _save(result: Predictions, path: Path) -> None:
    classes = result.readout.classes
    if path.suffix.lower() == ".npz":
        with path.open("wb") as file:  # given a name, NumPy would add to an upper-case one
            np.savez(
                file,
                samples=result.samples,
                classes=classes,
                predicted=result.predicted,
                probabilities=result.probabilities,
            )
    else:
        rows = zip(result.samples, result.predicted, result.probabilities, strict=True)
        header = ["sample", "class", *(f"p({name})" for name in classes)]
        write_table(path, header, ([name, classes[index], *row] for name, index, row in rows))
