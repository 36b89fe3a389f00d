import shutil
import sys

import numpy as np
import onnx
import onnx.reference
import pytest
from toys import bare, build, two_bits, two_bits_data, two_bits_samples

import surgery
from surgery import trains
from surgery.graph import model as model_module

X, HAS = two_bits_data(seed=1)
ON, OFF = np.array([1]), np.array([0])


@pytest.fixture
def model(tmp_path):
    return two_bits(tmp_path / "model.onnx")


def injected(model, path, *concepts, **options):
    return surgery.load(
        surgery.inject(model, two_bits_samples(model, *concepts), path, **options).path
    )


def classes(session, **switches):
    return session.run(None, {"x": X, **switches})[0].argmax(axis=1).tolist()


def openvino(path):
    sys.modules["openvino.tools.ovc"] = None  # this converter sends telemetry when it is imported
    import openvino

    return openvino.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def test_required_switches_are_ordinary_inputs_and_stay_so(model, tmp_path):
    first = injected(model, tmp_path / "a.onnx", "A", required=True)
    both = injected(first, tmp_path / "ab.onnx", "B")
    onnx.checker.check_model(both.path, full_check=True)
    assert [value.name for value in bare(both.path).get_inputs()] == ["x", "switch_A", "switch_B"]
    expected = (1 + 2 * HAS["B"]).tolist()
    assert (
        classes(onnx.reference.ReferenceEvaluator(str(both.path)), switch_A=ON, switch_B=OFF)
        == expected
    )
    assert (
        surgery.run(both, surgery.from_arrays(both, {"x": X}), {"A": True}).predicted.tolist()
        == expected
    )


def test_baking_takes_the_input_away_and_keeps_the_other_switches(model, tmp_path, cli):
    injected(model, tmp_path / "ab.onnx", "A", "B")
    baked = tmp_path / "baked.onnx"
    assert cli("bake", tmp_path / "ab.onnx", "--set", "A=present", "-o", baked).exit_code == 0
    onnx.checker.check_model(baked, full_check=True)
    assert [value.name for value in onnx.load(baked).graph.input] == ["x", "switch_B"]
    assert classes(bare(baked)) == (1 + 2 * HAS["B"]).tolist()
    assert set(classes(bare(baked), switch_B=ON)) == {3}
    assert "baked present" in cli("inspect", baked).stdout
    again = injected(surgery.load(baked), tmp_path / "again.onnx", "B")
    assert again.path.read_bytes() == baked.read_bytes()
    with pytest.raises(surgery.SurgeryError, match="is baked"):
        surgery.run(again, two_bits_samples(model), {"A": False})


@pytest.mark.parametrize("required", [False, True])
@pytest.mark.parametrize("baked", [{}, {"A": False}])
def test_strip_gives_back_the_original_bytes(model, tmp_path, cli, required, baked):
    switched = injected(model, tmp_path / "ab.onnx", "A", "B")
    surgery.bake(switched, tmp_path / "baked.onnx", baked, required=required)
    assert cli("strip", tmp_path / "baked.onnx", "-o", tmp_path / "back.onnx").exit_code == 0
    assert (tmp_path / "back.onnx").read_bytes() == model.path.read_bytes()
    assert "has no switches" in cli("strip", model.path, "-o", tmp_path / "no.onnx").stderr


def test_openvino_agrees_with_onnxruntime(demo, tmp_path):
    switched, images = surgery.load(demo.injection.path), trains.generate(6, seed=13).inputs()
    rng = np.random.default_rng(0)
    switches = {f"switch_{name}": rng.integers(-1, 2, 6) for name in trains.RELEVANT}
    for path, given, meant in (
        (surgery.bake(switched, tmp_path / "required.onnx", {}, required=True), switches, switches),
        (
            surgery.bake(switched, tmp_path / "baked.onnx", {"WarTrain": True}),
            {},
            {"switch_WarTrain": ON},
        ),
        (switched.path, {}, {}),
    ):
        (expected,) = bare(switched.path).run(None, {"image": images, **meant})
        np.testing.assert_allclose(
            openvino(path)({"image": images, **given})[0], expected, atol=1e-3
        )


@pytest.mark.parametrize("layout", ["one file", "a file each", "links"])
def test_external_data_travels_with_the_switched_file(model, tmp_path, layout):
    source, out = tmp_path / "source", tmp_path / "out"
    source.mkdir(), out.mkdir()
    options = {
        "all_tensors_to_one_file": layout != "a file each",
        "location": "w",
        "size_threshold": 0,
    }
    onnx.save(onnx.load(model.path), source / "model.onnx", save_as_external_data=True, **options)
    if layout == "links":
        source.rename(tmp_path / "blobs"), source.mkdir()
        for name in ("model.onnx", "w"):
            (source / name).symlink_to(
                (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / f"{len(name)}")
            )
    (out / "s.onnx.data").write_text("another model's weights")
    with pytest.raises(surgery.SurgeryError, match="another model's weights"):
        injected(surgery.load(source), out / "s.onnx", "A")
    (out / "s.onnx.data").unlink()
    for _ in range(2):  # writing again must not append
        injected(surgery.load(source), out / "s.onnx", "A")
    shutil.rmtree(source)
    moved = out.rename(tmp_path / "moved")
    assert sorted(path.name for path in moved.iterdir()) == ["s.onnx", "s.onnx.data"]
    assert classes(bare(moved / "s.onnx"), switch_A=ON) == (1 + 2 * HAS["B"]).tolist()


def test_data_that_links_out_of_the_models_folder_is_refused(model, tmp_path):
    (tmp_path / "source").mkdir()
    path = tmp_path / "source/model.onnx"
    onnx.save(
        onnx.load(model.path), path, save_as_external_data=True, location="w", size_threshold=0
    )
    path.with_name("w").symlink_to(path.with_name("w").rename(tmp_path / "private"))
    with pytest.raises(surgery.SurgeryError, match="leaves the model's folder"):
        surgery.load(path)


def test_mapped_weights_give_the_same_scores_and_leave_nothing(monkeypatch):
    model = surgery.trains_model()
    samples = surgery.from_arrays(model, {"image": trains.generate(3).inputs()})
    expected = surgery.run(model, samples).values
    monkeypatch.setattr(model_module, "_HEAVY", 0)
    np.testing.assert_allclose(surgery.run(model, samples).values, expected, rtol=1e-5)
    folder = model.lightened().spilled.path
    assert not folder.exists()


def test_layers_inside_one_function(model, tmp_path):
    text = """g (float[N, 4] x) => (float[N, 4] logits) { logits = local.Net(x, first, second) }
    <domain: "local", opset_import: ["" : 17]>
    Net (x, a, b) => (y) {
        sums = MatMul(x, a)
        hidden = Relu(sums)
        y = MatMul(hidden, b)
    }"""
    weights = {w.name: onnx.numpy_helper.to_array(w) for w in model.proto.graph.initializer}
    wrapped = build(tmp_path / "wrapped.onnx", text, **weights)
    wrapped.proto.opset_import.append(onnx.helper.make_opsetid("local", 1))
    assert [site.size for site in surgery.inspect(wrapped).sites.values()] == [6]
    switched = injected(injected(wrapped, tmp_path / "a.onnx", "A"), tmp_path / "ab.onnx", "B")
    assert set(classes(bare(switched.path), switch_A=ON, switch_B=ON)) == {3}
    assert switched.proto.functions == wrapped.proto.functions
    assert onnx.load(surgery.strip(switched, tmp_path / "back.onnx")) == wrapped.proto


def test_nodes_out_of_order(model, tmp_path):
    proto = onnx.load(model.path)
    proto.graph.node.reverse()
    onnx.save(proto, tmp_path / "reversed.onnx")
    switched = injected(surgery.load(tmp_path / "reversed.onnx"), tmp_path / "a.onnx", "A")
    assert classes(bare(switched.path), switch_A=ON) == (1 + 2 * HAS["B"]).tolist()


def test_a_site_that_loses_its_axis_in_a_batch_of_one(model, tmp_path):
    text = """g (float[N, 4] x) => (float[N, 4] logits) {
        sums = MatMul(x, first)
        active = Relu(sums)
        hidden = Squeeze(active)
        logits = MatMul(hidden, second)
    }"""
    weights = {w.name: onnx.numpy_helper.to_array(w) for w in model.proto.graph.initializer}
    squeezing = build(tmp_path / "squeezing.onnx", text, **weights)
    session = bare(injected(squeezing, tmp_path / "a.onnx", "A").path)
    assert classes(session, switch_A=ON) == (1 + 2 * HAS["B"]).tolist()
    np.testing.assert_equal(*(s.run(None, {"x": X[:1]}) for s in (session, bare(squeezing.path))))
