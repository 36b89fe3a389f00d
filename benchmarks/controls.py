"""Does `inject` invent findings? It gets concepts that have no bearing on the trains model."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from cases import DRAWS
from common import bare, outputs, report

import surgery
from surgery import trains

SHUFFLES = 100


def skewed(drawn: trains.Trains, concept: str, per_side: int, agreement: float) -> np.ndarray:
    """Labels for some of the trains, chosen so that the concept goes with the class."""
    labels = np.full(len(drawn.trains), np.nan)
    for side in (True, False):
        for agrees, share in ((True, agreement), (False, 1 - agreement)):
            fits = (drawn.labels[concept] == side) & ((drawn.labels["TypeA"] == side) == agrees)
            labels[np.flatnonzero(fits)[: round(per_side * share)]] = side
    return labels


def verdicts(
    drawn: trains.Trains, concepts: dict[str, np.ndarray], out: Path
) -> tuple[Counter[str], float]:
    """Also the largest share of fresh trains' classes that a written switch changes."""
    model = surgery.trains_model()
    samples = surgery.from_arrays(model, {"image": drawn.inputs()}, concepts)
    findings, changed = surgery.inject(model, samples, out).concepts.values(), [0.0]
    for switch in (finding.switch for finding in findings if finding.switch):
        session, feeds = bare(out), {"image": trains.generate(1000, seed=450).inputs()}
        idle, *switched = (
            np.concatenate(outputs(session, feeds, 16, **{switch.input: side})).argmax(axis=1)
            for side in (0, 1, -1)
        )
        changed += [np.mean(own != idle) for own in switched]
    return Counter(finding.verdict for finding in findings), max(changed)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "switched.onnx")
        for per_side in (200, 30):
            found, worst = Counter(), 0.0
            for draw in range(DRAWS):
                drawn = trains.generate(5 * per_side, seed=400 + draw)
                concepts = {
                    f"{concept} {agreement}": skewed(drawn, concept, per_side, agreement)
                    for concept in ("LongWagon", "OpenRoofCar")
                    for agreement in (0.5, 0.85)
                }
                own, changed = verdicts(drawn, concepts, out)
                found, worst = found + own, max(worst, changed)
            print(f"Idle concepts, {per_side} samples a side: {dict(found)}")
            report("  used or confounded", found["used"] + found["confounded"], most=0)
            report("  classes changed by the worst written switch, %", 100 * worst, most=1)

        rng = np.random.default_rng(0)
        shuffles = {str(n): rng.permutation(400) < 200 for n in range(SHUFFLES)}
        found, _ = verdicts(trains.generate(400, seed=500), shuffles, out)
        report(f"Detected, of {SHUFFLES} shuffles", SHUFFLES - found["not-detected"], most=2)


if __name__ == "__main__":
    main()
