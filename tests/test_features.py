import numpy as np
import onnx
import polars
import pytest
from toys import build, two_bits, two_bits_data

import surgery

FEATURES = ["a", "b", "c", "d"]
CLEAN = "d,c,b,a,job\n4,3,2,1.5,Cook\n8,7,6,-5.25,Trinidad and Tobago\n0,0,0,0,\n"
VALUES = [[1.5, 2, 3, 4], [-5.25, 6, 7, 8], [0, 0, 0, 0]]


@pytest.fixture
def model(tmp_path):
    return two_bits(tmp_path / "model.onnx")


def read(model, text, *concepts, features=FEATURES):
    path = model.path.with_name("rows.csv")
    path.write_text(text)
    return surgery.read_samples(model, path, concepts, features=features)


@pytest.mark.parametrize("text", [CLEAN, CLEAN.upper(), CLEAN.replace(",", ";").replace(".", ",")])
def test_columns_go_in_the_given_order(model, text):
    assert read(model, text).take(np.arange(3))["x"].tolist() == VALUES


def test_parquet(model, tmp_path):
    frame = polars.read_csv(CLEAN.encode()).with_columns(Yes=polars.Series([True, False, None]))
    frame.write_parquet(tmp_path / "rows.parquet")
    samples = surgery.read_samples(model, tmp_path / "rows.parquet", ["Yes"], features=FEATURES)
    assert samples.take(np.arange(3))["x"].tolist() == VALUES
    assert samples.concepts["Yes"].tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("text", "features", "message"),
    [
        (CLEAN, (), "cannot be guessed"),
        (CLEAN, FEATURES[:3], "3 features were named, and the model takes 4"),
        (CLEAN.replace("8,7", "8,"), FEATURES, "'c' has no value in line 3"),
        (CLEAN.replace("8,7", "8,$7"), FEATURES, "line 3 .* not a plain number"),
        (CLEAN.replace("8,7", '8,"7,000"'), FEATURES, "thousands separator"),
        (CLEAN.replace(",", ";").replace("8;7", "8;7.000"), FEATURES, "thousands separator"),
    ],
)
def test_doubtful_features_are_refused(model, text, features, message):
    with pytest.raises(surgery.SurgeryError, match=message):
        read(model, text, features=features)


@pytest.mark.parametrize(
    ("condition", "labels"),
    [
        ("a>=1.5", [1, -1, -1]),
        ("a < 0", [-1, 1, -1]),
        ("d!=4", [-1, 1, 1]),
        ("job==cook", [1, -1, 0]),
        ("job=Trinidad and Tobago and b>1", [-1, 1, -1]),
    ],
)
def test_concepts_from_columns(model, condition, labels):
    assert read(model, CLEAN, f"Mine={condition}").concepts["Mine"].tolist() == labels


@pytest.mark.parametrize(
    ("concept", "message"),
    [("a>=1", "Write a name"), ("X=a>old", "compares numbers"), ("X=job==Cok", "Nearest: 'Cook'")],
)
def test_bad_conditions(model, concept, message):
    with pytest.raises(surgery.SurgeryError, match=message):
        read(model, CLEAN, concept)


def test_the_switched_file_stores_the_order(model, tmp_path):
    x, has = two_bits_data()
    text = "d,c,b,a\n" + "".join(",".join(map(str, row[::-1])) + "\n" for row in x)
    surgery.inject(model, read(model, text, "A=a>0"), tmp_path / "out.onnx")
    switched = surgery.load(tmp_path / "out.onnx")
    result = surgery.run(switched, read(switched, text, features=()), {"A": True})
    np.testing.assert_array_equal(result.predicted, 1 + 2 * has["B"])


def test_categories_are_spelled_as_the_model_knows_them(tmp_path):
    text = """g (string[N] job) => (float[N, 2] y) {
        y = ai.onnx.ml.OneHotEncoder<cats_strings = [" Cook", "Pilot"]>(job)
    }"""
    model = build(tmp_path / "m.onnx", text)
    model.proto.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 1))
    samples = read(model, "job\nPILOT\ncook\nother\n", features=())
    assert samples.take(np.arange(3))["job"].tolist() == ["Pilot", " Cook", "other"]
    with pytest.raises(surgery.SurgeryError, match="knows none of the values"):
        read(model, "job\n1\n2\n", features=())
    with pytest.raises(surgery.SurgeryError, match=r"no hidden neurons.*`run`"):
        surgery.scan(model, samples)
    assert surgery.run(model, samples).predicted[:2].tolist() == [1, 0]


def test_npy_is_read_but_never_unpickled(model, tmp_path):
    np.save(tmp_path / "x.npy", np.array(VALUES))
    assert (
        surgery.read_samples(model, tmp_path / "x.npy").take(np.arange(3))["x"].tolist() == VALUES
    )
    np.save(tmp_path / "objects.npy", np.array(VALUES, object))
    with pytest.raises(surgery.SurgeryError, match="never unpickled"):
        surgery.read_samples(model, tmp_path / "objects.npy")


def test_a_scikit_learn_pipeline(shared, tmp_path):
    model, table = surgery.load(shared / "models/adult.onnx"), shared / "data/adult/concepts.csv"
    samples = surgery.read_samples(model, table, ["Married"], label="income")
    score = surgery.accuracy(model, samples)
    assert score.right / score.total > 0.8
    surgery.inject(
        model,
        samples,
        tmp_path / "out.onnx",
        sites=["next_activations"],
        method=surgery.Method(neurons=20),
    )
    switched = surgery.load(tmp_path / "out.onnx")
    present, absent = (surgery.run(switched, samples, {"Married": on}) for on in (True, False))
    assert present.readout.classes == ("<=50K", ">50K")
    assert present.headline.mean() > absent.headline.mean() + 0.05
