"""Divide a large table into stretches of rows that can each be read alone."""

import itertools
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from surgery.data import table
from surgery.data.table import Head, Table
from surgery.errors import SurgeryError
from surgery.files import decoded, explained

_BYTES, _PARQUET_ROWS = 2_000_000, 20_000  # of one span


@dataclass(frozen=True)
class Span:
    path: Path
    start: int  # in bytes, or for Parquet in rows
    stop: int
    lines: range  # that it covers, from 0; each row has one or more
    head: Head | None = None  # of the whole file, unless that is Parquet
    checksum: int = 0

    def read(self) -> Table:
        """It may have no rows."""
        if self.head is None:
            return table.read_parquet(self.path, self.lines)
        with explained("read", self.path), self.path.open("rb") as file:
            file.seek(self.start)
            content = file.read(self.stop - self.start)
        if zlib.crc32(content) != self.checksum:
            raise SurgeryError(f"{self.path} is not the file that the job started with.")
        return table.read_rows(self.path, decoded(content, self.path), self.head, self.lines.start)


def spans_of(path: Path) -> list[Span]:
    """None for a table that is small enough to read at once."""
    if table.is_parquet(path):
        count = table.parquet_rows(path)
        parts = count // _PARQUET_ROWS
        ends = itertools.pairwise(count * n // parts for n in range(parts + 1) if parts > 1)
        return [Span(path, start, stop, range(start, stop)) for start, stop in ends]
    with explained("read", path):
        if (size := path.stat().st_size) < 2 * _BYTES:
            return []
        # In Latin-1 a character is a byte, and UTF-8's line ends, quotes and separators stay.
        with path.open(encoding="latin-1", newline="") as file, table.parsing(path):
            first = "".join(file.readlines(_BYTES)).encode("latin-1")
            head, _ = table.read_head(path, decoded(first, path)), file.seek(0)
            spans, start, line = [], 0, 0
            for lines in _blocks(file, head.separator, size // (size // _BYTES)):
                content = "".join(lines).encode("latin-1")
                own = range(line, line := line + len(lines))
                spans.append(
                    Span(path, start, start := start + len(content), own, head, zlib.crc32(content))
                )
    return spans


def _blocks(file: IO[str], separator: str, size: int) -> Iterator[list[str]]:
    """Lines of about so many bytes. A quoted cell may go on over further lines, and takes them."""
    while lines := file.readlines(size):
        if any('"' in line for line in lines):
            count, (more, taken) = len(lines), itertools.tee(iter(file.readline, ""))
            first = lines[0].removeprefix("\xef\xbb\xbf")
            reader = table.reader(itertools.chain([first], lines[1:], more), separator)
            ends = (reader.line_num for _ in reader if reader.line_num >= count)
            lines += itertools.islice(taken, next(ends) - count)
        yield lines
