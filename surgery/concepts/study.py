"""Take each concept from labelled samples to a finding."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from surgery.concepts import thresholds as limits
from surgery.concepts import verdict
from surgery.concepts.bench import Bench
from surgery.concepts.concept import Concept
from surgery.concepts.expected import Expected
from surgery.concepts.method import MAX_NEURONS, Method
from surgery.concepts.moves import probe_switch
from surgery.concepts.outcome import Outcome, refusal, try_patches, try_probe_switch
from surgery.concepts.paper import search_threshold
from surgery.concepts.probes import Probes
from surgery.concepts.ranking import Ranking, rank_candidates, rank_model
from surgery.concepts.selection import select
from surgery.errors import SurgeryError

_MAX_SEARCHED = 2000  # neurons; the published search stops long before


def study(
    bench: Bench,
    probes: Sequence[Probes],
    method: Method,
    expected: Expected,
    *,
    thorough: bool = True,
) -> list[Outcome]:
    """`probes` has an entry for each concept. Only the published search uses `expected`.

    If `thorough`, the whole model is scanned before any concept is called `not-detected`.
    """
    if method.paper:
        concepts = [own.concept for own in probes]
        count = method.neurons or (MAX_NEURONS + 1 if method.min_score else _MAX_SEARCHED)
        for concept in concepts if not (method.neurons or method.min_score) else ():
            job = "--method paper, without --neurons or --min-score,"
            expected.require(concept.name, concept.held.rows, job)
        rankings = rank_model(bench, concepts, count, method.metric, method.min_score or 0)
        pairs = zip(concepts, rankings, strict=True)
        return [as_published(bench, *pair, method, expected) for pair in pairs]

    outcomes, unseen = {}, []
    for done, own in enumerate(probes):
        bench.runner.progress("Building switches", done / len(probes))
        outcomes[own.concept] = outcome = build(bench, own, method)
        if outcome.finding.verdict == "not-detected" and not method.neurons:
            unseen.append(own.concept)
    bench.runner.progress("Building switches", 1)
    if unseen and thorough and len(bench.candidates) < len(bench.frontiers):
        for concept, voters in zip(unseen, rank_model(bench, unseen, limits.VOTERS), strict=True):
            judgement, p_value = verdict.NOT_DETECTED, concept.p_value(voters.activations)
            if verdict.detected(p_value):
                judgement = verdict.too_early(voters.sites[voters.places[0]].name)
            outcomes[concept] = refusal(concept, judgement, p_value)
    return list(outcomes.values())


def build(bench: Bench, probes: Probes, method: Method) -> Outcome:
    """A switch in the candidate sites, by any method but the published one."""
    concept = probes.concept
    voters = rank_candidates(bench, concept.fit, limits.VOTERS, balanced=False)
    p_value = concept.p_value(voters.activations)
    if method.neurons:
        patches = rank_candidates(bench, concept.fit, method.neurons).top(
            method.neurons, concept.fit
        )
        return try_patches(bench, concept, patches, "top", p_value)
    if not verdict.detected(p_value):
        return refusal(concept, verdict.NOT_DETECTED, p_value)

    def by_neurons() -> Outcome:
        outcome = try_patches(bench, concept, select(bench, concept), "neurons", p_value)
        if method.name == "auto" and bench.first_layers and outcome.finding.verdict == "used":
            probed = by_probe()
            if probed.finding.probe and probed.finding.probe.site in bench.first_layers:
                return probed if verdict.overrules(probed.finding, outcome.finding) else outcome
        return outcome

    @functools.cache
    def by_probe() -> Outcome:
        deep = bench.with_first_maps
        own = probes.on(deep)
        found = probe_switch(deep, own)
        if found is None:
            judgement = verdict.NEITHER if method.name == "auto" else verdict.NO_PROBE
            return refusal(concept, judgement, p_value)
        return try_probe_switch(deep, own, found, p_value)

    # A probe can be fooled while the model is not, so neurons go first. But selection works on
    # predicted classes, and a language model's likeliest next token says little.
    ways: dict[str, Callable[[], Outcome]] = {"neurons": by_neurons, "probe": by_probe}
    order = list(reversed(ways) if bench.readout.kind == "next-token" else ways)
    for way in order if method.name == "auto" else [method.name]:
        outcome = ways[way]()
        if outcome.finding.verdict in verdict.SOUND:
            return outcome
    return replace(outcome, finding=replace(outcome.finding, switch=None))


def as_published(
    bench: Bench, concept: Concept, ranking: Ranking, method: Method, expected: Expected
) -> Outcome:
    """It gets its switch whatever the verdict."""
    count = method.neurons or len(ranking)
    if not method.neurons and not method.min_score:
        count = search_threshold(bench, concept, ranking, method.value, expected)
    if not len(ranking) or (method.min_score and len(ranking) > MAX_NEURONS):
        how_many = f"Over {MAX_NEURONS:,} neurons score" if len(ranking) else "No neuron scores"
        least = f"{method.min_score:g} or more" if method.min_score else "above chance"
        raise SurgeryError(
            f"{how_many} {least} for {concept.name!r}. `surgery scan` shows the best."
        )
    p_value = concept.p_value(ranking.activations[:, : limits.VOTERS])
    return try_patches(
        bench, concept, ranking.top(count, concept.fit, method.value), "paper", p_value
    )
