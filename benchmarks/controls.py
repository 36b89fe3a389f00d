"""Does `inject` invent findings? It gets concepts that have no bearing on the trains model."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from common import report

import surgery
from surgery import trains

DRAWS, SHUFFLES = 5, 100


def skewed(drawn: trains.Trains, concept: str, per_side: int, agreement: float) -> np.ndarray:
    """Labels for some of the trains, chosen so that the concept goes with the class."""
    labels = np.full(len(drawn.trains), np.nan)
    for side in (True, False):
        for agrees, share in ((True, agreement), (False, 1 - agreement)):
            fits = (drawn.labels[concept] == side) & ((drawn.labels["TypeA"] == side) == agrees)
            labels[np.flatnonzero(fits)[: round(per_side * share)]] = side
    return labels


def verdicts(drawn: trains.Trains, concepts: dict[str, np.ndarray], out: Path) -> Counter[str]:
    model = surgery.trains_model()
    samples = surgery.from_arrays(model, {"image": drawn.inputs()}, concepts)
    return Counter(f.verdict for f in surgery.inject(model, samples, out).concepts.values())


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "switched.onnx")
        for per_side in (200, 30):
            found: Counter[str] = Counter()
            for draw in range(DRAWS):
                drawn = trains.generate(5 * per_side, seed=400 + draw)
                concepts = {
                    f"{concept} {agreement}": skewed(drawn, concept, per_side, agreement)
                    for concept in ("LongWagon", "OpenRoofCar")
                    for agreement in (0.5, 0.85)
                }
                found += verdicts(drawn, concepts, out)
            written = found["used"] + found["confounded"]
            report(
                f"Switches for {found.total()} idle concepts, {per_side} a side", written, most=0
            )

        rng = np.random.default_rng(0)
        shuffles = {str(n): rng.permutation(400) < 200 for n in range(SHUFFLES)}
        found = verdicts(trains.generate(400, seed=500), shuffles, out)
        report(f"Detected, of {SHUFFLES} shuffles", SHUFFLES - found["not-detected"], most=2)


if __name__ == "__main__":
    main()
