"""The main job: score, select, splice, verify and write."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.expected import Expected
from surgery.concepts.method import Method
from surgery.concepts.probes import Probes
from surgery.concepts.readout import Readout
from surgery.concepts.rules import Rules
from surgery.concepts.scoring import Scoring, stored_form
from surgery.concepts.study import study
from surgery.concepts.verdict import Finding
from surgery.concepts.verify import verify
from surgery.data.samples import Samples
from surgery.data.text import token_role
from surgery.files import PathLike
from surgery.graph import signature
from surgery.graph.edits import Probe
from surgery.graph.model import Model, check_destination, saving
from surgery.graph.record import read_record, without_switches, write_switches
from surgery.graph.scores import LastToken
from surgery.graph.upgrade import upgraded
from surgery.jobs.common import files_read
from surgery.jobs.setup import divided, open_bench
from surgery.results import Result
from surgery.runtime.device import fitting_device
from surgery.runtime.workers import Progress, silent


@dataclass(frozen=True, eq=False)
class Injection(Result):
    concepts: dict[str, Finding]
    readout: Readout  # which output was judged, and how it was read
    path: Path | None  # None if every concept was refused, and so nothing was written
    probes: dict[str, float]  # those added as outputs, with their accuracy on held-out samples

    @property
    def refused(self) -> list[str]:
        return [name for name, finding in self.concepts.items() if finding.switch is None]


@fitting_device
def inject(
    model: Model,
    samples: Samples,
    path: PathLike,
    *,
    sites: Sequence[str] = (),
    method: Method | None = None,
    rules: Rules | None = None,
    probes: bool = False,
    required: bool | None = None,
    scoring: Scoring | None = None,
    seed: int = 0,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Injection:
    """Write a copy of the model with a switch for each concept that has a sound one.

    A concept without one is no error: see `refused`, and each finding's `reason`. Switches that
    the model already has are kept, or replaced by one of the same name.

    The published method, and any with a number of neurons, writes the switch whatever the verdict.
    `rules` give the former its expected classes. `probes` adds the outputs sees_<name>, and
    `required` leaves the switches' inputs without a default.
    """
    path, method = Path(path), method or Method()
    check_destination(model, path, files_read(model, samples, rules))
    bench, labels = open_bench(model, samples, sites, scoring, memory, progress, rules)
    concepts = divided(bench, labels, seed, method.held_out_share)
    outcomes = study(
        bench, concepts, method, Expected(samples, bench.readout, bench.classes, rules)
    )
    findings = {outcome.finding.name: outcome.finding for outcome in outcomes}
    switches = [finding.switch for finding in findings.values() if finding.switch]
    if not switches:
        return Injection(findings, bench.readout, None, {})

    readers = _readers(bench, concepts, findings) if probes else {}
    record, batching = read_record(model), bench.runner.survey.batching
    masks = (port.name for port in signature.inputs(model) if token_role(port.name) == "mask")
    replaced = {switch.name for switch in switches}
    record = replace(
        record,
        switches=tuple({switch.name: switch for switch in (*record.switches, *switches)}.values()),
        counted=None if batching.fixed == 1 else next(iter(batching.axes.items())),
        required=record.required if required is None else required,
        preprocessing=record.preprocessing | samples.inputs.recipe(),
        scoring=stored_form(bench.readout),
        probes={name: probe for name, probe in record.probes.items() if name not in replaced}
        | {name: probe for name, (probe, _) in readers.items()},
        padding=next(masks, None) if samples.real_tokens(bench.rows[:1]) is not None else None,
    )
    with saving(write_switches(upgraded(without_switches(model)), record), path) as written:
        verify(bench, written, outcomes, {name: probe for name, (probe, _) in readers.items()})
    accuracies = {name: accuracy for name, (_, accuracy) in readers.items()}
    return Injection(findings, bench.readout, path, accuracies)


def _readers(
    bench: Bench, concepts: Sequence[Probes], findings: dict[str, Finding]
) -> dict[str, tuple[Probe, float]]:
    """A probe and its accuracy for each concept that has a switch, or can be read without one."""
    readers = {}
    for probes in concepts:
        finding = findings[probes.concept.name]
        if finding.verdict == "not-detected" and not finding.switch:
            continue
        # It should see the switch's work, if it can do that and stay accurate.
        edits = finding.switch.edits if finding.switch else ()
        reached = bench.reached_from(edits[0].site) if edits else []
        found = probes.best(reached, hidden=True)
        if not found or found.accuracy < limits.PROBE_ACCURACY:
            found = probes.best(bench.readable, hidden=True)
        if found and (finding.switch or found.accuracy >= limits.PROBE_ACCURACY):
            probe = replace(found.probe, last=isinstance(found.probe.site, LastToken))
            readers[finding.name] = probe, probes.held_out_accuracy(found.probe)
    return readers
