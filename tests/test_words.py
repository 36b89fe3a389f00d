"""Words as the features of the perturbation methods."""

from pathlib import Path

import numpy as np
import pytest
from test_text import TEXTS, WORDS, export
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from toys import bare

import surgery
from surgery.data.table import write_table


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scores_of(model, sentences):
    ids = ([[WORDS.index(word) for word in own] or [0]] for own in sentences)
    session = bare(model.path)
    feeds = ({"input_ids": own, "attention_mask": np.ones_like(own)} for own in map(np.array, ids))
    return np.array(
        [
            session.run(None, own)[0].reshape(-1, session.get_outputs()[0].shape[-1])[-1]
            for own in feeds
        ]
    )


def text_samples(model, sentences):
    write_table(Path("t.csv"), ["text"], [[own] for own in sentences])
    return surgery.read_samples(model, "t.csv")


@pytest.mark.parametrize("language", [False, True])
def test_a_hidden_word_is_deleted(tmp_path, language):
    model = export(tmp_path / "m", language=language)
    result = surgery.explain(model, text_samples(model, TEXTS), "occlusion")
    for row in range(0, len(TEXTS), 9):
        own = TEXTS[row].split()
        scores = scores_of(model, [own, *(own[:n] + own[n + 1 :] for n in range(len(own)))])
        scores = scores[:, scores[0].argmax()]
        assert [word for word, _ in result.features(row)] == own
        assert [value for _, value in result.features(row)] == pytest.approx(
            scores[0] - scores[1:], abs=1e-4
        )


def test_a_model_of_fixed_length_gives_the_same_and_drawn_words_take_a_words_place(tmp_path):
    free, fixed = export(tmp_path / "a"), export(tmp_path / "b", length=9)
    one, other = (surgery.explain(m, text_samples(m, TEXTS[:9]), "shapley") for m in (free, fixed))
    assert dict(one.features(5)) == pytest.approx(dict(other.features(5)), abs=1e-4)
    only_g = text_samples(free, ["g g"])
    drawn = surgery.explain(
        free, text_samples(free, ["good a"]), "occlusion", fill="draws", baseline=only_g
    )
    scores = scores_of(free, [["good", "a"], ["g", "a"], ["good", "g"]])[:, 1]
    assert drawn.values["input_ids"][0] == pytest.approx(scores[0] - scores[1:], abs=1e-4)


@pytest.mark.parametrize("splitting", [True, False])
def test_a_words_tokens_go_together_and_special_ones_stay(tmp_path, splitting):
    export(tmp_path / "m")
    pieces = {"[PAD]": 0, "good": 1, "bad": 2, "##a": 3, "b": 4, "[CLS]": 9}
    tokenizer = Tokenizer(models.WordPiece(pieces, unk_token="b"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if not splitting:  # as SentencePiece's often are
        pieces = ["[PAD]", "▁good", "▁bad", "a", "▁b", *"vwxy", "[CLS]"]
        tokenizer = Tokenizer(models.Unigram([(own, -1.0) for own in pieces], 0))
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=False)
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", None, [("[CLS]", 9)])
    tokenizer.save(str(tmp_path / "m/tokenizer.json"))
    model = surgery.load(tmp_path / "m")
    result = surgery.explain(model, text_samples(model, ["gooda b"]), "occlusion")
    scores = scores_of(model, [["g", "good", "a", "b"], ["g", "b"], ["g", "good", "a"]])[:, 1]
    first, second = scores[0] - scores[1:]
    assert result.values["input_ids"][0] == pytest.approx(
        [0, first / 2, first / 2, second], abs=1e-4
    )
    assert [word for word, _ in result.features(0)] == ["gooda", "b"]
