"""Check a switched file, as it was written, against the original and against what was reported."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surgery.concepts.strata import SIDES
from surgery.concepts.study import Outcome
from surgery.errors import SurgeryError
from surgery.graph.cut import cut
from surgery.graph.model import Model
from surgery.graph.record import read_record, with_defaults
from surgery.runtime.batching import probe_rows
from surgery.runtime.runner import Runner
from surgery.runtime.session import Session

_IDLE_SAMPLES = 4
_SWITCHED_SAMPLES = 8  # a splice treats every sample alike, so a few show any fault in it
# A switch changes what onnxruntime fuses, which can move a quantised model by a whole step.
_OF_THE_EFFECT, _OF_THE_SCORES = 0.05, 1e-3


def verify(
    runner: Runner, written: Model, tensor: str, idle: np.ndarray, outcomes: Sequence[Outcome]
) -> None:
    """`runner` has the original model, and `idle` is what its `tensor` held for each sample."""
    runner.progress("Checking the file", 0)
    switches = read_record(written).switches
    if any(switch.baked for switch in switches):
        written = with_defaults(written, unbaked=True)  # a baked file is never idle
    zeros = {switch.input: np.array([0]) for switch in switches} | dict(runner.source.shared)
    batches = runner.batches(np.unique(probe_rows(runner.source, _IDLE_SAMPLES)))
    feeds = [runner.feeds(batch) | zeros for batch in batches]
    # One session at a time, as each holds the weights.
    before, after = (
        list(map(Session(model, optimise=False).run, feeds)) for model in (runner.model, written)
    )
    if not _same(before, after):
        raise _failure("with its switches at 0, it does not give the original's outputs")

    session = Session(cut(written, [tensor]))
    for outcome in outcomes:
        switch = outcome.finding.switch
        if switch is None or outcome.scores is None:
            continue
        taken = np.unique(np.linspace(0, len(outcome.rows) - 1, _SWITCHED_SAMPLES).astype(int))
        rows = outcome.rows[taken]
        for side, expected in zip(SIDES, outcome.scores[:, taken], strict=True):
            found, controls = np.empty_like(expected), zeros | {switch.input: np.array([side])}
            for batch in runner.batches(rows):
                (scores,) = session.run(runner.feeds(batch) | controls)
                found[np.searchsorted(rows, batch)] = runner.neurons(tensor, scores, batch)
            live = np.isfinite(expected) & np.isfinite(idle[rows])  # a class may be ruled out
            allowed = _OF_THE_EFFECT * np.abs(expected[live] - idle[rows][live]).mean()
            allowed += _OF_THE_SCORES * np.abs(expected[live]).mean()
            if not np.abs(found[live] - expected[live]).mean() <= allowed:
                raise _failure(f"its switch for {switch.name!r} does not do what was measured")
    runner.progress("Checking the file", 1)


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, list):
        return len(one) == len(other) and all(map(_same, one, other))
    if isinstance(one, np.ndarray):
        return np.array_equal(one, other, equal_nan=one.dtype.kind == "f")
    return bool(one == other)


def _failure(cause: str) -> SurgeryError:
    return SurgeryError(
        f"The switched model failed its check: {cause}. Nothing was written. A model with random "
        "operators, such as dropout left on, cannot be checked; export it for inference."
    )
