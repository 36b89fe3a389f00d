"""Check a switched file, as it was written, against the original and against what was reported."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from surgery.concepts.bench import Bench
from surgery.concepts.outcome import Outcome
from surgery.concepts.strata import SIDES
from surgery.errors import SurgeryError
from surgery.graph.cut import cut
from surgery.graph.edits import Patch, Probe
from surgery.graph.model import Model
from surgery.graph.record import probe_output, read_record, with_defaults
from surgery.runtime.batching import probe_rows
from surgery.runtime.session import Feeds, Session

_IDLE_SAMPLES = 4
_SWITCHED_SAMPLES = 8  # a splice treats every sample alike, so a few show any fault in it
# A switch changes what onnxruntime fuses, which can move a quantised model by a whole step.
_OF_THE_EFFECT, _OF_THE_SCORES = 0.05, 1e-3
_OF_A_PROBABILITY = 0.1


def verify(
    bench: Bench, written: Model, outcomes: Sequence[Outcome], probes: Mapping[str, Probe]
) -> None:
    runner = bench.runner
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
    if not _same(before, [own[: len(before[0])] for own in after]):  # probes come last
        raise _failure("with its switches at 0, it does not give the original's outputs")

    for outcome in outcomes:
        _verify_switch(bench, written, zeros, outcome)
    if probes:
        _verify_probes(bench, written, zeros, probes)
    runner.progress("Checking the file", 1)


def _verify_switch(bench: Bench, written: Model, zeros: Feeds, outcome: Outcome) -> None:
    """Its scores must be those measured, and its sites hold what NumPy says they should."""
    switch, runner, tensor = outcome.finding.switch, bench.runner, bench.readout.tensor
    if switch is None or outcome.scores is None:
        return
    taken = np.unique(np.linspace(0, len(outcome.rows) - 1, _SWITCHED_SAMPLES).astype(int))
    rows, names = outcome.rows[taken], [tensor, *(edit.site.name for edit in switch.edits)]
    if any(name not in runner.survey.sites for name in names):
        bench = bench.with_first_maps
        runner = bench.runner
    session = Session(cut(written, names))
    for position, side in enumerate(SIDES):
        found = {n: np.empty((len(rows), runner.survey.sites[n].size), np.float32) for n in names}
        for batch in runner.batches(rows):
            tensors = session.run({**runner.feeds(batch), **zeros, switch.input: np.array([side])})
            for name, values in zip(names, tensors, strict=True):
                found[name][np.searchsorted(rows, batch)] = runner.neurons(name, values, batch)
        checks = [(found[tensor], outcome.scores[position, taken], bench.scores[rows])]
        for edit in switch.edits:
            own = found[edit.site.name]
            if isinstance(edit, Patch):
                values = np.broadcast_to(edit.values[position], (len(rows), len(edit.neurons)))
                checks.append((own[:, edit.neurons], values, np.zeros_like(values)))
            elif edit.site.flat or edit.site.maps:  # along tokens, the means do not say enough
                idle = bench.values[edit.site.name][rows]
                checks.append((own, edit.applied(idle, position), idle))
        if not all(_near(*check) for check in checks):
            raise _failure(f"its switch for {switch.name!r} does not do what was measured")


def _near(found: np.ndarray, expected: np.ndarray, idle: np.ndarray) -> bool:
    live = np.isfinite(expected) & np.isfinite(idle)  # a class may be ruled out
    allowed = _OF_THE_EFFECT * np.abs(expected[live] - idle[live]).sum()
    allowed += _OF_THE_SCORES * np.abs(expected[live]).sum()
    return bool(np.abs(found[live] - expected[live]).sum() <= allowed)


def _verify_probes(bench: Bench, written: Model, zeros: Feeds, probes: Mapping[str, Probe]) -> None:
    session = Session(cut(written, list(map(probe_output, probes))))
    for batch in bench.runner.batches(bench.rows[:_IDLE_SAMPLES]):
        outputs = session.run({**bench.runner.feeds(batch), **zeros})
        for (name, probe), found in zip(probes.items(), outputs, strict=True):
            scores = probe.scores(bench.values[probe.site.name][batch])
            expected = np.exp(-np.logaddexp(0, -scores))
            if not np.abs(found[: len(batch)] - expected).mean() <= _OF_A_PROBABILITY:
                raise _failure(f"its probe for {name!r} does not read what was measured")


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
