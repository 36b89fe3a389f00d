"""Tables as people save them. Every cell stays text until its column's use is known."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from surgery.errors import SurgeryError, listed, unknown
from surgery.files import explained, read_text

# A plain signed number is harmless.
_FORMULA = re.compile(r"(?![+-]?[\d.]+([eE][+-]?\d+)?$)[=+\-@\t\r]")
_SEPARATORS = ",;\t|"
_HEAD_LINES = 200  # enough to tell the separator


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    header: list[str]
    columns: list[list[str]]
    places: list[str]  # where each row is in the file, for messages
    separator: str = ","

    def has(self, name: str) -> bool:
        return any(title.casefold() == name.casefold() for title in self.header)

    def column(self, name: str, kind: str) -> list[str]:
        """Find a column by its name or, if that is not there, in another letter case."""
        exact = [place for place, title in enumerate(self.header) if title == name]
        folded = [p for p, title in enumerate(self.header) if title.casefold() == name.casefold()]
        matches = exact or folded
        if not matches:
            raise unknown(kind, name, self.header, self.path.name)
        if len(matches) > 1:
            titles = listed(self.header[place] for place in matches)
            raise SurgeryError(f"{self.path} has several columns for {name!r}: {titles}.")
        return self.columns[matches[0]]


def read_table(path: Path) -> Table:
    """Read a Parquet file, or text separated by commas, semicolons, tabs or bars."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise SurgeryError(f"{path} is a workbook. Save its sheet as 'CSV UTF-8'.")
    return _read_parquet(path) if suffix in (".parquet", ".pq") else _read_separated(path)


def _read_parquet(path: Path) -> Table:
    import polars

    try:
        with explained("read", path), path.open("rb") as file:
            frame = polars.read_parquet(file)
    except polars.exceptions.PolarsError as error:
        raise SurgeryError(f"Cannot read {path} as Parquet: {error}.") from error
    if frame.is_empty():
        raise SurgeryError(f"{path} has no samples.")
    plain = [c for c in frame if not c.dtype.is_nested() and c.dtype != polars.Binary]
    columns = [c.cast(polars.String).fill_null("").str.strip_chars().to_list() for c in plain]
    places = [f"row {row} of {path.name}" for row in range(1, len(frame) + 1)]
    return Table(path, [column.name for column in plain], columns, places)


def _read_separated(path: Path) -> Table:
    text = read_text(path)
    if "\0" in text:
        raise SurgeryError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    try:
        separator = _separator(text)
        rows = _rows(text, separator)
    except csv.Error as error:
        raise SurgeryError(f"Cannot read {path} as a table: {error}.") from error

    # A title above the header fills only the first cell, in a table that has more columns.
    wider = [any(cells[1:]) for _, cells in rows]
    start = wider.index(True) if any(wider) and _width(rows) > 1 else 0
    if len(rows) < start + 2:
        raise SurgeryError(f"{path} has no samples. It needs a header, and a row for each.")
    (_, header), *body = rows[start:]
    for line, cells in body:
        if (len(cells) < len(header) and any(header[len(cells) :])) or any(cells[len(header) :]):
            raise SurgeryError(
                f"Line {line} of {path} has {len(cells)} cells, and the header has {len(header)}."
            )
    named = [place for place, title in enumerate(header) if title]
    return Table(
        path,
        [header[place] for place in named],
        [[cells[place] for _, cells in body] for place in named],
        [f"line {line} of {path.name}" for line, _ in body],
        separator,
    )


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file in which text stays text: a spreadsheet would run "=..." as a formula."""
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
            for row in itertools.chain([header], rows)
        )


def _rows(text: str, separator: str, *, strict: bool = True) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, each with its line number."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    stripped = ((reader.line_num, list(map(_unguarded, cells))) for cells in reader)
    return [(line, cells) for line, cells in stripped if any(cells)]


def _unguarded(cell: str) -> str:
    """Without the apostrophe that `write_table` puts before a formula."""
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell[1:]) else cell


def _width(rows: list[tuple[int, list[str]]]) -> int:
    """The number of cells that most rows have."""
    return statistics.mode(len(cells) for _, cells in reversed(rows)) if rows else 0


def _separator(text: str) -> str:
    """The one that splits the most lines into the same number of cells, and more than half."""
    head = "".join(itertools.islice(io.StringIO(text, newline=""), _HEAD_LINES))

    def agreement(separator: str) -> float:
        rows = _rows(head, separator, strict=False)
        width = _width(rows)
        share = sum(len(cells) == width for _, cells in rows) / len(rows) if width > 1 else 0
        return share if share > 0.5 else 0

    return max(_SEPARATORS, key=agreement)
