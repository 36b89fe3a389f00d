"""Kernel SHAP on the income model beside shap.KernelExplainer. Needs the `bench` extra.

Both get the same 100 background rows. shap calls one onnxruntime session, with categories coded as
numbers so that its own arrays are plain floats, and with its feature selection off.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import shap
from cases import read_rows, written
from common import bare, command, data_folder, report, seconds

import surgery
from surgery.graph.cut import cut

ROWS, BACKGROUND = 100, 100


def main() -> None:
    data, folder = data_folder(), Path(tempfile.mkdtemp())
    model, tables = surgery.load(data / "models/adult.onnx"), data / "data/adult"
    files = [
        written(folder / f"{name}.csv", read_rows(tables / f"{name}.csv")[500 : 500 + count])
        for name, count in (("test", ROWS), ("train", BACKGROUND))
    ]
    samples, background = (surgery.read_samples(model, own) for own in files)
    scoring = surgery.Scoring(target=1)

    def ours(method: str, **settings: int) -> np.ndarray:
        result = surgery.explain(
            model, samples, method, baseline=background, scoring=scoring, **settings
        )
        return np.hstack(list(result.values.values()))

    logit = surgery.run(model, samples).readout.tensor
    onnx.save(cut(model, [logit]).proto, folder / "logit.onnx")
    session, words, coded = bare(folder / "logit.onnx"), {}, []
    for name in samples.inputs.names:
        column = np.hstack([own.inputs.column(name) for own in (samples, background)])
        if column.dtype == object:
            words[name], column = np.unique(column, return_inverse=True)
        coded.append(column)
    x, others = np.split(np.column_stack(coded).astype(np.float32), [ROWS])

    def score(rows: np.ndarray) -> np.ndarray:
        columns = zip(samples.inputs.names, rows.T[..., np.newaxis], strict=True)
        feeds = {n: words[n][c.astype(int)] if n in words else c.astype("f4") for n, c in columns}
        return session.run(None, feeds)[0][:, 0]

    def theirs(count: int | str, rows: int = ROWS) -> np.ndarray:
        np.random.seed(0)
        explainer = shap.KernelExplainer(score, others)
        return explainer.shap_values(x[:rows], nsamples=count, l1_reg=False, silent=True)

    exact = ours("shapley")
    report(
        "shap with every coalition, from exact: the largest difference",
        abs(theirs(4096, 5) - exact[:5]).max(),
        most=1e-4,
    )

    def measured(what: str, work: Callable[[], np.ndarray]) -> tuple[float, float]:
        found = []
        spent = seconds(lambda: found.append(work()))
        report(
            f"{what}: {spent:.2f} s, error", error := np.sqrt(np.square(found[0] - exact).mean())
        )
        return spent, error

    own = {
        n: measured(f"kernel-shap, {n}", lambda n=n: ours("kernel-shap", evaluations=n))
        for n in (128, 192, 256, 768, 1072)
    }
    own[4096] = measured("shapley", lambda: ours("shapley"))
    for count in (256, "auto"):
        spent, error = measured(f"shap, {count}", lambda count=count: theirs(count))
        best = min(time for time, own_error in own.values() if own_error <= error)
        report("  x faster, at no larger an error", spent / best, least=5)
    for count in (100, 4000):
        words = (
            "explain",
            model.path,
            "--samples",
            files[0],
            "--baseline",
            files[1],
            "--method",
            "kernel-shap",
        )
        report(
            f"The command's peak memory at {count} evaluations, GB",
            command(*words, "--evaluations", count)[1],
        )


if __name__ == "__main__":
    main()
