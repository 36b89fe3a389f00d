"""What do switches cost, and change, while they are at 0?"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from common import Feeds, bare, best_batch, data_folder, decoded, outputs, report, seconds

import surgery
from surgery import trains

ROUNDS = 9


def unoptimised(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def compare(name: str, paths: tuple[Path, Path], feeds: Feeds) -> None:
    for label, load, limit in (("optimised", bare, 1e-5), ("unoptimised", unoptimised, 0)):
        before, after = (np.concatenate(outputs(load(path), feeds, 8)) for path in paths)
        report(f"{name}: largest difference, {label}", np.abs(after - before).max(), most=limit)

    # A session's threads spin after each run, and would slow the other's: one at a time, in turns.
    batch = best_batch(bare(paths[0]), feeds)

    def timed(path: Path) -> float:
        session = bare(path)
        outputs(session, {name: array[: 2 * batch] for name, array in feeds.items()}, batch)
        return seconds(partial(outputs, session, feeds, batch))

    ratios = [timed(paths[1]) / timed(paths[0]) for _ in range(ROUNDS)]
    report(f"{name}: idle, x plain (batches of {batch})", np.median(ratios), most=1.05)


def main() -> None:
    shared, drawn = data_folder(), trains.generate(400, seed=600)
    toy = surgery.trains_model()
    labels = {concept: drawn.labels[concept] for concept in trains.RELEVANT}
    cases = [(toy, surgery.from_arrays(toy, {"image": drawn.inputs()}, labels))]
    for name, table, concepts, how in (
        ("signs", "signs/train.csv", ["BlackSymbol", "BlackBand"], "unit"),
        ("mobilenetv2", "dogs/concept.csv", ["Ridgeback"], "imagenet"),
    ):
        model = surgery.load(shared / f"models/{name}.onnx")
        cases.append(
            (model, surgery.read_samples(model, shared / "data" / table, concepts, preprocess=how))
        )
    with tempfile.TemporaryDirectory() as folder:
        for model, samples in cases:
            out = Path(folder, model.path.name)
            if refused := surgery.inject(model, samples, out).refused:
                raise SystemExit(f"No switch for {refused}")
            compare(model.path.stem, (model.path, out), decoded(samples))


if __name__ == "__main__":
    main()
