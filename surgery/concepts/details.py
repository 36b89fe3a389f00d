"""The evidence that only a report shows. Each part is worked out when it is first asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from surgery.concepts.bench import Bench
from surgery.concepts.corrections import Correction, corrections
from surgery.concepts.depth import Depth, depths
from surgery.concepts.evidence import Share
from surgery.concepts.expected import Expected
from surgery.concepts.inquiry import Switched
from surgery.concepts.panel import Panel, panel
from surgery.concepts.portrait import Portrait, portrait
from surgery.concepts.readout import NONE
from surgery.concepts.rules import Rules
from surgery.data.edits import Versions
from surgery.data.looks import Look

_EXAMPLES = 3


@dataclass(frozen=True, eq=False, repr=False)
class Details:
    bench: Bench | None  # of the audited samples; None if no concept needed one
    switched: Mapping[str, Switched]
    versions: Sequence[Versions]
    rules: Rules | None
    seed: int

    @cached_property
    def depths(self) -> dict[str, Depth]:
        found: dict[str, Depth] = {}
        for bench, names in self._benches.items():
            labels = {name: self.switched[name].concept.labels for name in names}
            found |= depths(bench, labels, self.seed)
        return found

    @cached_property
    def portraits(self) -> dict[str, Portrait]:
        found: dict[str, Portrait] = {}
        for bench, names in self._benches.items():
            rules = self.rules if bench is self.bench else None
            expected = Expected(bench.samples, bench.readout, bench.classes, rules)
            for name in names:
                bench.runner.progress("Looking closer", len(found) / len(self.switched))
                concept = self.switched[name].concept
                found[name] = portrait(bench, concept, expected if expected.source(name) else None)
        return found

    @cached_property
    def panel(self) -> Panel | None:
        """None if no switch is sound."""
        found = {name: own.outcome.finding.switch for name, own in self.switched.items()}
        switches = {name: switch.edits for name, switch in found.items() if switch}
        if not switches:
            return None
        bench = self.bench or next(iter(self._benches))
        held = [self.switched[name].concept.held.rows for name in self._benches.get(bench, ())]
        return panel(bench, switches, held, self.seed)

    @cached_property
    def errors(self) -> Share | None:
        """Among the samples whose true class is known, if any is."""
        if not (bench := self.bench):
            return None
        rows = bench.rows[bench.truth[bench.rows] != NONE]
        return Share.of(bench.errors[rows]) if len(rows) else None

    @cached_property
    def corrections(self) -> list[Correction]:
        """Where a switch mends some held-out error."""
        found: list[Correction] = []
        for own in (own for own in self.switched.values() if own.bench is self.bench):
            finding, rows = own.outcome.finding, own.concept.held.rows
            if finding.switch:
                found += corrections(own.bench, own.concept, finding.switch, own.bench, rows, None)
        mending = (own for own in found if own.switch and own.switch.mended.count)
        return sorted(mending, key=lambda own: -own.switch.mended.count if own.switch else 0)

    @cached_property
    def examples(self) -> dict[str, tuple[Look, Look]]:
        """For the first edits of images or text, one sample before and after."""
        pairs = {
            own.names[0]: (own.inputs.look(0), own.inputs.look(len(own.rows)))
            for own in self.versions[:_EXAMPLES]
        }
        return {n: own for n, own in pairs.items() if own[0].texts or own[0].picture is not None}

    @cached_property
    def _benches(self) -> dict[Bench, list[str]]:
        """The samples' own, and one for each overlay's pairs, with their concepts."""
        benches: dict[Bench, list[str]] = {}
        for name, own in self.switched.items():
            benches.setdefault(own.bench, []).append(name)
        return benches
