"""Text as model inputs."""

import copy
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surgery.data.looks import Look
from surgery.data.samples import Inputs
from surgery.errors import SurgeryError
from surgery.files import PathLike, read_text
from surgery.graph import signature
from surgery.graph.model import Model
from surgery.graph.record import read_record

DEFAULT_LIMIT = 512  # tokens, where nothing states the model's own limit
_ROLES = {
    "cache": "^past",
    "mask": "mask",
    "types": "type|segment",
    "positions": "position",
    "ids": r"(^|[\W_])(ids|tokens)($|[\W_])",
}


def token_role(name: str) -> str | None:
    """What an input with this name is, by the conventions of exporters."""
    return next((role for role, word in _ROLES.items() if re.search(word, name.lower())), None)


def steering(shapes: Mapping[str, Sequence[int | str] | None]) -> set[str]:
    """The inputs that go with a sequence and are no data: its mask, positions, lengths and cache.

    A name alone is not enough, as a table may have a column for a blood type or a petal's length.
    """
    long = {n for n, shape in shapes.items() if shape is None or any(own != 1 for own in shape[1:])}
    roles = {name: token_role(name) for name in shapes}
    tokens = any(roles[name] == "ids" for name in long)
    series = tokens or any(len(shapes[name] or ()) > 2 for name in long)
    return {
        name
        for name, role in roles.items()
        if (name in long and (role == "mask" or (tokens and role not in (None, "ids"))))
        or (series and name not in long and re.search(r"(^|_)len(s|gths)$|seq.*len", name.lower()))
    }


def takes_tokens(ports: Sequence[signature.Port]) -> bool:
    ids = [port for port in ports if token_role(port.name) == "ids" and "int" in port.dtype]
    return len(ids) == 1 and all(token_role(port.name) for port in ports)


class Word(NamedTuple):
    text: str
    start: int  # of its first token, in characters; that may be the space before it
    places: list[int]  # of its tokens


class TextInputs(Inputs):
    def __init__(
        self, model: Model, columns: Sequence[Sequence[str]], tokenizer: PathLike | None
    ) -> None:
        """One column of texts, or two for a model that reads pairs."""
        self._ports = signature.inputs(model)
        self._definition, self._tokenizer, limit = _load_tokenizer(model, tokenizer)
        self.ids, shape = next(
            (p.name, p.shape) for p in self._ports if token_role(p.name) == "ids"
        )
        self._fixed = shape[1] if shape and isinstance(shape[-1], int) and shape[1:] else None
        self._limit = int(self._fixed or limit)
        self._pad = (self._tokenizer.padding or {}).get("pad_id", 0)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._limit)
        self._encode(columns)
        typed = len(columns) > 1 and (model.config().get("type_vocab_size") or 1) > 1
        if typed and all(token_role(port.name) != "types" for port in self._ports):
            raise SurgeryError(
                f"This model tells two texts apart by their token_type_ids, and {model.path.name} "
                "has no such input, so its results would be wrong. Export it again with that."
            )

    def retold(self, columns: Sequence[Sequence[str]]) -> "TextInputs":
        """Other texts, read in the same way."""
        other = copy.copy(self)
        other._encode(columns)
        return other

    def differ(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        pairs = zip(rows.tolist(), others.tolist(), strict=True)
        return np.array([self.fingerprint(one) != self.fingerprint(other) for one, other in pairs])

    def _encode(self, columns: Sequence[Sequence[str]]) -> None:
        self.texts, self.truncated = columns, 0
        texts = list(columns[0]) if len(columns) == 1 else list(zip(*columns, strict=True))
        self._tokens: list[np.ndarray] = []
        for start in range(0, len(texts), 1000):  # an encoding is far larger than its ids
            encodings = self._tokenizer.encode_batch(texts[start : start + 1000])
            self._tokens += (np.array([e.ids, e.type_ids], np.int32) for e in encodings)
            self.truncated += sum(bool(encoding.overflowing) for encoding in encodings)
        self._counts = np.array([tokens.shape[1] for tokens in self._tokens])
        self.lengths = None if self._fixed else self._counts

    @property
    def nbytes(self) -> int:
        return 8 * int(self._counts.sum()) + 200 * len(self._counts)

    @property
    def longest(self) -> int:
        return int(self._fixed or self._counts.max())

    @property
    def boundary(self) -> int:
        """A token for a text with no other, such as the one that ends a language model's texts."""
        added = self._tokenizer.get_added_tokens_decoder()
        return int(min((n for n, token in added.items() if token.special), default=self._pad))

    def real_tokens(self, rows: np.ndarray) -> np.ndarray:
        return self._padded(self._counts[rows])

    def _padded(self, counts: np.ndarray) -> np.ndarray:
        return np.asarray(np.arange(int(self._fixed or counts.max())) < counts[:, np.newaxis])

    def tokens(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(2, rows, tokens) ids and types, and (rows, tokens) which of those are real."""
        real = self.real_tokens(rows)
        tokens = np.zeros((2, *real.shape), np.int64)
        tokens[:, real] = np.hstack([self._tokens[row] for row in rows])
        return tokens, real

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return self.closed_up(*self.tokens(rows))[0]

    def closed_up(
        self, tokens: np.ndarray, kept: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The model's inputs for just the kept tokens, and which of their places are real."""
        real = self._padded(kept.sum(axis=1))
        ids, types = np.full(real.shape, self._pad), np.zeros(real.shape, np.int64)
        ids[real], types[real] = tokens[:, kept]
        arrays = {"ids": ids, "types": types, "mask": real, "positions": np.indices(real.shape)[1]}
        feeds = {}
        for port in self._ports:
            if (role := token_role(port.name)) in arrays:
                feeds[port.name] = arrays[role].astype(port.dtype)
            else:  # a language model's cache of earlier tokens, of which there are none
                empty = (n if isinstance(n, int) else 0 for n in (port.shape or ())[1:])
                feeds[port.name] = np.zeros((len(real), *empty), port.dtype)
        return feeds, real

    def look(self, row: int) -> Look:
        texts = [column[row] for column in self.texts]
        encoding = self._tokenizer.encode(*texts)
        if encoding.overflowing:
            ends = dict(zip(encoding.sequence_ids, encoding.offsets, strict=True))
            texts = [text[: ends.get(place, (0, 0))[1]] for place, text in enumerate(texts)]
        return Look(texts=texts)

    def words(self, row: int) -> list[Word]:
        """As the tokenizer parts them, and also at spaces, where some do not."""
        texts = [column[row] for column in self.texts]
        encoding, found = self._tokenizer.encode(*texts), list[Word]()
        last, end = None, 0
        tokens = zip(encoding.sequence_ids, encoding.word_ids, encoding.offsets, strict=True)
        for place, (text, number, (start, stop)) in enumerate(tokens):
            if number is None:
                continue
            spaced = any(map(str.isspace, texts[text][end : start + 1]))
            if (text, number) != last or (spaced and found[-1].text):
                found.append(Word("", start, []))
            word, last, end = found.pop(), (text, number), stop
            found.append(
                Word(texts[text][word.start : stop].strip(), word.start, [*word.places, place])
            )
        return found

    def features(self, row: int, values: Mapping[str, np.ndarray]) -> list[tuple[str, float]]:
        (tokens,) = values.values()
        return [(word.text, float(tokens[word.places].sum())) for word in self.words(row)]

    def special_ids(self) -> list[int]:
        masked = any(token_role(port.name) == "mask" for port in self._ports)
        padding = [self._pad] if self._fixed and not masked else []
        return [*self._tokenizer.encode(*[""] * len(self.texts)).ids, *padding]

    def fingerprint(self, row: int) -> bytes:
        return self._tokens[row].tobytes()

    def vocabulary(self) -> list[str]:
        ids = [[index] for index in range(self._tokenizer.get_vocab_size())]
        return list(self._tokenizer.decode_batch(ids, skip_special_tokens=False))

    def recipe(self) -> dict[str, Any]:
        return {"text": {"tokenizer": self._definition, "limit": self._limit}}


def _load_tokenizer(model: Model, asked: PathLike | None) -> tuple[str, Any, int]:
    """Take what was asked for, else what the model stores, else what lies beside it."""
    import tokenizers

    stored = read_record(model).preprocessing.get("text", {})
    path = Path(asked) if asked else None if stored else model.beside("tokenizer.json")
    if not path and not stored:
        raise SurgeryError(
            f"{model.path.name} has no tokenizer in it or beside it, and a wrong one would give "
            "wrong results. Give --tokenizer the model's tokenizer.json."
        )
    definition = read_text(path) if path else stored["tokenizer"]
    try:
        tokenizer = tokenizers.Tokenizer.from_str(definition)
    except Exception as error:  # the library raises nothing more particular
        raise SurgeryError(
            f"Cannot use {path or model.path} as a tokenizer.json: {error}."
        ) from error

    config = model.config() | model.config("tokenizer_config.json")
    keys = ("max_position_embeddings", "n_positions", "model_max_length")
    # transformers writes 1e30 for a limit that it does not know.
    stated = [config[key] for key in keys if 0 < (config.get(key) or 0) < 1e9]
    own = (tokenizer.truncation or {}).get("max_length", DEFAULT_LIMIT)
    return tokenizer.to_str(), tokenizer, stored.get("limit") or min(stated, default=own)
