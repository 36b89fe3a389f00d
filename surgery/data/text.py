"""Text as model inputs."""

import copy
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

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


def takes_tokens(ports: Sequence[signature.Port]) -> bool:
    ids = [port for port in ports if token_role(port.name) == "ids" and "int" in port.dtype]
    return len(ids) == 1 and all(token_role(port.name) for port in ports)


class TextInputs(Inputs):
    def __init__(
        self, model: Model, columns: Sequence[Sequence[str]], tokenizer: PathLike | None
    ) -> None:
        """One column of texts, or two for a model that reads pairs."""
        self._ports = signature.inputs(model)
        self._definition, self._tokenizer, limit = _load_tokenizer(model, tokenizer)
        shape = next(port.shape for port in self._ports if token_role(port.name) == "ids")
        self._fixed = shape[1] if shape and isinstance(shape[-1], int) and shape[1:] else None
        self._limit = int(self._fixed or limit)
        self._pad = (self._tokenizer.padding or {}).get("pad_id", 0)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._limit)
        self._encode(columns)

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

    def real_tokens(self, rows: np.ndarray) -> np.ndarray:
        counts = self._counts[rows]
        return np.asarray(np.arange(int(self._fixed or counts.max())) < counts[:, np.newaxis])

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        real = self.real_tokens(rows)
        ids, types = np.full(real.shape, self._pad), np.zeros(real.shape, np.int64)
        ids[real], types[real] = np.hstack([self._tokens[row] for row in rows])
        arrays = {"ids": ids, "types": types, "mask": real, "positions": np.indices(real.shape)[1]}
        feeds = {}
        for port in self._ports:
            if (role := token_role(port.name)) in arrays:
                feeds[port.name] = arrays[role].astype(port.dtype)
            else:  # a language model's cache of earlier tokens, of which there are none
                empty = (n if isinstance(n, int) else 0 for n in (port.shape or ())[1:])
                feeds[port.name] = np.zeros((len(rows), *empty), port.dtype)
        return feeds

    def look(self, row: int) -> Look:
        texts = [column[row] for column in self.texts]
        encoding = self._tokenizer.encode(*texts)
        if encoding.overflowing:
            ends = dict(zip(encoding.sequence_ids, encoding.offsets, strict=True))
            texts = [text[: ends.get(place, (0, 0))[1]] for place, text in enumerate(texts)]
        return Look(texts=texts)

    def features(self, row: int, values: Mapping[str, np.ndarray]) -> list[tuple[str, float]]:
        texts, (tokens,) = [column[row] for column in self.texts], values.values()
        encoding, words = self._tokenizer.encode(*texts), dict[tuple[int, int], list[int]]()
        for place, word in enumerate(zip(encoding.sequence_ids, encoding.word_ids, strict=True)):
            if word[1] is not None:
                words.setdefault(word, []).append(place)
        offsets = encoding.offsets
        return [
            (
                texts[text][offsets[own[0]][0] : offsets[own[-1]][1]].strip(),
                float(tokens[own].sum()),
            )
            for (text, _), own in words.items()
        ]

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
