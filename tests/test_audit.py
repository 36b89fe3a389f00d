"""Relations, corrections and whole audits, on models whose workings are known."""

import json

import numpy as np
import pytest
from toys import build, two_bits, two_bits_data

import surgery


def chain(path, gate, carried, scale=1):
    """B is worked out from A and C, in the second layer. That may also carry A on."""
    first = np.hstack([np.eye(3), -np.eye(3)]) * 20
    both = [8, 8, 0, -8, -8, 0]
    second = np.array([both, [8 * carried, 0, 0, -8 * carried, 0, 0], [0, 0, 8, 0, 0, -8]]).T
    text = """chain (float[N, 3] x) => (float[N, 2] y) {
        sums = MatMul(x, first)
        early = Sigmoid(sums)
        later = Gemm(early, second, bias)
        squashed = Sigmoid(later)
        late = Mul(squashed, scale)
        y = Gemm(late, head, lean)
    }"""
    head = np.array([[-4 / scale, 4 / scale], [-1, 1], [0, 0]])
    bias = [-8.0 if gate == "and" else 8.0, 0, 0]
    weights = {"head": head, "lean": [3.0, -3], "scale": [float(scale), 1, 1]}
    return build(path, text, first=first, second=second * 1.0, bias=bias, **weights)


@pytest.mark.parametrize("gate", ["and", "or"])
@pytest.mark.parametrize("carried", [True, False])
@pytest.mark.parametrize("scale", [1, 10])
def test_a_feeds_b_and_b_does_not_feed_a(tmp_path, gate, carried, scale):
    model, x = chain(tmp_path / "m.onnx", gate, carried, scale), two_bits_data(400)[0][:, :3]
    a, c, noise = x.T > 0
    concepts = {"A": a, "B": a & c if gate == "and" else a | c, "Noise": noise}
    result = surgery.relate(model, surgery.from_arrays(model, {"x": x}, concepts))
    found = {(own.cause, own.present, own.concept) for own in result.found}
    assert found == {("A", True, "B"), ("A", False, "B")}
    assert result.found[0].changed.share == 1
    assert result.found[0].correlation == pytest.approx(np.corrcoef(a, concepts["B"])[0, 1])
    # Where nothing after B's neuron holds A, "no relation" would be an artefact.
    assert (("B", "A") in {(own.cause, own.concept) for own in result.tested}) == carried


def misled(model, count, seed):
    """One sample in five with A looks as if it had none."""
    x, labels = two_bits_data(count, seed)
    hidden = labels["A"] & (np.arange(count) % 5 == 0) & bool(seed)
    x[hidden, 0] *= -1
    columns = labels | {"truth": labels["A"] + 2 * labels["B"]}
    concepts = {name: labels[name] for name in "AB"}
    return surgery.from_arrays(model, {"x": x}, concepts, columns=columns, label="truth"), hidden


def test_errors_are_traced_to_the_misperceived_concept_and_set_beside_a_bias(tmp_path):
    model = two_bits(tmp_path / "m.onnx")
    (test, hidden), (samples, _) = misled(model, 400, 1), misled(model, 160, 0)
    result = surgery.diagnose(model, samples, test=test)
    assert (result.errors.count, result.errors.total) == (hidden.sum(), 400)
    for own in result.corrections:
        share = float(own.concept == "A")
        assert own.misperceived.share == own.switch.mended.share == share
    first, second = result.corrections[:2]
    assert first.misperceived.count + second.misperceived.count == hidden.sum()
    assert first.switch.turned.share == pytest.approx(0.5, abs=0.1)  # those with the same B

    scores, label = surgery.run(model, test).values, int(first.label)
    given = (np.log(scores) + (first.bias.strength + 1e-3) * np.eye(4)[label]).argmax(1) == label
    truth = np.array(test.labels, int)
    assert given[hidden & (truth == label)].sum() == first.bias.mended.count
    assert given[test.concepts["A"] < 0].sum() == first.bias.turned.count
    assert first.bias.turned.share <= 0.05


def test_diagnose_says_what_it_needs(tmp_path):
    model, (x, labels) = two_bits(tmp_path / "m.onnx"), two_bits_data()
    samples = surgery.from_arrays(model, {"x": x}, {"A": labels["A"]})
    with pytest.raises(surgery.SurgeryError, match="--label"):
        surgery.diagnose(model, samples)
    test = surgery.from_arrays(model, {"x": x}, columns={"truth": [0] * 160}, label="truth")
    with pytest.raises(surgery.SurgeryError, match="no labels for 'A'"):
        surgery.diagnose(model, samples, test=test)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    two_bits(tmp_path / "model.onnx")
    x, labels = two_bits_data(300)
    rare, truth = np.arange(300) < 3, labels["A"] + 2 * labels["B"]
    truth[::20] ^= 1
    np.savez("samples.npz", x=x, **labels, Rare=rare, truth=truth)
    return tmp_path


def audited(cli, folder, rules):
    (folder / "rules.toml").write_text(rules)
    result = cli(
        "audit", "model.onnx", "--samples", "samples.npz", "--rules", "rules.toml", "--json"
    )
    assert result.exit_code == 0 and "Left out" in result.stderr and "'Rare'" in result.stderr
    return json.loads(result.stdout)


def test_an_audit_takes_every_column_ranks_the_effects_and_widens_their_intervals(cli, folder):
    found = audited(cli, folder, 'ignore = ["Ignored", "Unseen"]')
    verdicts = {own["name"]: own["verdict"] for own in found["concepts"]}
    assert verdicts == {"A": "used", "B": "used", "Ignored": "unused", "Unseen": "not-detected"}
    assert found["effects"][-1]["concept"] == "Ignored"
    alone = {own["name"]: own["effect"] for own in found["concepts"]}
    for own in found["effects"][:2]:
        assert own["interval"][0] < alone[own["concept"]]["mean"]["interval"][0]
    assert not any(own["holds"] for own in found["relations"]["tested"])
    assert (found["breaches"], found["unchecked"]) == ([], ["Unseen"])


@pytest.mark.parametrize(
    ("rules", "broken"),
    [
        ('[classes]\n0 = "not A and not B"\n1 = "A and not B"\n2 = "not A and B"', set()),
        ('ignore = ["B"]', {"B"}),
        ('[classes]\n3 = "A"', {"A", "B"}),
        (
            '[classes]\n0 = "not A and not B"\n1 = "A and not B"\n2 = "Ignored and B"',
            {"A", "Ignored"},
        ),
    ],
)
def test_an_audit_lists_the_rules_that_the_model_breaks(cli, folder, rules, broken):
    concepts = {own["concept"] for own in audited(cli, folder, rules)["breaches"]}
    assert broken <= concepts and bool(broken) == bool(concepts)


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("audit model.onnx --label truth", "Ignored  unused"),
        ("relate model.onnx --concept A --concept B", "0 of the 4 tested hold"),
        ("diagnose model.onnx --label truth", "class bias of"),
        ("sweep model.onnx --concept A --method paper --metric accuracy", "where it already is"),
        ("evaluate out.onnx --concept A --rules rules.toml", "Success, by the rules: 100.0%"),
        ("evaluate out.onnx --together --rules rules.toml", "Together: 100.0%"),
        ("run out.onnx", "sees_B"),
    ],
)
def test_each_command_prints_a_table_or_json(cli, folder, command, phrase):
    (folder / "rules.toml").write_text(
        '[classes]\n0 = "not A and not B"\n1 = "A and not B"\n2 = "not A and B"'
    )
    inject = "inject model.onnx --samples samples.npz --concept A --concept B --probes -o out.onnx"
    assert cli(*inject.split()).exit_code == 0
    words = [*command.split(), "--samples", "samples.npz"]
    assert phrase in cli(*words).stdout
    assert json.loads(cli(*words, "--json").stdout, parse_constant=pytest.fail)


def test_features_that_share_neurons_are_not_related(tmp_path):
    text = """g (float[N, 2] x) => (float[N, 2] y) {
        sums = Gemm(x, mixing, lift)
        hidden = Relu(sums)
        y = MatMul(hidden, mixing)
    }"""
    model = build(tmp_path / "m.onnx", text, mixing=[[1.0, 3], [0, 1]], lift=[9.0, 9])
    x = two_bits_data(300)[0][:, :2]
    result = surgery.relate(
        model, surgery.from_arrays(model, {"x": x}, dict(zip("AC", x.T > 0, strict=True)))
    )
    assert len(result.tested) == 4 and not result.found


def test_a_model_that_follows_its_rules_breaks_none(tmp_path):
    model, x = chain(tmp_path / "m.onnx", "and", True), two_bits_data(400)[0][:, :3]
    a, c, _ = x.T > 0
    (tmp_path / "r.toml").write_text('[define]\nB = "A and C"\n[classes]\n1 = "B"')
    samples = surgery.from_arrays(model, {"x": x}, {"A": a, "B": a & c}, columns={"C": c})
    assert (
        surgery.audit(model, samples, rules=surgery.read_rules(tmp_path / "r.toml")).breaches == []
    )


def test_a_rule_must_spell_a_concept_as_it_is_called(cli, folder):
    (folder / "rules.toml").write_text('ignore = ["a"]')
    result = cli("audit", "model.onnx", "--samples", "samples.npz", "--rules", "rules.toml")
    assert result.exit_code == 1 and "write 'A'" in result.stderr


def test_editing_one_feature_is_not_seen_to_cause_another(shared):
    """A rare feature's large step would fool the probes of later layers."""
    model = surgery.load(shared / "models/adult.onnx")
    concepts = ["Loss=capital_loss>0", "Sales=occupation==Sales", "Black=race==Black"]
    concepts += ["Old=age>=62", "Adult=age>=30"]
    samples = surgery.read_samples(model, shared / "data/adult/test.csv", concepts)
    result = surgery.relate(model, samples)
    assert len(result.tested) == 40 and all(own.shared for own in result.found)
    assert {name for own in result.found for name in (own.cause, own.concept)} == {"Old", "Adult"}
