"""Judge every concept, and look for associations that nobody expected."""

from collections.abc import Sequence
from dataclasses import dataclass

from surgery.concepts.breaches import Breach, class_breaches, relation_breaches
from surgery.concepts.expected import Expected
from surgery.concepts.method import Method
from surgery.concepts.readout import Readout
from surgery.concepts.relations import Relations, relate
from surgery.concepts.rules import Rules
from surgery.concepts.scoring import Scoring
from surgery.concepts.study import study
from surgery.concepts.verdict import SOUND, Finding
from surgery.data.samples import Samples
from surgery.graph.model import Model
from surgery.jobs.setup import divided, open_bench
from surgery.runtime.workers import Progress, silent


@dataclass(frozen=True, eq=False)
class Audit:
    readout: Readout
    concepts: dict[str, Finding]
    relations: Relations
    breaches: list[Breach] | None  # None if there were no rules
    unchecked: list[str]  # concepts that rules name, and that have no sound switch to check them by

    @property
    def ranked(self) -> list[Finding]:
        """Those with a sound switch, the largest effect first."""
        sizes = {
            f: abs(f.effect.mean.value) for f in self.concepts.values() if f.switch and f.effect
        }
        return sorted(sizes, key=lambda finding: -sizes[finding])


def audit(
    model: Model,
    samples: Samples,
    *,
    rules: Rules | None = None,
    sites: Sequence[str] = (),
    scoring: Scoring | None = None,
    seed: int = 0,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Audit:
    """Give each concept the verdict that `inject` would, relate them, and check the `rules`."""
    bench, labels = open_bench(model, samples, sites, scoring, memory, progress, rules)
    concepts = divided(bench, labels, seed)
    expected = Expected(samples, bench.readout, bench.classes, rules)
    outcomes = study(bench, concepts, Method(), expected)
    findings = {outcome.finding.name: outcome.finding for outcome in outcomes}
    # A probe with a hidden layer seldom reads what no switch could move, and takes long to fit.
    seen = [own for own in concepts if findings[own.concept.name].switch or own.readable()]
    relations = relate(bench, seen if len(seen) > 1 else [])

    breaches: list[Breach] = []
    for probes, outcome in zip(concepts, outcomes, strict=True):
        breaches += class_breaches(bench, outcome, expected, 4 * len(concepts))
        breaches += relation_breaches(relations, probes.concept, expected)
    named = [*rules.mentions, *(rule.name for rule in rules.ignored)] if rules else []
    unchecked = [
        n for n in dict.fromkeys(named) if n not in findings or findings[n].verdict not in SOUND
    ]
    return Audit(bench.readout, findings, relations, breaches if rules else None, unchecked)
