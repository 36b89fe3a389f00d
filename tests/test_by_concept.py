"""A switched file's concepts as the features."""

from pathlib import Path

import numpy as np
import pytest
from test_plans import by_orders
from toys import bare, two_bits, two_bits_data, two_bits_samples

import surgery
from surgery import Scoring


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def switched():
    model = two_bits(Path("m.onnx"))
    surgery.inject(model, two_bits_samples(model, "A", "B"), "s.onnx")
    return surgery.load("s.onnx")


def test_concepts_get_the_shapley_values_of_their_switches(switched):
    x, session = two_bits_data(8)[0], bare(switched.path)
    result = surgery.explain(switched, surgery.from_arrays(switched, {"x": x}), by_concept=True)
    for row in range(8):

        def worth(kept, row=row):
            feeds = {f"switch_{name}": np.array([0 if name in kept else -1]) for name in "AB"}
            return session.run(None, {"x": x, **feeds})[0][row, result.classes[row]]

        assert dict(result.features(row)) == pytest.approx(by_orders("AB", worth), abs=1e-5)
    overview = surgery.explain_global(
        switched, result.samples, by_concept=True, scoring=Scoring(target=3)
    )
    for own in overview.features:
        on = surgery.run(switched, result.samples, {own.name: True}).values[:, 3]
        assert own.expected == pytest.approx(on.mean(), abs=1e-5)


def test_a_baked_concept_is_no_feature_and_still_acts(switched):
    surgery.bake(switched, "b.onnx", {"B": True})
    model, x = surgery.load("b.onnx"), np.array([[1.5, -1.5, 0, 0]], "f4")
    result = surgery.explain(
        model, surgery.from_arrays(model, {"x": x}), "shapley", by_concept=True
    )
    assert list(result.values) == ["switch_A"] and result.classes.tolist() == [3]
