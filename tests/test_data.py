import json

import numpy as np
import onnx
import pytest
from PIL import Image
from toys import picture_model, two_bits

import surgery
from surgery.data.table import read_table

CLEAN = "image,Red\npics/0.png,1\npics/1.png,0\npics/2.png,\n"


@pytest.fixture
def model(tmp_path):
    (tmp_path / "pics").mkdir()
    for n in range(3):
        Image.new("RGB", (6, 4), (50 * n, 10, 255)).save(tmp_path / f"pics/{n}.png")
    return picture_model(tmp_path / "model.onnx")


def read(model, text, preprocess="unit"):
    path = model.path.with_name("samples.csv")
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return surgery.read_samples(model, path, ["Red"], preprocess=preprocess)


def first_input(model, image, name="one.png", preprocess="raw", **saving):
    image.save(model.path.with_name(name), **saving)
    return read(model, f"image,Red\n{name},1\n", preprocess).take(np.array([0]))["image"][0]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("\n", ",,\n") + ",,,\n",
        CLEAN.replace("\n", "\n\n"),
        "My samples,\n,\n" + CLEAN,
        "My samples\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",1", ",1.00E+00").replace(",\n", ",NA\n"),
        CLEAN.replace("Red", "RED").replace(",1", ",Yes").replace(",0", ",FALSE"),
        '"Red","file"\n"1.0","pics/0.png"\n"n","pics/1.png"\n"","pics/2.png"',
    ],
)
def test_a_table_as_people_save_it(model, text):
    samples = read(model, text)
    assert samples.concepts["Red"].tolist() == [1, -1, 0]
    values = samples.take(np.arange(3))["image"]
    np.testing.assert_allclose(values[:, :, 0, 0] * 255, [[50 * n, 10, 255] for n in range(3)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no samples"),
        ("image,Red\n", "has no samples"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace(",0", ",maybe"), "'maybe' in line 3"),
        (CLEAN.replace(",0", ",0,1"), "Line 3 .* has 3 cells"),
        (CLEAN.replace("Red", "Rod"), "no concept 'Red' .* Nearest: 'Rod'"),
        (CLEAN.replace("pics/1.png", ""), "no image path in line 3"),
        (CLEAN.replace("1.png", "9.png"), "no image file .*9.png"),
        (CLEAN.replace(".png", ""), "No column .* image paths"),
        ("image,Red,Red\npics/0.png,1,0\n", "several columns for 'Red'"),
        ("a,b,Red\npics/0.png,pics/1.png,1\n", "Several columns .* image paths"),
    ],
)
def test_a_bad_table_names_its_fault(model, text, message):
    with pytest.raises(surgery.SurgeryError, match=message):
        read(model, text)


def test_folders_skip_stray_files_and_include_inner_folders(model, tmp_path):
    inner = tmp_path / "other/inner"
    inner.mkdir(parents=True)
    Image.new("RGB", (9, 9)).save(inner / "A.JPG")
    for stray in (".DS_Store", "._A.JPG", "notes.txt"):
        (inner / stray).write_text("not a picture")
    samples = surgery.read_folders(model, tmp_path / "pics", inner.parent, "Red", preprocess="unit")
    assert samples.concepts["Red"].tolist() == [1, 1, 1, -1]
    assert samples.take(np.arange(4))["image"].shape == (4, 3, 4, 6)


def test_a_repeated_sample_counts_once_and_may_not_change_sides(model):
    assert read(model, CLEAN + "pics/0.png,1\n").sides(1)["Red"].tolist() == [1, -1, 0, 0]
    model.path.with_name("copy.png").write_bytes((model.path.parent / "pics/0.png").read_bytes())
    with pytest.raises(
        surgery.SurgeryError, match=r"pics/0\.png and copy\.png are the same sample"
    ):
        read(model, CLEAN + "copy.png,0\n").sides(1)


@pytest.mark.parametrize(
    ("mode", "colour", "name", "expected"),
    [
        ("L", 100, "a.png", [100, 100, 100]),
        ("I;16", 100 * 257, "a.png", [100, 100, 100]),
        ("RGBA", (0, 0, 0, 0), "a.png", [255, 255, 255]),
        ("RGBA", (9, 8, 7, 255), "a.png", [9, 8, 7]),
        ("P", (9, 8, 7), "a.gif", [9, 8, 7]),
        ("CMYK", (0, 255, 255, 0), "a.tif", [255, 0, 0]),
    ],
)
def test_image_modes(model, mode, colour, name, expected):
    assert first_input(model, Image.new(mode, (6, 4), colour), name)[:, 0, 0].tolist() == expected


def test_exif_rotation_and_channels_last(model, tmp_path):
    upright = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6  # the viewer turns it clockwise
    last = picture_model(tmp_path / "last.onnx", "N, 4, 6, 3")
    stored = Image.fromarray(np.rot90(upright))
    np.testing.assert_array_equal(first_input(last, stored, exif=exif), upright)
    np.testing.assert_array_equal(first_input(model, stored, exif=exif), upright.transpose(2, 0, 1))


def test_imagenet_resizes_the_shorter_side_crops_and_normalises(tmp_path):
    model = picture_model(tmp_path / "model.onnx", "N, 3, 224, 224")
    pixels = np.random.default_rng(0).integers(0, 256, (256, 300, 3), np.uint8)
    expected = (pixels[16:240, 38:262] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    found = first_input(model, Image.fromarray(pixels), preprocess="imagenet")
    np.testing.assert_allclose(found, expected.transpose(2, 0, 1), atol=1e-5)


def test_preprocessing_is_asked_for_unless_it_lies_beside_the_model(model):
    with pytest.raises(surgery.SurgeryError, match="does not say how to preprocess"):
        read(model, CLEAN, None)
    config = {"size": {"height": 4, "width": 6}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    model.path.with_name("preprocessor_config.json").write_text(json.dumps(config))
    assert read(model, CLEAN, None).take(np.array([0]))["image"][0, ::2, 0, 0].tolist() == [-1, 1]
    model.path.with_name("preprocessor_config.json").write_text(json.dumps(config | {"size": 8}))
    with pytest.raises(surgery.SurgeryError, match="images of 8 x 8, and the model takes 4 x 6"):
        read(model, CLEAN, None)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.zeros((3, 5))}, r"shape \[3, 5\], and the model takes \[N, 4\]"),
        ({"x": np.zeros((2, 4))}, "'x' has 2, 'A' has 3"),
        ({"x": np.full((3, 4), "a")}, "cannot take"),
        ({"x": np.zeros((3, 4), object)}, "never unpickled"),
        ({"X": np.zeros((3, 4))}, "Nearest: 'X'"),
        ({"x": np.zeros((3, 4)), "A": np.arange(3)}, "the value '2' in sample 2"),
        ({"x": np.zeros((3, 4)), "A": np.zeros((3, 2))}, "one yes or no for each sample"),
    ],
)
def test_a_bad_npz_names_its_fault(tmp_path, arrays, message):
    np.savez(tmp_path / "samples.npz", **{"A": np.ones(3, bool)} | arrays)
    with pytest.raises(surgery.SurgeryError, match=message):
        surgery.read_samples(two_bits(tmp_path / "m.onnx"), tmp_path / "samples.npz", ["A"])


@pytest.mark.parametrize(
    ("preset", "expected"),
    [("keras", [-1, 1, -0.6]), ("keras-bgr", [51 - 103.939, 255 - 116.779, -123.68])],
)
def test_keras_presets(model, preset, expected):
    found = first_input(model, Image.new("RGB", (6, 4), (0, 255, 51)), preprocess=preset)
    np.testing.assert_allclose(found[:, 0, 0], expected, atol=1e-4)


def test_an_ultralytics_model_letterboxes_by_itself(model):
    onnx.helper.set_model_props(model.proto, {"author": "Ultralytics", "imgsz": "[4, 6]"})
    found = first_input(model, Image.new("RGB", (10, 20), "white"), preprocess=None)
    np.testing.assert_allclose(found[0] * 255, [[114, 114, 255, 255, 114, 114]] * 4)


@pytest.mark.parametrize(
    ("size", "message"), [((14_000, 14_000), "exceeds limit"), ((1, 900), "200 times")]
)
def test_images_past_the_limits_are_refused(model, size, message):
    with pytest.raises(surgery.SurgeryError, match=message):
        first_input(model, Image.new("1", size))


@pytest.mark.parametrize(
    "text",
    ["text\none\ntwo; three\nfour; five\nsix", ",text\n0,one\n1,two; three\n2,four; five\n3,six"],
)
def test_no_row_of_a_single_column_is_taken_for_a_title(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    assert read_table(tmp_path / "t.csv").columns == [["one", "two; three", "four; five", "six"]]
