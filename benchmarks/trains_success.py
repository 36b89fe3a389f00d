"""Do switches on the trains model give the class that the rules do, on fresh images?"""

import tempfile
from pathlib import Path

import numpy as np
from cases import DRAWS
from common import bare, outputs, report, success

import surgery
from surgery import trains

TEST_IMAGES = 400
TARGETS = {200: 99, 30: 97}


def measure(model: surgery.Model, concept: str, per_side: int, draw: int, out: Path) -> float:
    """Any verdict but `used` counts as no success at all."""
    drawn = trains.balanced(concept, per_side, seed=100 + draw)
    samples = surgery.from_arrays(
        model, {"image": drawn.inputs()}, {concept: drawn.labels[concept]}
    )
    if surgery.inject(model, samples, out).concepts[concept].verdict != "used":
        return 0
    test = trains.generate(TEST_IMAGES, seed=200 + draw)
    expected = [test.expected(concept, state) for state in (True, False)]
    return success(bare(out), {"image": test.inputs()}, concept, test.labels["TypeA"], expected)


def main() -> None:
    model = surgery.trains_model()
    test = trains.generate(4000, seed=300)
    scores = np.concatenate(outputs(bare(model.path), {"image": test.inputs()}, 16))
    report("Accuracy, %", 100 * np.mean(scores.argmax(1) == test.labels["TypeA"]), least=99)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "switched.onnx")
        for per_side, target in TARGETS.items():
            means = []
            for concept in trains.RELEVANT:
                draws = [measure(model, concept, per_side, draw, out) for draw in range(DRAWS)]
                means.append(100 * np.mean(draws))
                report(f"  {concept}", means[-1])
            report(f"Success with {per_side} + {per_side} samples, %", np.mean(means), least=target)


if __name__ == "__main__":
    main()
