"""Tables as people save them. Every cell stays text until its column's use is known."""

import array
import csv
import functools
import io
import itertools
import operator
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surgery.data.names import Places
from surgery.errors import SurgeryError, listed, unknown
from surgery.files import explained, read_text

# A plain signed number is harmless.
_FORMULA = re.compile(r"(?![+-]?[\d.]+([eE][+-]?\d+)?$)[=+\-@\t\r]")
_CHUNK = 128  # rows that are taken apart together, with no Python for each
_SEPARATORS = ",;\t|"
_HEAD_LINES, _HEAD_LENGTH = 200, 2_000_000  # enough to tell the separator


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    header: list[str]
    columns: list[list[str]]
    places: Sequence[str]  # where each row is in the file, for messages
    separator: str = ","
    start: "Table | None" = None  # of a part: the file's first rows, which show how to read it

    def has(self, name: str) -> bool:
        return any(title.casefold() == name.casefold() for title in self.header)

    def evidence(self, name: str) -> list[str]:
        """The different cells that say how a column is written."""
        earlier = self.start.column(name, "column") if self.start else ()
        return list(dict.fromkeys(itertools.chain(self.column(name, "column"), earlier)))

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


@dataclass(frozen=True)
class Head:
    separator: str
    cells: list[str]  # of the header
    line: int  # on which that ends


def read_table(path: Path) -> Table:
    """Read a Parquet file, or text separated by commas, semicolons, tabs or bars."""
    if is_parquet(path):
        table = read_parquet(path)
    else:
        text = read_text(path)
        table = read_rows(path, text, read_head(path, text))
    if not len(table.places):
        raise _empty(path)
    return table


def is_parquet(path: Path) -> bool:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise SurgeryError(f"{path} is a workbook. Save its sheet as 'CSV UTF-8'.")
    return path.suffix.lower() in (".parquet", ".pq")


def read_parquet(path: Path, rows: range | None = None) -> Table:
    import polars

    frame = _from_parquet(path, lambda own: own[rows.start : rows.stop] if rows else own)
    plain = [c for c in frame if not c.dtype.is_nested() and c.dtype != polars.Binary]
    columns = [c.cast(polars.String).fill_null("").str.strip_chars().to_list() for c in plain]
    numbers = np.arange(len(frame)) + 1 + (rows.start if rows else 0)
    return Table(
        path, [column.name for column in plain], columns, Places("row", numbers, path.name)
    )


def parquet_rows(path: Path) -> int:
    import polars

    return int(_from_parquet(path, lambda own: own.select(polars.len())).item())


def _from_parquet(path: Path, query: Callable[[Any], Any]) -> Any:
    import polars

    try:
        with explained("read", path), path.open("rb") as file:
            return query(polars.scan_parquet(file)).collect()
    except polars.exceptions.PolarsError as error:
        raise SurgeryError(f"Cannot read {path} as Parquet: {error}.") from error


def read_head(path: Path, text: str) -> Head:
    """From the first lines of the file."""
    lines = list(itertools.islice(io.StringIO(text[:_HEAD_LENGTH], newline=""), _HEAD_LINES))
    with parsing(path):
        separator = _separator(lines)
        rows = _rows(lines, separator)
    if not rows:
        raise _empty(path)
    # A title above the header fills only the first cell, in a table that has more columns.
    wider = [any(cells[1:]) for _, cells in rows]
    line, cells = rows[wider.index(True) if any(wider) and _width(rows) > 1 else 0]
    return Head(separator, cells, line)


def read_rows(path: Path, text: str, head: Head, before: int = 0) -> Table:
    """`text` is the file, less so many lines `before` it."""
    if "\0" in text:
        raise SurgeryError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    rows, header = reader(io.StringIO(text, newline=""), head.separator, strict=True), head.cells
    named = [place for place, title in enumerate(header) if title]
    lines, columns = array.array("q"), [list[str]() for _ in named]
    tidy = functools.cache(_unguarded)  # so that equal cells are one string
    numbered = zip(rows, map(operator.attrgetter("line_num"), itertools.repeat(rows)), strict=False)
    with parsing(path):
        while chunk := list(itertools.islice(numbered, _CHUNK)):
            cells, numbers = zip(*chunk, strict=True)
            even = set(map(len, cells)) == {len(header)} and before + numbers[0] > head.line
            if not (even and all(map(str.strip, map(operator.itemgetter(0), cells)))):
                kept = [(c, n) for c, n in chunk if before + n > head.line and "".join(c).strip()]
                cells = tuple(_fitted(path, c, before + n, header) for c, n in kept)
                numbers = tuple(n for _, n in kept)
            lines.extend(numbers)
            for column, place in zip(columns, named, strict=True):
                column += map(tidy, map(operator.itemgetter(place), cells))
    places = Places("line", np.array(lines) + before, path.name)
    return Table(path, [header[place] for place in named], columns, places, head.separator)


def _fitted(path: Path, cells: list[str], line: int, header: list[str]) -> list[str]:
    """A row may lack cells that have no title, and have more that are blank."""
    if any(header[len(cells) :]) or "".join(cells[len(header) :]).strip():
        raise SurgeryError(
            f"Line {line} of {path} has {len(cells)} cells, and the header has {len(header)}."
        )
    return cells


def reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except csv.Error as error:
        raise SurgeryError(f"Cannot read {path} as a table: {error}.") from error


def _empty(path: Path) -> SurgeryError:
    return SurgeryError(f"{path} has no samples. It needs a header, and a row for each.")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_guarded(
        path, header, ([guarded(c) if isinstance(c, str) else c for c in own] for own in rows)
    )


def write_guarded(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """For many rows, whose text the caller has `guarded` a column at a time."""
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(itertools.chain([map(guarded, header)], rows))


def guarded(cell: str) -> str:
    """So that text stays text: a spreadsheet would run "=..." as a formula."""
    return f"'{cell}" if cell[:1] in "=+-@\t\r" and _FORMULA.match(cell) else cell


def _rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, each with its line number."""
    rows = reader(lines, separator)
    stripped = ((rows.line_num, list(map(_unguarded, cells))) for cells in rows)
    return [(line, cells) for line, cells in stripped if any(cells)]


def _unguarded(cell: str) -> str:
    """Without the apostrophe that `guarded` puts before a formula."""
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell[1:]) else cell


def _width(rows: list[tuple[int, list[str]]]) -> int:
    """The number of cells that most rows have."""
    return statistics.mode(len(cells) for _, cells in reversed(rows)) if rows else 0


def _separator(lines: list[str]) -> str:
    """The one that splits the most lines into the same number of cells, and more than half."""

    def agreement(separator: str) -> float:
        rows = _rows(lines, separator)
        width = _width(rows)
        share = sum(len(cells) == width for _, cells in rows) / len(rows) if width > 1 else 0
        return share if share > 0.5 else 0

    return max(_SEPARATORS, key=agreement)
