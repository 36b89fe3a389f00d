"""Read a table's column as numbers, without guessing."""

import re

import numpy as np

from surgery.data.labels import MISSING
from surgery.data.table import Table
from surgery.errors import SurgeryError

_TRUTHS = {"true": "1", "false": "0"}
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 or 1.234: a fraction, or thousands


def read_numbers(table: Table, name: str) -> np.ndarray:
    """Missing values become NaN. A decimal comma is taken where it cannot mark thousands."""
    cells = table.column(name, "column")
    distinct = {
        cell: cell.casefold().replace("\N{MINUS SIGN}", "-") for cell in table.evidence(name)
    }
    commas, points = ([cell for cell in distinct if mark in cell] for mark in ",.")
    doubtful = commas or (points if table.separator == ";" else [])

    def refusal(cell: str, cause: str) -> SurgeryError:
        own = table if cell in cells or not table.start else table.start
        place = own.places[own.column(name, "column").index(cell)]
        return SurgeryError(f"{name!r} has the value {cell!r} in {place}, which {cause}.")

    if doubtful and ((commas and points) or all(map(_GROUPED.fullmatch, doubtful))):
        cure = "Save the numbers with a decimal point and no separators, in a comma-separated file"
        raise refusal(doubtful[0], f"could hold a decimal mark or a thousands separator. {cure}")
    values = {}
    for cell, word in distinct.items():
        plain = _TRUTHS.get(word, word.replace(",", "."))
        if word not in MISSING and not _PLAIN.fullmatch(plain):
            raise refusal(cell, "is not a plain number")
        values[cell] = np.nan if word in MISSING else float(plain)
    return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))
