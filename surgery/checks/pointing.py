"""Two tasks for text in which the right answer is known: does the top word fall on it?

Poerner, Roth and Schütze (2018), arXiv:1801.06422.
"""

from collections.abc import Sequence

import numpy as np

from surgery.attribution.parts import PREDICTED, Aim
from surgery.checks.outcome import Checked, Explain, NotApplicableError, Score
from surgery.concepts.evidence import Share
from surgery.concepts.readout import Readout
from surgery.data.numbers import read_numbers
from surgery.data.samples import Samples
from surgery.data.text import TextInputs
from surgery.errors import SurgeryError, listed
from surgery.graph.model import Model
from surgery.perturbation.running import Playing

_SENTENCES = 3  # in a hybrid document
_SURPLUS = 10  # samples that are run for each that is needed
_VERBS, _SUBJECT = ("verb_right", "verb_wrong"), "subject_index"


def hybrid(
    explain: Explain,
    model: Model,
    samples: Samples,
    playing: Playing,
    readout: Readout,
    count: int,
    seed: int,
) -> Checked:
    """One text of a class goes among texts of others. The classes are the model's own."""
    inputs, rng = _texts(samples), np.random.default_rng(seed)
    if readout.kind in ("next-token", "regression"):
        raise NotApplicableError("It needs a classifier.")
    order = rng.permutation(len(samples))[: _SURPLUS * count]
    classes = playing.settle(np.sort(order), Aim(np.full(len(samples), PREDICTED)))[0].classes
    documents, spans, aimed = [], [], []
    for row in order[:count].tolist():
        if len(others := order[classes[order] != classes[row]]) < _SENTENCES - 1:
            continue
        rows, place = rng.choice(others, _SENTENCES - 1, False).tolist(), rng.integers(_SENTENCES)
        texts = [inputs.texts[0][own] for own in (*rows[:place], row, *rows[place:])]
        start = len(" ".join(texts[:place]).split())
        documents.append(" ".join(texts))
        spans.append(range(start, start + len(texts[place].split())))
        aimed.append(classes[row])
    if not documents:
        raise NotApplicableError("The model gives nearly all of these texts one class.")
    mixed = Samples(inputs.retold([documents]), documents, {}, shared=samples.shared)
    return _pointed(explain, model, mixed, Aim(np.array(aimed)), dict(enumerate(spans)))


def agreement(
    explain: Explain,
    model: Model,
    samples: Samples,
    playing: Playing,
    readout: Readout,
    count: int,
    seed: int,
) -> Checked:
    """Explains the right verb's score less the wrong one's, where the model prefers the right."""
    inputs, table = _texts(samples), samples.table
    if readout.kind != "next-token" or not (table and all(map(table.has, (*_VERBS, _SUBJECT)))):
        raise NotApplicableError(
            f"It needs a language model, and the columns {listed([*_VERBS, _SUBJECT])}."
        )
    order = np.random.default_rng(seed).permutation(len(samples))[: _SURPLUS * count]
    verbs, subjects = np.zeros((2, len(samples)), int), read_numbers(table, _SUBJECT)
    for tokens, name in zip(verbs, _VERBS, strict=True):
        tokens[order] = _last_tokens(inputs, order, table.column(name, "column"))
    for row in order.tolist():
        if subjects[row] not in range(len(inputs.texts[0][row].split())):
            raise SurgeryError(f"{_SUBJECT!r} in {table.places[row]} is no word's place, from 0.")
    order, aim = order[(verbs[:, order] >= 0).all(axis=0)], Aim(verbs[0], verbs[1])
    order = order[playing.settle(np.sort(order), aim)[1][order] > 0][:count]
    if not len(order):
        raise NotApplicableError("The model gets no item right whose verbs are one token each.")
    spans = {row: range(int(subjects[row]), int(subjects[row]) + 1) for row in sorted(order)}
    checked, second = _pointed(explain, model, samples, aim, spans), Share.of(subjects[order] == 1)
    references = {**checked.references, "second word": Score(second.share, None, second.interval)}
    return Checked(checked.samples, checked.scores, references=references)


def _texts(samples: Samples) -> TextInputs:
    if not isinstance(samples.inputs, TextInputs) or len(samples.inputs.texts) > 1:
        raise NotApplicableError("It needs one column of text.")
    return samples.inputs


def _last_tokens(inputs: TextInputs, rows: np.ndarray, verbs: Sequence[str]) -> list[int]:
    """Each verb's token after its text, or -1 if it takes several."""
    whole = inputs.retold([[f"{inputs.texts[0][row]} {verbs[row]}" for row in rows.tolist()]])
    ids, lasts = (
        whole.tokens(np.arange(len(rows)))[0][0],
        [whole.words(n)[-1] for n in range(len(rows))],
    )
    return [
        own[word.places[0]] if len(word.places) == 1 and word.text == verbs[row].strip() else -1
        for own, word, row in zip(ids, lasts, rows.tolist(), strict=True)
    ]


def _pointed(
    explain: Explain, model: Model, samples: Samples, aim: Aim, spans: dict[int, range]
) -> Checked:
    """`spans` has, for rows that rise, the right answer among the words that spaces part."""
    inputs, right = _texts(samples), dict[int, list[bool]]()
    for row, span in spans.items():
        text = inputs.texts[0][row]
        ends = (text.index(own.text, own.start) + 1 for own in inputs.words(row))
        if any(own := [len(text[:end].split()) - 1 in span for end in ends]):  # or it was cut off
            right[row] = own
    if not right:
        raise NotApplicableError("The texts are too long for the model to read three of them.")
    by_chance, scores = float(np.mean([np.mean(own) for own in right.values()])), {}
    for method, explained in explain(model, samples, np.array(list(right)), aim).items():
        tops = (int(own.features.argmax()) for own in explained)
        hits = Share.of(np.array([own[top] for own, top in zip(right.values(), tops, strict=True)]))
        scores[method] = Score.above(hits.share, hits.interval, by_chance)
    return Checked(len(right), scores, references={"random word": Score(by_chance, None)})
