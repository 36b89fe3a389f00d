"""Read yes, no and unknown."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from surgery.errors import SurgeryError

PRESENT, UNKNOWN, ABSENT = 1, 0, -1
MISSING = frozenset({"", "nan", "na", "n/a", "null", "?"})
WORDS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), PRESENT),
    **dict.fromkeys(("0", "false", "f", "no", "n"), ABSENT),
    **dict.fromkeys(MISSING, UNKNOWN),
}


def plain_word(cell: str) -> str:
    """A value without what varies between typists: case, width, a final stop, "1.0" for "1"."""
    word = unicodedata.normalize("NFKC", cell).strip().rstrip(".").casefold()
    return re.sub(r"^(\d+)(\.0+)?(e\+?0+)?$", r"\1", word)


def is_concept(cells: Iterable[str]) -> bool:
    """Whether a column holds both yes and no, and nothing else but gaps."""
    meanings = set()
    for cell in set(cells):
        meanings.add(WORDS.get(plain_word(cell)))
        if None in meanings:
            return False
    return meanings >= {PRESENT, ABSENT}


def parse_labels(concept: str, cells: Iterable[object], places: Sequence[str]) -> np.ndarray:
    """`places` says where each cell is, for the message."""
    texts = [str(cell) for cell in cells]
    meanings = {text: WORDS.get(plain_word(text)) for text in dict.fromkeys(texts)}
    for text in (text for text, meaning in meanings.items() if meaning is None):
        raise SurgeryError(
            f"{concept!r} has the value {text!r} in {places[texts.index(text)]}. A concept takes "
            "yes or no (1/0, true/false, y/n), or an empty cell for unknown. Or define one, "
            f"as in --concept 'NAME={concept}=={text}'."
        )
    return np.array([meanings[text] for text in texts], np.int8)
