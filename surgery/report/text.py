"""Names and texts come from users' files, and must stay text wherever they are shown."""

import re

# Control characters, those that reorder the text after them, and those that XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: escaped(match[0]), text)


def escaped(text: str) -> str:
    return ascii(text)[1:-1]


def shortened(text: str, length: int) -> str:
    """From the middle, as tensors' names differ at either end."""
    half = (length - 1) // 2
    return text if len(text) <= length else f"{text[:half]}…{text[-half:]}"
