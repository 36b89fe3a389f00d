import hashlib
import json

import numpy as np
import onnx
import pytest
from scipy.stats import binomtest
from toys import bare, build, two_bits, two_bits_data, two_bits_samples

import surgery
from surgery.concepts import chance
from surgery.concepts.evidence import Share
from surgery.concepts.strata import Strata
from surgery.graph import splice


@pytest.fixture
def model(tmp_path):
    return two_bits(tmp_path / "model.onnx")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "switched.onnx"


def decisions(path, x, **positions):
    switches = {f"switch_{name}": np.array([value]) for name, value in positions.items()}
    return bare(path).run(None, {"x": x, **switches})[0].argmax(axis=1)


def test_each_switch_moves_its_own_bit_alone_and_together(model, out):
    result = surgery.inject(model, two_bits_samples(model, "A", "B"), out)
    assert [finding.verdict for finding in result.concepts.values()] == ["used", "used"]
    x, labels = two_bits_data(seed=1)
    np.testing.assert_array_equal(decisions(out, x, A=1), 1 + 2 * labels["B"])
    np.testing.assert_array_equal(decisions(out, x, B=-1), labels["A"])
    assert set(decisions(out, x, A=-1, B=1)) == {2}
    effect = result.concepts["A"].present.flipped
    assert effect.count == effect.total > 0


def test_a_concept_that_is_one_class_is_confounded_and_written(model, out):
    x, labels = two_bits_data(240)
    samples = surgery.from_arrays(model, {"x": x}, {"Both": labels["A"] & labels["B"]})
    finding = surgery.inject(model, samples, out).concepts["Both"]
    assert finding.verdict == "confounded"
    assert "add samples of '3' where it is absent" in finding.reason
    assert set(decisions(out, x, Both=1)) == {3}


@pytest.mark.parametrize(
    ("concept", "verdict"), [("Ignored", "inconclusive"), ("Unseen", "not-detected")]
)
def test_nothing_is_written_without_a_sound_switch(model, out, concept, verdict):
    method = surgery.Method("neurons")
    result = surgery.inject(model, two_bits_samples(model, concept), out, method=method)
    assert (result.concepts[concept].verdict, result.refused, result.path) == (
        verdict,
        [concept],
        None,
    )
    assert list(out.parent.iterdir()) == [model.path]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("concept", ["Ignored", "Unseen"])
def test_a_concept_that_only_goes_with_the_class_is_never_used(model, out, concept, seed):
    x, labels = two_bits_data(1200, seed)
    kept = (labels[concept] == labels["A"]) | (np.random.default_rng(seed).random(1200) < 15 / 85)
    samples = surgery.from_arrays(model, {"x": x[kept]}, {concept: labels[concept][kept]})
    verdict = surgery.inject(model, samples, out, seed=seed).concepts[concept].verdict
    assert verdict in ("unused", "inconclusive")
    for position in (1, -1) if out.exists() else ():
        changed = decisions(out, x, **{concept: position}) != decisions(out, x)
        assert changed.mean() <= 0.01


def test_a_few_wrong_labels_do_not_block_a_switch(model, out):
    x, labels = two_bits_data(400)
    noisy = labels["A"] ^ (np.arange(400) % 50 == 0)
    surgery.inject(model, surgery.from_arrays(model, {"x": x}, {"A": noisy}), out)
    np.testing.assert_array_equal(decisions(out, x, A=1), 1 + 2 * labels["B"])


def test_a_concept_seen_only_in_early_layers_is_not_called_undetected(tmp_path, out):
    text = """g (float[N, 1, 4, 4] x) => (float[N, 2] y) {
        sums = Conv(x, kernels)
        early = Relu(sums)
        late = Conv(early, brightness)
        pooled = ReduceMean<axes = [2, 3], keepdims = 0>(late)
        y = MatMul(pooled, head)
    }"""
    ones = np.ones((2, 1, 1, 1))
    model = build(
        tmp_path / "m.onnx", text, kernels=ones, brightness=np.ones((1, 2, 1, 1)), head=[[1.0, -1]]
    )
    x = np.random.default_rng(0).uniform(1, 2, (200, 1, 4, 4)).astype(np.float32)
    left = np.arange(200) % 2 == 0
    x[left, 0, 0, 0] += 5  # a spot on the left or on the right: the mean cannot tell
    x[~left, 0, 0, 3] += 5
    finding = surgery.inject(
        model, surgery.from_arrays(model, {"x": x}, {"Left": left}), out
    ).concepts["Left"]
    assert finding.verdict == "inconclusive" and "before the last layers" in finding.reason


def test_the_same_seed_writes_the_same_bytes_whatever_the_order(model, tmp_path):
    paths = [tmp_path / f"{n}.onnx" for n in range(4)]
    surgery.inject(model, two_bits_samples(model, "A", "B"), paths[0])
    surgery.inject(model, two_bits_samples(model, "B"), paths[1])
    surgery.inject(surgery.load(paths[1]), two_bits_samples(model, "A"), paths[2])
    surgery.inject(surgery.load(paths[2]), two_bits_samples(model, "B"), paths[3])  # replaces it
    assert paths[0].read_bytes() == paths[2].read_bytes() == paths[3].read_bytes()


def test_the_file_keeps_the_original_and_records_the_switch(model, out):
    proto = onnx.load(model.path)
    proto.doc_string, proto.graph.node[1].doc_string = "about the model", "about a node"
    onnx.helper.set_model_props(proto, {"licence": "CC0"})
    onnx.save(proto, model.path)
    model = surgery.load(model.path)
    surgery.inject(model, two_bits_samples(model, "A"), out)

    written = onnx.load(out)
    assert written.doc_string == "about the model"
    assert "about a node" in [node.doc_string for node in written.graph.node]
    assert written.graph.output == proto.graph.output
    assert all(weight in written.graph.initializer for weight in proto.graph.initializer)
    assert [value.name for value in bare(out).get_inputs()] == ["x"]
    metadata = {entry.key: entry.value for entry in written.metadata_props}
    record = json.loads(metadata.pop("surgery"))
    assert metadata == {"licence": "CC0"}
    assert record["source_sha256"] == hashlib.sha256(model.path.read_bytes()).hexdigest()
    assert str(out.parent).encode() not in out.read_bytes()

    (concept,), (x, labels) = record["concepts"], two_bits_data()
    assert (record["format"], concept["verdict"], concept["neurons"]) == (
        1,
        "used",
        {"hidden": [0, 1]},
    )
    present = concept["values"]["hidden"]["present"]
    assert present == pytest.approx([np.median(x[labels["A"], 0]), 0], abs=0.1)


@pytest.mark.parametrize("batch", [1, 4])
def test_a_fixed_batch_size_gives_the_same_switch(model, tmp_path, out, batch):
    fixed = two_bits(tmp_path / "fixed.onnx", batch)
    surgery.inject(fixed, two_bits_samples(fixed, "A", count=161), out)
    x, labels = two_bits_data(batch, seed=1)
    np.testing.assert_array_equal(decisions(out, x, A=-1), 2 * labels["B"])
    predicted = surgery.run(
        surgery.load(out), two_bits_samples(fixed, count=7), {"A": True}
    ).predicted
    np.testing.assert_array_equal(predicted, 1 + 2 * two_bits_data(7)[1]["B"])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(splice._FLAGS[:, ::-1], "does not do what was measured"), (splice._FLAGS[::-1], "at 0")],
)
def test_a_faulty_splice_never_takes_the_name(model, out, monkeypatch, flags, cause):
    out.write_bytes(b"earlier")
    monkeypatch.setattr(splice, "_FLAGS", flags)
    with pytest.raises(surgery.SurgeryError, match=cause):
        surgery.inject(model, two_bits_samples(model, "A"), out, method=surgery.Method(neurons=2))
    assert out.read_bytes() == b"earlier" and set(out.parent.iterdir()) == {model.path, out}


@pytest.mark.parametrize("stage", ["Running the model", "Building switches", "Checking the file"])
def test_ctrl_c_leaves_no_draft_and_the_earlier_file(model, out, stage):
    def interrupt(now, done):
        if now == stage:
            raise KeyboardInterrupt

    out.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt):
        surgery.inject(model, two_bits_samples(model, "A"), out, progress=interrupt)
    assert out.read_bytes() == b"earlier" and set(out.parent.iterdir()) == {model.path, out}


def test_p_values_are_uniform_on_noise():
    rng = np.random.default_rng(0)
    labels = np.repeat([1, -1], 20)
    values = [
        chance.p_value(rng.random((40, 9)), labels, rng.random((40, 9)), labels, rng)
        for _ in range(100)
    ]
    assert 0.4 < np.mean(values) < 0.6 and min(values) > 0.001


@pytest.mark.parametrize(("changed", "total"), [(0, 8), (3, 16), (50, 50)])
def test_intervals_are_wilsons(changed, total):
    expected = binomtest(changed, total).proportion_ci(method="wilson")
    assert Share(changed, total).interval == pytest.approx(tuple(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("present", "absent", "expected"),
    [
        ([70, 15, 15, 0, 0], [1, 0, 0, 50, 49], (1, 0)),  # two lookalikes draw some away
        ([0, 50, 50, 0, 0], [100, 0, 0, 0, 0], (-1, 0)),
        ([60, 40, 0, 0, 0], [0, 0, 50, 50, 0], None),  # several classes share it
        ([85, 15, 0, 0, 0], [0, 100, 0, 0, 0], None),  # one class has both sides
    ],
)
def test_when_a_side_coincides_with_a_class(present, absent, expected):
    classes = np.repeat(np.tile(np.arange(5), 2), present + absent)
    assert Strata(np.arange(200), np.repeat([1, -1], 100), classes).coinciding() == expected


def test_true_classes_tell_a_shortcut_from_a_confound(model, out):
    """The model's class is just A, whatever the truth is."""
    x, labels = two_bits_data(300)
    x[:, 1] = -1

    def verdict(truth):
        samples = surgery.from_arrays(
            model, {"x": x}, {"A": labels["A"]}, columns={"t": truth}, label="t"
        )
        return surgery.inject(model, samples, out).concepts["A"].verdict

    assert verdict(labels["A"].astype(int)) == "confounded"
    assert verdict(labels["Unseen"].astype(int)) == "used"


def test_classes_with_codes_of_their_own_are_kept_apart_from_an_earlier_site(tmp_path, out):
    text = """g (float[N, 4, 1, 2] x) => (float[N, 4] y) {
        sums = Conv(x, first)
        early = Relu(sums)
        pairs = Conv(early, both, bias)
        codes = Relu(pairs)
        flat = Flatten(codes)
        y = MatMul(flat, same)
    }"""
    first = np.kron(np.eye(4), [[1], [-1]]).reshape(8, 4, 1, 1)
    both = np.zeros((4, 8, 1, 2))
    for label in range(4):
        both[label, [1 - label % 2, 3 - label // 2]] = 1
    weights = {"first": first, "both": both, "bias": [-3.0] * 4, "same": 5 * np.eye(4)}
    model, (x, labels) = build(tmp_path / "m.onnx", text, **weights), two_bits_data(300)
    x = np.repeat((np.sign(x) + x / 10)[..., None, None], 2, axis=3)
    result = surgery.inject(model, surgery.from_arrays(model, {"x": x}, {"A": labels["A"]}), out)
    assert list(result.concepts["A"].layers) == ["early"]
    np.testing.assert_array_equal(decisions(out, x, A=1), 1 + 2 * labels["B"])
