"""Peak memory with a model over 2 GB, laid out with links as in a Hugging Face cache."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
from common import bare, command, report
from onnx import TensorProto, helper

WIDTH, LAYERS = 4096, 34


def write_model(cache: Path) -> tuple[Path, float]:
    """A deep, wide network whose class is the sign of feature 0. Gives its folder, and its GB."""
    blobs, snapshot = cache / "blobs", cache / "snapshots/main"
    blobs.mkdir(parents=True)
    snapshot.mkdir(parents=True)
    first, last = np.zeros((8, WIDTH), np.float32), np.zeros((WIDTH, 2), np.float32)
    first[0, :2], last[0, 1], last[1, 0] = (1, -1), 4, 4
    nodes, weights = [], []
    with (blobs / "weights").open("wb") as file:
        for n, matrix in enumerate([first, *[np.eye(WIDTH, dtype=np.float32)] * LAYERS, last]):
            tensor = TensorProto(name=f"w{n}", data_type=TensorProto.FLOAT, dims=matrix.shape)
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": "model.onnx_data", "offset": file.tell(), "length": matrix.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(matrix.data)
            weights.append(tensor)
            nodes += [
                helper.make_node("MatMul", [f"h{n}", tensor.name], [f"sum{n}"]),
                helper.make_node("Relu", [f"sum{n}"], [f"h{n + 1}"]),
            ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", size])]
        for name, size in (("h0", 8), (f"sum{LAYERS + 1}", 2))
    ]
    graph = helper.make_graph(nodes[:-1], "large", *ends, weights)
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(proto, blobs / "graph", format="protobuf")
    (snapshot / "model.onnx").symlink_to("../../blobs/graph")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/weights")
    return snapshot, (blobs / "weights").stat().st_size / 1e9


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, size = write_model(folder / "cache")
        report("Weights, GB", size)
        x = np.random.default_rng(0).uniform(1, 2, (64, 8)).astype(np.float32)
        x[::2, 0] *= -1
        np.savez(folder / "samples.npz", h0=x, Positive=x[:, 0] > 0)
        (folder / "out").mkdir()
        out = folder / "out/switched.onnx"
        given = ("--samples", folder / "samples.npz", "--concept", "Positive", "-o", out)
        report(
            "inject, peak memory, x the weights",
            command("inject", model, *given)[1] / size,
            most=1.2,
        )
        shutil.rmtree(folder / "cache")
        moved = out.parent.rename(folder / "moved") / out.name
        _, peak = command("strip", moved, "-o", folder / "stripped.onnx")
        report("strip, peak memory, x the weights", peak / size, most=1.2)
        (scores,) = bare(moved).run(None, {"h0": x, "switch_Positive": np.array([1])})
        report(
            "After moving it, samples switched, %", 100 * scores.argmax(axis=1).mean(), least=100
        )


if __name__ == "__main__":
    main()
