"""Models and data that are not part of the repository."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from toys import bare

import surgery
from surgery.graph.record import without_switches

AWKWARD = sorted(Path(os.environ.get("SURGERY_DATA", "unset")).absolute().glob("awkward/models/*"))


@pytest.mark.parametrize("planted", [False, True])
@pytest.mark.parametrize("folder", AWKWARD or [None], ids=lambda folder: folder and folder.name)
def test_awkward_models(shared, folder, planted, tmp_path):
    about = json.loads((folder / "about.json").read_text())
    sites = [about["planted"]["tensor"]] if planted else []
    model, out = surgery.load(folder / "model.onnx"), tmp_path / "out.onnx"
    samples = surgery.read_samples(model, folder / "samples.npz", ["concept"])
    assert all(surgery.inspect(model).sites.values())
    assert surgery.scan(model, samples, sites=sites).concepts["concept"].top(1)[0].score > 0.95
    exposed = surgery.expose(model, out, sites)
    onnx.checker.check_model(out)
    assert [value.name for value in bare(out).get_outputs()][-len(exposed) :] == exposed

    surgery.inject(model, samples, out, sites=sites)
    onnx.checker.check_model(out)
    switched = surgery.load(out)
    for state in (True, False):
        assert (surgery.run(switched, samples, {"concept": state}).predicted == state).sum() >= 60
    assert without_switches(switched).metadata == model.metadata
    arrays = samples.take(np.arange(about["only_batch_size"] or 64))
    feeds = {
        name: np.moveaxis(arrays[name], 0, axis) for name, axis in about["sample_axis"].items()
    }
    np.testing.assert_equal(*(bare(p, optimise=False).run(None, feeds) for p in (out, model.path)))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("empty", "is empty (0 bytes)"),
        ("truncated", "cut short or corrupt"),
        ("lfs_pointer", "git lfs pull"),
        ("ort_format", "ORT format"),
        ("pytorch_zip", "PyTorch checkpoint"),
        ("missing_external_data", "'missing.bin' is not beside the model"),
        ("escaping_data_path", "'../x.bin' leaves the model's folder"),
        ("unknown_custom_op", "no operator 'Mystery' in domain 'com.example'"),
    ],
)
def test_files_to_refuse(shared, cli, name, message):
    result = cli("inspect", shared / f"awkward/refuse/{name}.onnx")
    assert result.exit_code == 1 and message in result.stderr


def test_traffic_signs(shared, tmp_path):
    model, signs = surgery.load(shared / "models/signs.onnx"), shared / "data/signs"
    concepts = ["BlackSymbol", "BlackBand"]
    train = surgery.read_samples(model, signs / "train.csv", concepts, preprocess="unit")
    result = surgery.inject(model, train, tmp_path / "out.onnx")
    assert [finding.verdict for finding in result.concepts.values()] == ["used", "used"]
    switched = surgery.load(result.path)
    test = surgery.read_samples(switched, signs / "test.csv", concepts)
    predicted = surgery.run(switched, test, {"BlackBand": True}).predicted
    assert np.mean(predicted == 2 + (test.concepts["BlackSymbol"] > 0)) >= 0.98
