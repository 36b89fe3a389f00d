"""The published selection: every neuron whose score is above a threshold.

De Sousa Ribeiro and Leite (2025), "On Modifying the Perception of a Neural Network".
"""

from collections.abc import Iterator

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.concept import Concept
from surgery.concepts.expected import Expected
from surgery.concepts.kinds import ValueRule
from surgery.concepts.ranking import Ranking


def search_threshold(
    bench: Bench, concept: Concept, ranking: Ranking, rule: ValueRule, expected: Expected
) -> int:
    """Lower the threshold until it stops helping the held-out samples. Gives how many pass it."""
    rows = concept.held.rows
    # A threshold cannot part neurons with equal scores.
    counts = (np.flatnonzero(np.diff(ranking.scores, append=-1)) + 1).tolist()

    def successes() -> Iterator[float]:
        for start in range(0, len(counts), limits.PATIENCE):
            tried = counts[start : start + limits.PATIENCE]
            switches = [ranking.top(count, concept.fit, rule) for count in tried]
            for decisions in bench.decisions(switches, rows):
                yield expected.both_ways(concept.name, decisions, rows).share

    best, best_count = -1.0, 0
    for count, success in zip(counts, successes(), strict=True):
        if success > best:
            best, best_count = success, count
        if count - best_count >= limits.PATIENCE:
            break
    return best_count
