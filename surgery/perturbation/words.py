"""Text as a game: a hidden word is deleted, or a drawn word takes its place."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from surgery.attribution.baselines import own_rows
from surgery.attribution.settings import Settings
from surgery.data.samples import Samples
from surgery.data.text import TextInputs
from surgery.errors import SurgeryError
from surgery.perturbation.fills import OTHER_DRAWS
from surgery.perturbation.game import Task, Turns
from surgery.perturbation.scores import Scorer

_DEALT = 256  # texts at a time
_POOLED = 500  # texts that words are drawn from
_MEASURED = 4096  # turns whose lengths are worked out at a time


class WordGame:
    ordered = True

    def __init__(
        self, scorer: Scorer, samples: Samples, inputs: TextInputs, asked: Settings
    ) -> None:
        self.scorer, self.inputs, self.scores = scorer, inputs, scorer.of_samples
        self._counts = np.array([len(inputs.words(row)) for row in range(len(samples))])
        self.largest = (int(self._counts.max()),)
        self.shapes: dict[str, tuple[int, ...]] = {inputs.ids: (inputs.longest,)}
        drawing = asked.fill == "draws" or (asked.draws and not asked.fill)
        if asked.patch or asked.fill == "average" or not (drawing or asked.baseline is None):
            raise SurgeryError(
                "A hidden word is deleted, or with --fill draws another takes its place. "
                "Leave out --patch, --baseline and --fill average."
            )
        # For each draw and place, the token that stands in.
        self.drawn = _drawn_words(samples, asked, *self.largest) if drawing else None
        self.text = "drawn words" if drawing else "words deleted"
        self.undrawn, self.unit = float(bool(drawing)), scorer.unit

    def deals(self, rows: np.ndarray) -> Iterator["WordDeal"]:
        for count in np.unique(self._counts[rows]).tolist():
            own = rows[self._counts[rows] == count]
            yield from (
                WordDeal(self, own[n : n + _DEALT], count) for n in range(0, len(own), _DEALT)
            )


class WordDeal:
    def __init__(self, game: WordGame, rows: np.ndarray, count: int) -> None:
        self._game, self.rows, self.grid = game, rows, (count,)
        self.differs = np.ones(
            (len(rows), 1 if game.drawn is None else len(game.drawn), count), bool
        )
        self._tokens, self._real = game.inputs.tokens(rows)
        # Each token's word. A special one has the number past the last, which is never hidden.
        self._words = np.full(self._real.shape, count)
        for place, row in enumerate(rows.tolist()):
            for number, word in enumerate(game.inputs.words(row)):
                self._words[place, word.places] = number
        self._first = np.diff(self._words, prepend=-1) != 0

    def tasks(self, turns: Turns) -> list[Task]:
        every, runner = np.arange(len(turns.samples)), self._game.scorer.runner
        lengths = None
        if runner.source.lengths is not None:
            parts = np.array_split(every, len(every) // _MEASURED + 1)
            lengths = np.hstack([self._masked(turns, own)[1].sum(axis=1) for own in parts])
        return [functools.partial(self._run, turns, own) for own in runner.batches(every, lengths)]

    def spread(self, places: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
        words = self._words[places]
        sizes = (words[:, :, np.newaxis] == words[:, np.newaxis]).sum(axis=2)
        return [np.take_along_axis(np.pad(values, ((0, 0), (0, 1))), words, axis=1) / sizes]

    def pooled(self, place: int, values: Sequence[np.ndarray]) -> np.ndarray:
        real = self._real[place]
        sums = np.bincount(self._words[place, real], values[0][: real.sum()], self.grid[0] + 1)
        return sums[:-1]

    def _masked(self, turns: Turns, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `TextInputs.tokens`, with gaps."""
        samples, drawn = turns.samples[batch], self._game.drawn
        words, tokens = self._words[samples], self._tokens[:, samples]
        hidden = np.take_along_axis(np.pad(turns.hidden(batch), ((0, 0), (0, 1))), words, axis=1)
        if drawn is not None:
            replaced = hidden & self._first[samples]
            tokens[0, replaced] = drawn[turns.draws[batch][replaced.nonzero()[0]], words[replaced]]
            hidden &= ~replaced
        kept = self._real[samples] & ~hidden
        # A language model reads its first token unlike any other, so no word may move up to there.
        if (empty := ~kept[:, 0] if self._game.scorer.predicts_tokens else ~kept.any(axis=1)).any():
            tokens[0, empty, 0], kept[empty, 0] = self._game.inputs.boundary, True
        return tokens, kept

    def _run(self, turns: Turns, batch: np.ndarray) -> int:
        turns.record(
            batch, self._game.scorer(*self._game.inputs.closed_up(*self._masked(turns, batch)))
        )
        return len(batch)


def _drawn_words(samples: Samples, asked: Settings, count: int) -> np.ndarray:
    """Words of one token, so that no text grows past the model's limit."""
    source = own_rows(samples) if asked.baseline is None else asked.baseline
    if not isinstance(source, Samples) or not isinstance(source.inputs, TextInputs):
        raise SurgeryError("Words are drawn from texts. Give --baseline a table of them.")
    rng, pool = np.random.default_rng(asked.seed), list[int]()
    for row in rng.permutation(len(source))[:_POOLED].tolist():
        ids = source.inputs.tokens(np.array([row]))[0][0, 0]
        pool += (ids[own.places[0]] for own in source.inputs.words(row) if len(own.places) == 1)
    if not pool:
        raise SurgeryError("No word of the baseline is one token, so none can be drawn.")
    # Place by place, so that a text gets the same words whatever the longest one is.
    return np.asarray(rng.choice(pool, (count, asked.draws or OTHER_DRAWS)).T)
