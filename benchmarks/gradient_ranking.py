"""Would `inject` do better far from the output, were its candidates ranked by gradient?

The trial reorders ten times as many candidates by how much each is expected to lower the predicted
class on the samples that disagree with the switch, less what it does to those that agree.
"""

import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from common import data_folder, report

import surgery
from surgery.concepts import selection
from surgery.concepts import thresholds as limits
from surgery.concepts.bench import Bench
from surgery.concepts.ranking import Ranking, rank_candidates
from surgery.concepts.strata import SIDES, Strata

SITES, CONCEPTS, DRAWS = (
    ("/14/MaxPool_output_0", "/21/MaxPool_output_0"),
    ("BlackBand", "BlackSymbol"),
    2,
)


def measure(
    model: surgery.Model, samples: surgery.Samples, site: str, by_gradient: bool, out: Path
) -> None:
    def ranked(bench: Bench, fit: Strata, count: int, *others: object) -> Ranking:
        ranking = rank_candidates(bench, fit, 10 * count, *others)
        slopes, gains = gradients[fit.rows][:, ranking.indexes], np.zeros(len(ranking))
        for side, values in zip(SIDES, ranking.values(fit), strict=True):
            lost = slopes * (ranking.activations[fit.rows] - values)
            agrees = fit.labels == side
            gains += lost[~agrees].mean(axis=0) - limits.SIDE_EFFECT_COST * lost[agrees].mean(
                axis=0
            )
        return ranking[np.argsort(-gains)[:count]]

    start, findings = time.perf_counter(), []
    for seed in range(DRAWS):
        if by_gradient:
            found = surgery.explain(model, samples, "gradient", site=site)
            gradients = found.values[site].reshape(len(samples), -1)
        with mock.patch.object(
            selection, "rank_candidates", ranked if by_gradient else rank_candidates
        ):
            method = surgery.Method("neurons")
            findings += surgery.inject(
                model, samples, out, sites=[site], method=method, seed=seed
            ).concepts.values()
    responses = [side for own in findings for side in (own.present, own.absent)]
    print(site, "by gradient" if by_gradient else "by overlap", [own.verdict for own in findings])
    report(
        "  decisions changed where wanted",
        np.mean([r.flipped.share if r else 0 for r in responses]),
    )
    report("  side effects", np.mean([r.side_effect.share if r else 0 for r in responses]))
    report("  seconds for each inject", (time.perf_counter() - start) / DRAWS)


def main() -> None:
    model = surgery.load(data_folder() / "models/signs.onnx")
    table = data_folder() / "data/signs/train.csv"
    samples = surgery.read_samples(model, table, CONCEPTS, preprocess="unit")
    with tempfile.TemporaryDirectory() as folder:
        for site in SITES:
            for by_gradient in (False, True):
                measure(model, samples, site, by_gradient, Path(folder, "out.onnx"))


if __name__ == "__main__":
    main()
