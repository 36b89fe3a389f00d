"""What the switched model says for a few samples, under many settings of its switches."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.concepts.bench import Bench
from surgery.concepts.readout import Readout
from surgery.concepts.strata import SIDES
from surgery.concepts.tail import Tail
from surgery.data.looks import Look
from surgery.graph.edits import Edit

SAMPLES, MAX_SETTINGS = 12, 1000
_OUTCOMES = 8  # shown for each sample
_CONSIDERED = 500  # samples, from which those are picked
_MAX_RESULT_BYTES = 200e6
# Switches in early layers make each setting a run of the whole model. All settings together may
# cost this share of running it on the audit's samples, or about a second if that is more.
_SHARE_OF_A_RUN, _FREE_COST = 0.1, 3e10  # in multiplications


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    look: Look
    labels: Sequence[int]  # its side of each switch's concept, or 0
    outcomes: Sequence[str]
    values: np.ndarray  # (settings, outcomes): probabilities, or a regression's values
    decisions: Sequence[str]  # for each setting


@dataclass(frozen=True, eq=False)
class Panel:
    switches: Sequence[str]
    at_once: int  # the most switches that a setting turns on
    settings: np.ndarray  # (settings, switches) of 1, -1 and 0. The first is all 0.
    cases: list[Case]


def panel(
    bench: Bench, switches: Mapping[str, Sequence[Edit]], held: Sequence[np.ndarray], seed: int
) -> Panel:
    """`held` has each concept's held-out rows."""
    runner, readout, samples = bench.runner, bench.readout, bench.samples
    labels = np.stack([samples.concept(name) for name in switches], axis=1)
    rows = _varied(bench, labels, held, np.random.default_rng(seed))
    sites = list(dict.fromkeys(edit.site.name for edits in switches.values() for edit in edits))
    tail = Tail(runner, sites, [readout.tensor], {}, rows)
    own, whole = tail.costs
    runs = max(_FREE_COST, _SHARE_OF_A_RUN * len(samples) * whole) / max(own, 1)
    fitting = _MAX_RESULT_BYTES / (4 * bench.scores.shape[1])
    at_once = _at_once(len(switches), min(MAX_SETTINGS, min(runs, fitting) / len(rows)))
    settings = _settings(len(switches), at_once)
    scores = tail.what_if(list(switches.values()), settings)(rows)[readout.tensor]

    def case(place: int, row: int) -> Case:
        values = readout.outcomes(scores[:, place])
        shown = _telling(values, readout)
        return Case(
            samples.names[row],
            samples.inputs.look(row),
            labels[row].tolist(),
            [readout.outcome_names[column] for column in shown],
            values[:, shown],
            [readout.classes[own] for own in readout.decide(scores[:, place])],
        )

    return Panel(list(switches), at_once, settings, [case(*own) for own in enumerate(rows)])


def _at_once(switches: int, most: float) -> int:
    """Every switch can be tried alone, whatever that costs."""
    counts = itertools.accumulate(math.comb(switches, on) * 2**on for on in range(switches + 1))
    return max(sum(count <= most for count in counts) - 1, 1)


def _settings(switches: int, at_once: int) -> np.ndarray:
    settings = []
    for count in range(at_once + 1):
        for chosen in itertools.combinations(range(switches), count):
            for sides in itertools.product(SIDES, repeat=count):
                settings.append(np.zeros(switches, np.int8))
                settings[-1][list(chosen)] = sides
    return np.stack(settings)


def _varied(
    bench: Bench, labels: np.ndarray, held: Sequence[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Samples that built the fewest switches, spread over the classes and the concepts' sides."""
    unseen = np.bincount(np.concatenate([bench.rows, *held]), minlength=len(labels))
    rows = rng.permutation(bench.rows)
    rows = rows[np.argsort(-unseen[rows], kind="stable")][:_CONSIDERED]
    rows = rows[: max(SAMPLES, int((unseen[rows] > 1).sum()))]
    traits = {row: [bench.classes[row], *enumerate(labels[row].tolist())] for row in rows.tolist()}
    seen, picked = Counter[object](), list[int]()
    while traits and len(picked) < SAMPLES:
        picked.append(max(traits, key=lambda row: sum(0.5 ** seen[own] for own in traits[row])))
        seen.update(traits.pop(picked[-1]))
    return np.sort(picked)


def _telling(values: np.ndarray, readout: Readout) -> list[int]:
    """The target, what leads with no switch on, and what comes highest or moves most."""
    if values.shape[1] <= _OUTCOMES:
        return list(range(values.shape[1]))
    first = [int(values[0].argmax())] if readout.target is None else [readout.target]
    interest = values.max(axis=0) + np.ptp(values, axis=0)
    highest = np.argsort(-interest, kind="stable")[:_OUTCOMES].tolist()
    return list(dict.fromkeys([*first, *highest]))[:_OUTCOMES]
