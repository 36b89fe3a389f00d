"""Judge every concept and edit, and look for associations that nobody expected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from surgery.cluster.client import Cluster
from surgery.concepts import thresholds as limits
from surgery.concepts.answer import Answer, Gate, gate
from surgery.concepts.breaches import Breach, class_breaches, relation_breaches
from surgery.concepts.details import Details
from surgery.concepts.expected import Expected, rule_labels
from surgery.concepts.inquiry import Inquiry, Switched
from surgery.concepts.kinds import FailOn
from surgery.concepts.method import Method
from surgery.concepts.readout import Readout
from surgery.concepts.relations import Relations, relate
from surgery.concepts.rules import Rules
from surgery.concepts.scoring import Scoring
from surgery.concepts.study import study
from surgery.concepts.tally import Measured
from surgery.concepts.verdict import SOUND, Finding
from surgery.data.edits import InputEdit, Overlay
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.graph.functions import opened
from surgery.graph.model import Model
from surgery.graph.record import without_switches
from surgery.graph.sites import choose_sites
from surgery.jobs.common import files_read
from surgery.jobs.setup import divided, open_bench, open_meter
from surgery.jobs.spreading import Recipe, SpreadMeter
from surgery.jobs.subject import Subject
from surgery.results import Result
from surgery.runtime.device import fitting_device
from surgery.runtime.workers import Progress, silent


@dataclass(frozen=True, eq=False)
class Audit(Result):
    readout: Readout
    answers: dict[str, Answer]  # for each concept, and each edit that belongs to none
    edits: dict[str, Measured]  # every comparison that the edits make
    concepts: dict[str, Finding]  # what the switches show; none in a model without hidden neurons
    relations: Relations
    breaches: list[Breach] | None  # None if there were no rules
    unchecked: list[str]  # concepts that rules name, and that nothing could check
    subject: Subject
    details: Details

    @property
    def ranked(self) -> list[Answer]:
        """Those with a measured effect, the largest first."""
        sizes = {own: abs(own.effect.mean.value) for own in self.answers.values() if own.effect}
        return sorted(sizes, key=lambda answer: -sizes[answer])

    def gate(self, fail_on: FailOn = "used") -> Gate:
        """Whether a pipeline should let the model through. "gap" also fails on a remaining gap."""
        return gate(list(self.answers.values()), fail_on)


@fitting_device
def audit(
    model: Model,
    samples: Samples,
    edits: Sequence[InputEdit] = (),
    *,
    population: Samples | None = None,
    margin: float | None = None,
    rules: Rules | None = None,
    sites: Sequence[str] = (),
    scoring: Scoring | None = None,
    seed: int = 0,
    cluster: Cluster | None = None,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Audit:
    """Say whether the model uses each concept, what carries its gap, and which rules it breaks.

    Where one of the `edits` changes a concept, it gives the verdict; else a switch does. Effects
    are averaged over `population` if there is one. `margin` is the change that counts as none.
    """
    if margin is not None and not 0 < margin < float("inf"):
        raise SurgeryError(f"The margin is a change in the output, above 0, and not {margin:g}.")
    edits, everyone = list(edits), population or samples
    planned = [(edit, edit.versions(everyone, edit.rows_of(everyone))) for edit in edits]
    labels = samples.sides(limits.MIN_TO_INJECT) if samples.concepts or not edits else {}
    hidden = bool(sites or choose_sites(opened(without_switches(model))))
    switched: dict[str, Switched] = {}
    bench, relations, breaches = None, Relations({}, []), list[Breach]()

    if labels and hidden:
        bench, _ = open_bench(model, samples, sites, scoring, memory, progress, rules)
        concepts = divided(bench, labels, seed)
        expected = Expected(samples, bench.readout, bench.classes, rules)
        outcomes = study(bench, concepts, Method(), expected)
        pairs = list(zip(concepts, outcomes, strict=True))
        switched = {own.concept.name: Switched(bench, own.concept, o) for own, o in pairs}
        # A probe with a hidden layer seldom reads what no switch could move, and is slow to fit.
        seen = [own for own, outcome in pairs if outcome.finding.switch or own.readable()]
        relations = relate(bench, seen if len(seen) > 1 else [])
        for own, outcome in pairs:
            breaches += class_breaches(bench, outcome, expected, 4 * len(concepts))
            breaches += relation_breaches(relations, own.concept, expected)
        meter = bench.meter()
    else:
        if rules:
            rule_labels(rules, samples)  # refuses names that do not exist
        meter = open_meter(model, samples, scoring, memory, progress)
    if cluster:
        meter = SpreadMeter(meter, cluster, Recipe(model, scoring, memory, meter.readout))
    inquiry = Inquiry(meter, samples, population, margin, seed)
    gaps = {name: inquiry.groups(own, switched.get(name)) for name, own in labels.items()}

    for edit in (edit for edit in edits if isinstance(edit, Overlay) and hidden):
        if len(edit.rows_of(samples)) >= 2 * limits.MIN_TO_INJECT:
            paired = edit.pairs(samples, edit.enough, seed)
            own_bench, sides = open_bench(model, paired, sites, scoring, memory, progress)
            # The edit gives the verdict, so its switch is not worth many runs of a large model.
            small = own_bench.runner.batch_size() > 1
            own_bench = replace(own_bench, margin=meter.margin, deep=small)
            (own,) = divided(own_bench, sides, seed)
            name = next((n for n in labels if n.casefold() == edit.name.casefold()), edit.name)
            switched[name] = Switched.built(own_bench, own)

    answers, measured = inquiry.answers(gaps, switched, planned)
    for rule in rules.ignored if rules else ():
        if rule.name in answers and answers[rule.name].verdict in ("used", "confounded"):
            text = f"It is {answers[rule.name].verdict}, and the rules say to ignore it."
            breaches.append(Breach(rule.name, text))
    findings = {name: own.outcome.finding for name, own in switched.items()}
    checked = {n for n, finding in findings.items() if finding.verdict in SOUND}
    settled = {n for n, answer in answers.items() if answer.verdict in SOUND}
    unchecked = [name for name in (rules.mentions if rules else ()) if name not in checked]
    unchecked += (r.name for r in (rules.ignored if rules else ()) if r.name not in settled)
    return Audit(
        meter.readout,
        answers,
        measured,
        findings,
        relations,
        breaches if rules else None,
        list(dict.fromkeys(unchecked)),
        Subject(model, samples, population, files_read(rules, *edits), list(sites), margin, seed),
        Details(bench, switched, [versions for _, versions in planned], rules, seed),
        files=files_read(model, samples, population, rules, *edits),
    )
