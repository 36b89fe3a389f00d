"""Read yes, no and unknown."""

from collections.abc import Iterable, Sequence

import numpy as np

from surgery.data.samples import ABSENT, PRESENT, UNKNOWN
from surgery.errors import SurgeryError

WORDS = {
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), PRESENT),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), ABSENT),
    "": UNKNOWN,
}


def parse_labels(concept: str, cells: Iterable[object], places: Sequence[str]) -> np.ndarray:
    """`places` says where each cell is, for the message."""
    labels = np.empty(len(places), np.int8)
    for row, cell in enumerate(cells):
        missing = cell is None or cell != cell  # NaN
        word = "" if missing else str(cell).strip().casefold()
        if word not in WORDS:
            raise SurgeryError(
                f"{concept!r} has the value {cell!r} in {places[row]}. A concept takes yes or no "
                "(1/0, true/false, y/n), or an empty cell for unknown."
            )
        labels[row] = WORDS[word]
    return labels
