"""Does switching a misperceived concept mend the model's errors, and at what cost?"""

import tempfile
from pathlib import Path

import numpy as np
from cases import DRAWS, RIDGEBACK, blurred_trains, other_dogs, train_samples
from common import data_folder, report

import surgery
from surgery import trains


def false_negatives(draws: int) -> dict[str, np.ndarray]:
    """For each concept, the missed TypeA trains in which it was misperceived: mended, and all."""
    model, counts = surgery.trains_model(), {name: np.zeros(2) for name in trains.RELEVANT}
    for draw in range(draws):
        samples = train_samples(model, trains.generate(900, 700 + draw), trains.RELEVANT, 200)
        result = surgery.diagnose(model, samples, test=blurred_trains(model, 1000, 750 + draw))
        for own in result.corrections:
            if own.present and own.label == "TypeA" and own.misperceived:
                mended = own.switch.of_misperceived.count if own.switch else 0
                counts[own.concept] += mended, own.misperceived.count
    return counts


def main() -> None:
    for name, (mended, missed) in false_negatives(DRAWS).items():
        if missed:
            report(
                f"{name}: mended of {missed / DRAWS:g} a draw, %", 100 * mended / missed, least=97
            )

    shared, figures = data_folder(), []
    model, dogs = surgery.load(shared / "models/mobilenetv2.onnx"), shared / "data/dogs"
    samples = surgery.read_samples(
        model, dogs / "concept.csv", ["Ridgeback"], preprocess="imagenet"
    )
    with tempfile.TemporaryDirectory() as folder:
        test = other_dogs(model, dogs, Path(folder))
    for seed in range(DRAWS):
        found = surgery.diagnose(model, samples, test=test, seed=seed).corrections
        own = next(own for own in found if own.present and own.label == str(RIDGEBACK))
        cures = (own.best, own.switch, own.bias)
        figures.append([(c.strength, 100 * c.mended.share, 100 * c.turned.share) for c in cures])
    print(f"{own.bias.mended.total} missed ridgebacks, {own.bias.turned.total} other dogs")
    names = ("The best within 5%, neurons", "The default switch, neurons", "A class bias")
    for name, (strength, mended, turned) in zip(names, np.mean(figures, axis=0), strict=True):
        report(name, strength)
        report("  mended, %", mended, least=65 if name == names[0] else None)
        report("  turned, %", turned, most=5 if name == names[0] else None)


if __name__ == "__main__":
    main()
