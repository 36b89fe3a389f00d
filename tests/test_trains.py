import itertools

import numpy as np
import pytest
from toys import bare

import surgery
from surgery import trains
from surgery.trains import Wagon

PASSENGER, FREIGHT, EMPTY = Wagon("passenger"), Wagon("freight"), Wagon("empty")
ARMOURED = Wagon("empty", reinforced=True)


@pytest.mark.parametrize(
    ("train", "types"),
    [
        ((EMPTY, ARMOURED), {"EmptyTrain", "TypeA"}),
        ((PASSENGER, ARMOURED), {"WarTrain", "TypeA", "RuralTrain", "TypeC"}),
        ((Wagon("passenger", long=True), EMPTY), {"PassengerTrain", "TypeB"}),
        ((FREIGHT, FREIGHT), set()),
        ((FREIGHT, FREIGHT, PASSENGER), {"LongFreightTrain", "TypeB"}),
        ((FREIGHT, Wagon("empty", long=True), PASSENGER), {"MixedTrain", "TypeC"}),
    ],
)
def test_rules(train, types):
    has = trains.labels(train)
    assert {name for name in has if has[name] and ("Train" in name or "Type" in name)} == types


@pytest.mark.parametrize(
    ("train", "concept", "present", "type_a"),
    [
        ((EMPTY,), "PassengerCar", True, False),  # no longer empty, and not reinforced
        ((ARMOURED,), "PassengerCar", True, True),  # a war train
        ((PASSENGER, ARMOURED), "PassengerCar", False, False),
        ((PASSENGER,), "ReinforcedCar", True, True),
        ((ARMOURED,), "ReinforcedCar", False, True),
        ((ARMOURED,), "EmptyTrain", False, False),
        ((FREIGHT,), "WarTrain", True, True),
        ((EMPTY,), "WarTrain", False, True),
        ((FREIGHT,), "OpenRoofCar", True, False),
    ],
)
def test_switched_class(train, concept, present, type_a):
    assert trains.switched(train, concept, present)["TypeA"] is type_a


def test_switching_a_concept_to_what_it_is_changes_nothing():
    for train, concept in itertools.product(trains.generate(200).trains, trains.CONCEPTS):
        has = trains.labels(train)
        assert trains.switched(train, concept, has[concept]) == has


def test_draws_are_seeded_and_balanced():
    one, again, other = (trains.balanced("WarTrain", 5, seed) for seed in (1, 1, 2))
    assert one.labels["WarTrain"].tolist() == [True] * 5 + [False] * 5
    assert np.array_equal(one.pictures, again.pictures)
    assert not np.array_equal(one.pictures, other.pictures)


def test_the_bundled_model_is_small_and_accurate():
    path, test = surgery.trains_model().path, trains.generate(400, seed=11)
    predicted = bare(path).run(None, {"image": test.inputs()})[0].argmax(axis=1)
    assert path.stat().st_size < 2e6
    assert np.mean(predicted == test.labels["TypeA"]) >= 0.99


def test_the_demo_switches_follow_the_rules_in_bare_onnxruntime(demo):
    assert demo.injection.refused == ["OpenRoofCar"]
    session, test = bare(demo.injection.path), trains.generate(60, seed=12)
    for concept, position in itertools.product(trains.RELEVANT, (1, -1)):
        feeds = {"image": test.inputs(), f"switch_{concept}": np.array([position])}
        predicted = session.run(None, feeds)[0].argmax(axis=1)
        assert demo.injection.concepts[concept].verdict == "used"
        assert np.mean(predicted == test.expected(concept, position > 0)) >= 0.95


def test_the_demo_does_not_overwrite_other_files(tmp_path):
    (tmp_path / "trains.csv").write_text("mine")
    with pytest.raises(surgery.SurgeryError, match="would overwrite"):
        surgery.demo(tmp_path)
    assert (tmp_path / "trains.csv").read_text() == "mine"
