"""Judge a series of switches for one concept on the same samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.concepts.bench import Bench
from surgery.concepts.evidence import Share
from surgery.concepts.expected import Expected, Success
from surgery.concepts.strata import POSITIONS
from surgery.graph.edits import Edit

Series = Mapping[int, Sequence[Edit]]  # by count; no edits where none was sound


@dataclass(frozen=True, eq=False)
class Step:
    count: int  # of neurons, or of samples on both sides together
    neurons: int  # 0 if no switch was sound; the figures are then None
    success: Success | None = None  # also None if nothing says which classes to expect
    flipped: Share | None = None  # decisions changed, among the samples from the other side
    side_effect: Share | None = None  # and among those that already agree with the switch


def judge_series(
    bench: Bench, name: str, series: Series, rows: np.ndarray, expected: Expected | None
) -> Iterator[Step]:
    agreement = bench.samples.concept(name)[rows] * POSITIONS
    results = bench.decisions([edits for edits in series.values() if edits], rows)
    for count, edits in series.items():
        if not edits:
            yield Step(count, 0)
            continue
        decisions = next(results)
        changed = decisions != bench.classes[rows]
        success = expected.both_ways(name, decisions, rows) if expected else None
        yield Step(
            count,
            sum(len(edit.neurons) for edit in edits),
            success if success and success.sets else None,
            Share.of(changed[agreement < 0]),
            Share.of(changed[agreement > 0]),
        )
