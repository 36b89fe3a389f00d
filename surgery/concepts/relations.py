"""Switch one concept: does the model's perception of another follow?

A deployed switch may also write what its concept implies, and would then make relations up. So
each concept is switched here by the fewest neurons that do it, where the model first forms it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.evidence import Share
from surgery.concepts.moves import probe_switch
from surgery.concepts.probes import Probes
from surgery.concepts.ranking import ladder, rank_candidates
from surgery.concepts.strata import POSITIONS, SIDES
from surgery.concepts.tail import Values
from surgery.graph.edits import Edit, Probe
from surgery.graph.layout import Site
from surgery.results import Result


@dataclass(frozen=True)
class Relation:
    """Among the held-out samples from the other side of the cause."""

    cause: str
    present: bool  # the position of its switch
    concept: str
    site: str  # where the concept's probe reads
    accuracy: float  # of that probe, on held-out samples
    removed: Share  # of those in which the model perceived the concept
    added: Share  # and of those in which it did not
    shared: bool  # the switched neurons hold both concepts, so it may run the other way too
    correlation: float | None  # of the two labels, where samples have both

    @property
    def changed(self) -> Share:
        """Whichever of the two is the surer."""
        return max(self.removed, self.added, key=lambda share: share.interval[0])

    @property
    def adds(self) -> bool:
        """Whether that is where the model starts to perceive the concept."""
        return self.changed is self.added

    def holds(self, comparisons: int) -> bool:
        return self.changed.bounds(comparisons)[0] > limits.RELATED


@dataclass(frozen=True)
class Lever:
    """How a concept was switched."""

    site: str
    neurons: int
    followed: Share  # of the held-out samples, by its own probe

    @property
    def works(self) -> bool:
        return self.followed.interval[1] >= limits.FOLLOWS


@dataclass(frozen=True, eq=False)
class Relations(Result):
    # None where no probe reads the concept. Nothing is known of what such a one causes.
    levers: dict[str, Lever | None]
    # A pair is missing if the cause's lever fails, reaches no site that shows the concept, or
    # only upsets neurons that the two share.
    tested: list[Relation]

    @property
    def found(self) -> list[Relation]:
        """Those that hold after correcting for the number tested, the strongest first."""
        holding = (own for own in self.tested if own.holds(len(self.tested)))
        return sorted(holding, key=lambda own: -own.changed.share)

    @property
    def untried(self) -> list[str]:
        """The concepts that could not be tested as causes."""
        return [name for name, lever in self.levers.items() if not (lever and lever.works)]


def relate(bench: Bench, concepts: Sequence[Probes]) -> Relations:
    levers: dict[str, Lever | None] = {}
    tested: list[Relation] = []
    given = {own for own in concepts if _is_feature(bench, own)}
    for done, probes in enumerate(concepts):
        bench.runner.progress("Relating concepts", done / len(concepts))
        name, held = probes.concept.name, probes.concept.held
        found = _narrow_switch(bench, probes)
        if found is None:
            levers[name] = None
            continue
        edit, own = found
        # The first layer holds the features exactly, and a later probe could only be fooled.
        exact = given if edit.site.name in bench.first_layers else ()
        readers = {
            p: reader
            for p in concepts
            if p is not probes
            and (reader := p.at(edit.site).probe if p in exact else _reader(bench, p, edit.site))
        }
        sites = [edit.site, own.site, *(reader.site for reader in readers.values())]
        after = next(bench.both_ways([[edit]], held.rows, sites))
        disagrees = held.labels != POSITIONS
        follows = own.scores(after[own.site.name]) * POSITIONS > 0
        levers[name] = lever = Lever(
            edit.site.name, len(edit.neurons), Share.of(follows[disagrees])
        )
        for other, reader in readers.items() if lever.works else ():
            shared = _share_neurons(bench, probes, other, edit.site, after)
            if shared and (other in given or not _tied(bench, probes, reader)):
                continue  # the switch is only in that probe's way
            site = reader.site.name
            saw, sees = (reader.scores(v) > 0 for v in (bench.values[site][held.rows], after[site]))
            tested += (
                Relation(
                    name,
                    side > 0,
                    other.concept.name,
                    site,
                    other.held_out_accuracy(reader),
                    Share.of(~now[moved & saw]),
                    Share.of(now[moved & ~saw]),
                    shared or other in exact,
                    _correlation(
                        *(bench.samples.concepts[p.concept.name] for p in (probes, other))
                    ),
                )
                for side, moved, now in zip(SIDES, disagrees, sees, strict=True)
            )
    bench.runner.progress("Relating concepts", 1)
    return Relations(levers, tested)


def _reader(bench: Bench, probes: Probes, switched: Site, *, last: bool = False) -> Probe | None:
    """After the switched site if the concept is still there, and else at it.

    A site that reads it worse than another may only hold something that goes with it. Of equals
    the earliest is taken, as later ones mix the concept with what the model makes of it. The
    `last` is for checking that a switch has convinced the model.
    """
    best, reached = probes.best(bench.readable, hidden=True), bench.reached_from(switched)
    if not best or best.accuracy < limits.PROBE_ACCURACY:
        return None
    for sites in ([site for site in reached if site.name != switched.name], reached):
        found = probes.best(sites if last else sites[::-1], hidden=len(best.probe.layers) > 1)
        if found and found.accuracy >= max(best.accuracy - limits.PROBE_TIE, limits.PROBE_ACCURACY):
            return found.probe
    return None


def _narrow_switch(bench: Bench, probes: Probes) -> tuple[Edit, Probe] | None:
    """The first edit that the concept's own probe follows, or else the one it follows most."""
    fit = probes.concept.fit
    best, found = 0.0, None
    for last, edits in ((last, own) for last in (True, False) for own in _edits(bench, probes)):
        reader = _reader(bench, probes, edits[0].site, last=last)
        tried = bench.both_ways([[e] for e in edits], fit.rows, [reader.site]) if reader else ()
        for edit, after in zip(edits, tried, strict=False):
            assert reader
            follows = reader.scores(after[reader.site.name]) * POSITIONS > 0
            if (share := follows[fit.labels != POSITIONS].mean()) > best:
                best, found = share, (edit, reader)
            if best >= limits.NARROW_FOLLOWS:
                return found
    return found


def _edits(bench: Bench, probes: Probes) -> Iterator[Sequence[Edit]]:
    """More and more of the neurons that stand for the concept, and then its probe switch.

    A feature is edited instead. Any other concept must not be, as that would edit its causes.
    """
    fit, feature = probes.concept.fit, _is_feature(bench, probes)
    sites = [] if feature else bench.readable
    rankings = [rank_candidates(bench, fit, site.size, [site], balanced=False) for site in sites]
    top = max((own.scores[0] for own in rankings if len(own)), default=0)
    homes = [own for own in rankings if len(own) and own.scores[0] >= limits.HOME * top]
    for ranking in homes:
        if count := int((ranking.scores >= limits.OWN_NEURON).sum()):
            yield [ranking.top(rung, fit)[0] for rung in ladder(count, 1.5)]
    movable = bench.movable if feature else [own.sites[0] for own in homes]
    if switch := probe_switch(replace(bench, movable=movable), probes):
        yield [switch.move]


def _is_feature(bench: Bench, probes: Probes) -> bool:
    """Whether the model is given the concept, so that nothing works it out."""
    fit = probes.concept.fit
    return any(layer.telling(fit.rows, fit.labels).any() for layer in bench.first_layers.values())


def _share_neurons(bench: Bench, cause: Probes, other: Probes, site: Site, after: Values) -> bool:
    """Whether the switch changes the other concept's reading at once, at its own site."""
    if site.name in bench.first_layers or other.at(site).accuracy < limits.PROBE_ACCURACY:
        return False
    probe, held = other.at(site).probe, cause.concept.held
    saw, sees = (
        probe.scores(own) > 0 for own in (bench.values[site.name][held.rows], after[site.name])
    )
    return Share.of((saw != sees)[held.labels != POSITIONS]).interval[0] > limits.RELATED / 2


def _tied(bench: Bench, cause: Probes, reader: Probe) -> bool:
    """Whether the cause goes with what the probe reads, in samples that nothing switched."""
    fit = cause.concept.fit
    seen = np.where(reader.scores(bench.values[reader.site.name][fit.rows]) > 0, 1, -1)
    return abs(_correlation(fit.labels, seen) or 0) >= limits.TIED


def _correlation(one: np.ndarray, other: np.ndarray) -> float | None:
    both = (one != 0) & (other != 0)
    if not (both.any() and np.ptp(one[both]) and np.ptp(other[both])):
        return None
    return float(np.corrcoef(one[both], other[both])[0, 1])
