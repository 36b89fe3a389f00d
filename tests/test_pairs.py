import numpy as np
import pytest
from scipy.special import expit
from toys import spread, spread_data

import surgery
from surgery.data.pairs import read_originals
from surgery.data.table import read_table


def originals(tmp_path, text):
    path = tmp_path / "t.csv"
    path.write_text(text.replace(" ", "\n"))
    return read_originals(read_table(path), "of").tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,of b,a a, c,a d,", [1, 1, 1, 3]),
        ("id,of 1,1 2,1.0 3,", [0, 0, 2]),
        ("id,of 0,0 1,0 2,1 3,1", [0, 0, 2, 2]),  # numbered pairs, and not ids
        ("of,is_original x,0 x,1 x,0 y,0 y,0", [1, 1, 1, 3, 4]),
    ],
)
def test_each_way_to_name_an_original(tmp_path, text, expected):
    assert originals(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,of a, b,z", "pairs no rows.*'z' in line 3"),
        ("id,of a, b,a c,zz d,a", "'zz' in line 4 .* is not in the column 'id'"),
        ("id,of a, b,a c,b", "line 3 .* is itself an edit"),
        ("id,of a,x b,x c,x", "3 rows have 'x'.*not clear"),
        ("id,of a, b,", "is empty"),
    ],
)
def test_pairs_that_are_not_clear_are_refused(tmp_path, text, message):
    with pytest.raises(surgery.SurgeryError, match=message):
        originals(tmp_path, text)


def paired(model, count, seed):
    """The concept is a small step in a noisy feature, so that no probe reads it well."""
    rng = np.random.default_rng(seed)
    x, present = spread_data(count, seed)[0], rng.random(count) < 0.5
    x[:, 0] = rng.normal(0, 0.45, count) + present - 0.5
    edited = x.copy()
    edited[:, 0] += np.where(present, -1, 1)
    both, labels = np.vstack([x, edited]), np.concatenate([present, ~present])
    columns = {"of": np.tile(np.arange(count), 2)}
    true = expit(both[:, 0] + 2 * both[:, 1])
    samples = surgery.from_arrays(model, {"x": both}, {"C": labels}, columns=columns, pair="of")
    return samples, true[labels].mean() - true[~labels].mean()


@pytest.mark.parametrize("seed", range(3))
def test_pairs_give_a_switch_the_true_effect_where_labels_alone_give_none(tmp_path, seed):
    model, out = spread(tmp_path / "m.onnx", 1), tmp_path / "out.onnx"
    samples, _ = paired(model, 300, seed)
    alone = surgery.from_arrays(
        model, samples.take(np.arange(600)), {"C": samples.concepts["C"] > 0}
    )
    assert surgery.inject(model, alone, out).concepts["C"].verdict == "inconclusive"
    assert surgery.inject(model, samples, out).concepts["C"].verdict == "used"

    fresh, true = paired(model, 1000, seed + 10)
    found = surgery.evaluate(surgery.load(out), fresh).switches["C"]
    assert found.effect.pairs.value == pytest.approx(true, abs=1e-4)
    assert found.effect.mean.value == pytest.approx(true, abs=0.04)
    assert found.source == "pairs" and len(found.success.sets) == 4


def test_a_sample_and_its_edit_are_held_out_together(tmp_path):
    model = spread(tmp_path / "m.onnx", 1)
    finding = surgery.inject(model, paired(model, 200, 0)[0], tmp_path / "o.onnx").concepts["C"]
    assert 2 * finding.effect.pairs.count == finding.held_out == 100
