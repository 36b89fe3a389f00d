import json

import numpy as np
import pytest
from scipy.special import softmax
from tokenizers import Tokenizer, models, pre_tokenizers
from toys import bare, build

import surgery

WORDS = ["[PAD]", "good", "bad", *"abcdefg"]
RNG = np.random.default_rng(0)
TABLE = RNG.normal(0, 0.2, (len(WORDS), 6))
TABLE[0], TABLE[1, 0], TABLE[2, 0] = 50, 9, -9  # padding would swamp everything
TEXTS = sorted(
    {" ".join([WORDS[1 + n % 2], *RNG.choice(WORDS[3:], RNG.integers(1, 7))]) for n in range(90)}
)
GOOD = np.array([text.startswith("good") for text in TEXTS])
IDS = np.array([[*map(WORDS.index, text.split()), *[0] * 9][:9] for text in TEXTS])
LAYER = np.hstack([np.eye(6), -np.eye(6)])
HEAD = np.outer(LAYER[0], [-2, 2])


def export(folder, length="T", language=False, **config):
    folder.mkdir(exist_ok=True)
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_padding(length=20)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(config))
    shape = f"N, {length}, {len(WORDS)}" if language else "N, 2"
    ending = "logits = MatMul(hidden, words)" if language else "logits = MatMul(pooled, head)"
    text = f"""g (int64[N, {length}] input_ids, int64[N, {length}] attention_mask)
        => (float[{shape}] logits) {{
        tokens = Gather(table, input_ids)
        sums = MatMul(tokens, layer)
        hidden = Relu(sums)
        cast = Cast<to = 1>(attention_mask)
        real = Unsqueeze(cast, two)
        kept = Mul(hidden, real)
        total = ReduceSum<keepdims = 0>(kept, one)
        count = ReduceSum<keepdims = 0>(real, one)
        pooled = Div(total, count)
        {ending}
    }}"""
    build(
        folder / "model.onnx",
        text,
        table=TABLE,
        layer=LAYER,
        head=HEAD,
        words=LAYER.T @ TABLE.T / 50,
        one=[1],
        two=[2],
    )
    return surgery.load(folder)


def texts(model, folder, **options):
    path = folder / "texts.csv"
    path.write_text(
        "review,Good\n" + "".join(f"{t},{g}\n" for t, g in zip(TEXTS, GOOD, strict=True))
    )
    return surgery.read_samples(model, path, ["Good"], **options)


def padded(model, ids=IDS):
    return surgery.from_arrays(model, {"input_ids": ids, "attention_mask": ids > 0}, {"Good": GOOD})


def test_a_pair_is_refused_if_the_export_lost_its_token_types(tmp_path):
    model = export(tmp_path / "m", type_vocab_size=2)
    assert len(texts(model, tmp_path)) == len(TEXTS)
    with pytest.raises(surgery.SurgeryError, match="token_type_ids"):
        texts(model, tmp_path, features=["review", "Good"])


def test_padding_changes_no_score_and_no_switch(tmp_path):
    free, fixed = export(tmp_path / "free"), export(tmp_path / "fixed", 9)
    cases = [
        (free, texts(free, tmp_path)),
        (free, padded(free)),
        (free, padded(free, np.pad(IDS, ((0, 0), (5, 0))))),
        (fixed, texts(fixed, tmp_path)),
    ]
    scores, switched = [], []
    for model, samples in cases:
        scores.append(
            surgery.scan(model, samples, sites=["hidden"]).concepts["Good"].scores["hidden"]
        )
        surgery.inject(
            model,
            samples,
            tmp_path / "out.onnx",
            sites=["hidden"],
            method=surgery.Method(neurons=2),
        )
        switched.append(
            surgery.run(surgery.load(tmp_path / "out.onnx"), samples, {"Good": False}).values
        )
    assert scores[0].shape == (1, 1, 12) and (switched[0].argmax(axis=1) == 0).all()
    np.testing.assert_allclose(scores[1:], [scores[0]] * 3, atol=1e-3)
    np.testing.assert_allclose(switched[1:], [switched[0]] * 3, atol=1e-5)


def test_a_switched_file_carries_its_tokenizer_and_classes(tmp_path):
    model = export(tmp_path / "export", id2label={"0": "sad", "1": "glad"})
    surgery.inject(model, texts(model, tmp_path), tmp_path / "out.onnx")
    switched = surgery.load(tmp_path / "out.onnx")
    result = surgery.run(switched, texts(switched, tmp_path))
    expected = bare(model.path).run(None, {"input_ids": IDS, "attention_mask": np.sign(IDS)})[0]
    assert result.readout.classes == ("sad", "glad")
    np.testing.assert_allclose(result.values, softmax(expected, 1), atol=1e-5)


@pytest.mark.parametrize("length", ["T", 9])
def test_next_token_scores_are_those_of_the_last_real_token(tmp_path, length):
    model = export(tmp_path, length, language=True, architectures=["ToyForCausalLM"])
    last = IDS[np.arange(len(IDS)), (IDS > 0).sum(axis=1) - 1]
    expected = softmax(TABLE[last] @ TABLE.T / 50, 1)
    for samples in (padded(model), texts(model, tmp_path)):
        result = surgery.run(model, samples)
        np.testing.assert_allclose(result.values, expected, atol=1e-5)
    assert list(result.readout.columns) == WORDS


def test_long_texts_are_cut_and_counted(tmp_path, cli):
    samples = texts(export(tmp_path, max_position_embeddings=4), tmp_path)
    longer = ((IDS > 0).sum(axis=1) > 4).sum()
    np.testing.assert_array_equal(samples.take(np.arange(len(IDS)))["input_ids"], IDS[:, :4])
    assert (
        f"{longer} of {len(IDS)} texts were cut"
        in cli("run", tmp_path, "--samples", tmp_path / "texts.csv").stderr
    )


def test_a_tokenizer_is_asked_for_and_never_guessed(tmp_path):
    model = export(tmp_path)
    moved = (tmp_path / "tokenizer.json").rename(tmp_path / "elsewhere.json")
    with pytest.raises(surgery.SurgeryError, match="Give --tokenizer"):
        texts(model, tmp_path)
    with pytest.raises(surgery.SurgeryError, match=r"Cannot use .* as a tokenizer"):
        texts(model, tmp_path, tokenizer=tmp_path / "config.json")
    assert len(texts(model, tmp_path, tokenizer=moved)) == len(TEXTS)


@pytest.mark.parametrize("language", [False, True])
def test_padding_changes_no_probe(tmp_path, language):
    model, out = export(tmp_path / "free", language=language), tmp_path / "out.onnx"
    how = {"sites": ["hidden"], "method": surgery.Method(neurons=2), "probes": True}
    surgery.inject(model, texts(model, tmp_path), out, **how)
    switched = surgery.load(out)
    plain, filled = (surgery.run(switched, own) for own in (texts(model, tmp_path), padded(model)))
    np.testing.assert_allclose(plain.sees["Good"], filled.sees["Good"], atol=1e-4)
    assert plain.sees["Good"].std() > 0.01


def test_a_language_model_is_switched_by_its_last_token(tmp_path):
    model, out = export(tmp_path / "m", language=True), tmp_path / "out.onnx"
    ids = IDS.copy()
    last = (ids > 0).sum(axis=1) - 1
    ids[np.arange(len(ids)), last], ids[:, 0] = ids[:, 0].copy(), ids[np.arange(len(ids)), last]
    samples = padded(model, ids)
    finding = surgery.inject(model, samples, out).concepts["Good"]
    assert finding.switch.method == "probe" and finding.probe.accuracy == 1
    for state, word in ((True, "good"), (False, "bad")):
        predicted = (
            surgery.run(surgery.load(out), samples, {"Good": state}).values[:, 1:3].argmax(1)
        )
        assert set(predicted + 1) == {WORDS.index(word)}
