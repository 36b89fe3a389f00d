import itertools

import numpy as np
import pytest
from toys import two_bits, two_bits_data

import surgery
from surgery import trains
from surgery.concepts.expected import rule_labels
from surgery.concepts.formulas import parse_formula
from surgery.trains.rules import switched


def read(tmp_path, text):
    path = tmp_path / "rules.toml"
    path.write_text(text, encoding="utf-8")
    return surgery.read_rules(path)


def random_formula(rng, depth=3):
    if not depth or rng.random() < 0.2:
        return rng.choice(["A", "B", "C"])
    one, other = random_formula(rng, depth - 1), random_formula(rng, depth - 1)
    return rng.choice([f"not {one}", f"{one} and {other}", f"{one} or {other}", f"({one})"])


@pytest.mark.parametrize("seed", range(20))
def test_a_formula_means_what_python_means_and_is_never_sure_by_guessing(seed):
    text = str(random_formula(np.random.default_rng(seed)))
    for values in itertools.product((-1, 0, 1), repeat=3):
        found = parse_formula(text).value(dict(zip("ABC", np.array(values)[:, None], strict=True)))
        fillings = itertools.product(*([v > 0] if v else [False, True] for v in values))
        possible = {eval(text, dict(zip("ABC", own, strict=True))) for own in fillings}
        assert {found[0] > 0} == possible if found[0] else 0 in values


def test_the_bundled_rules_agree_with_the_trains_own():
    rules, drawn = surgery.trains_rules(), trains.generate(60)
    labels = {name: np.where(drawn.labels[name], 1, -1) for name in rules.mentions}
    for name, side in itertools.product(trains.RELEVANT, (1, -1)):
        after = rules.switched(labels, {name: side})
        expected = [switched(train, name, side > 0) for train in drawn.trains]
        for other in (*trains.RELEVANT, "FreightWagon"):
            assert (after[other] > 0).tolist() == [own[other] for own in expected]
        assert ((rules.classes[0].formula.value(after) > 0) == drawn.expected(name, side > 0)).all()
    assert rules.settled({"EmptyTrain": 1, "WarTrain": 1}) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[define]\nA = "B"\n\nB = "not C"\nC = "A or D"', r"Line \d .*cycle: '.' needs '.' needs"),
        ('[define]\nA = "A and B"', "Line 2 .*cycle: 'A' needs 'A'"),
        ('[define]\nA = "B and not B"', "Line 2 .*'A' can never be present"),
        ('[define]\nA = "B"\n[implies]\nC = "B"\nA = "not B"', "Line 5 .*'A' can never be present"),
        ('[implies]\nA = "B"\nB = "C"\nC = "not A"', "Line 4 .*'A' can never be present"),
        ('[classes]\nx = "A"\ny = "A and B"', "Line 3 .*A and B would be of both classes"),
        ('ignore = ["A"]\n[classes]\nx = "A"', "Line 1 .*'A' is to be ignored"),
        ('[define]\nA = "B & C"', "Line 2 .*not a formula"),
        ('[define]\nA = "B # or C"', "Line 2 .*not a formula"),
        ("[define]\nA = \"__import__('os').getcwd()\"", "Line 2 .*not a formula"),
        ('[define]\nA = "' + "not " * 400 + 'B"', "Line 2 .*nested"),
        ("[define]\nA = true", "Line 2 .*a formula is text"),
        ('# rules\n[defines]\nA = "B"', "Line 2 .*no section 'defines'. Nearest: 'define'"),
        ('[define]\nA = "B"\nignore = ["C"]', "Line 3 .*above the first"),
        ('[define]\nA = "B"\nA = "C"', "not valid TOML.*line 3|end of document"),
        ("", "has no rules"),
        ('[define]\nA = "' + " or ".join(f"N{n}" for n in range(21)) + '"', "the limit is 20"),
    ],
)
def test_a_rules_file_that_cannot_be_right_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(surgery.SurgeryError, match=message):
        read(tmp_path, text)


@pytest.fixture
def samples(tmp_path):
    x, labels = two_bits_data(40)
    columns = labels | {"Both of them": labels["A"] & labels["B"]}
    return surgery.from_arrays(two_bits(tmp_path / "m.onnx"), {"x": x}, columns=columns)


def test_a_file_from_windows_with_a_quoted_name_reads(tmp_path, samples):
    rules = read(tmp_path, "\ufeff[define]\r\nNeither = \"not ('Both of them' or a)\"\r\n")
    assert (rule_labels(rules, samples)["Neither"] == -samples.concept("A")).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[define]\nC = "A"\nD = "A and Ignord"',
            "Line 3 .*no concept 'Ignord'.*Nearest: 'Ignored'",
        ),
        ('ignore = ["Unsen"]', "Line 1 .*no concept 'Unsen'"),
        ('[define]\n"Both of them" = "A or B"', r"Line 2 .*\d+ sample.* contradict .*sample \d"),
        ('[implies]\nA = "B"', "Line 2 .*contradict the rule for 'A'"),
    ],
)
def test_rules_must_fit_the_samples(tmp_path, samples, text, message):
    with pytest.raises(surgery.SurgeryError, match=message):
        rule_labels(read(tmp_path, text), samples)
