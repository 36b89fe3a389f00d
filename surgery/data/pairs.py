"""Which rows are edits of which."""

from collections import defaultdict

import numpy as np

from surgery.data.labels import PRESENT, parse_labels, plain_word
from surgery.data.table import Table
from surgery.errors import SurgeryError

MARKERS = ("is_original", "original")


def read_originals(table: Table, column: str) -> np.ndarray:
    """For each row, that of its original, or its own.

    The column names the original by its value in another column, such as an id or an image path.
    Failing that, rows with the same value in it are versions of one sample.
    """
    own = table.column(column, "column")
    cells = [_key(cell) for cell in own]
    if not any(cells):
        raise SurgeryError(f"The column {column!r} of {table.path} is empty, so it pairs nothing.")
    others = [
        (t, keys) for t, keys in zip(table.header, table.columns, strict=True) if keys is not own
    ]
    found = {tuple(rows) for title, keys in others if (rows := _named(table, cells, title, keys))}
    if len(found) > 1:
        raise SurgeryError(
            f"The values of {column!r} are in several other columns of {table.path}, and would "
            "name different rows. Remove those columns but one."
        )
    return np.array(found.pop() if found else _grouped(table, column, cells), np.intp)


def _key(cell: str) -> str:
    """A spreadsheet writes 7 as 7.0 in a column with gaps."""
    return "" if plain_word(cell) in ("nan", "-1") else cell.removesuffix(".0")


def _named(table: Table, cells: list[str], title: str, keys: list[str]) -> list[int] | None:
    """None unless the column `title` is the one by which the cells name rows."""
    rows = {_key(key): row for row, key in enumerate(keys) if key}
    known = [cell in rows for cell in cells if cell]
    if len(rows) < sum(map(bool, keys)) or 2 * sum(known) <= len(known):
        return None
    originals = [rows.get(cell, row) for row, cell in enumerate(cells)]
    chained = [row for row in originals if originals[row] != row]
    if chained and all(cells):
        return None  # numbered pairs, beside numbered rows
    for row in (row for row, cell in enumerate(cells) if cell and cell not in rows):
        raise SurgeryError(
            f"The original {cells[row]!r} in {table.places[row]} is not in the column {title!r}. "
            "Add its row, or empty that cell."
        )
    if chained:
        raise SurgeryError(
            f"The original in {table.places[chained[0]]} is itself an edit. Name the first "
            "version of a sample as the original of all the others."
        )
    return originals


def _grouped(table: Table, column: str, cells: list[str]) -> list[int]:
    groups: dict[str | int, list[int]] = defaultdict(list)
    for row, cell in enumerate(cells):
        groups[cell or row].append(row)
    if len(groups) == len(cells):
        row = next(row for row, cell in enumerate(cells) if cell)
        raise SurgeryError(
            f"{column!r} pairs no rows. No other column has each of its values just once, such as "
            f"{cells[row]!r} in {table.places[row]}, and no two rows share one."
        )
    titles = (title for title in table.header if title.casefold() != column.casefold())
    marker = next((title for title in titles if title.casefold() in MARKERS), None)
    marks = np.zeros(len(cells))
    if marker:
        marks = parse_labels(marker, table.column(marker, "column"), table.places)
    originals = list(range(len(cells)))
    for value, rows in groups.items():
        marked = [row for row in rows if marks[row] == PRESENT]
        if len(rows) > 2 and (len(marked) > 1 or not marker):
            raise SurgeryError(
                f"{len(rows)} rows have {value!r} for {column!r}, from {table.places[rows[0]]} on, "
                "and which is the original is not clear. Name it by its id, or mark just that one "
                "in a yes/no column is_original."
            )
        if marked or not marker:  # else the original was left out, and two edits are no pair
            for row in rows:
                originals[row] = (marked or rows)[0]
    return originals
