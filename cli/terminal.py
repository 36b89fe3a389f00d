"""Results go to standard output, and progress to standard error."""

import itertools
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from rich.cells import cell_len

from surgery.report.text import printable


@dataclass(frozen=True)
class View:
    """One result, for programs and for people. Only the form that is shown gets built."""

    fields: Callable[[], dict[str, Any]]
    lines: Callable[[], Iterable[str]]

    def knowing(self, facts: dict[str, Any]) -> "View":
        return View(lambda: self.fields() | facts, self.lines)


def show(view: View, as_json: bool) -> None:
    """A piece at a time, as there may be millions of samples."""
    pieces = _json(view.fields()) if as_json else (f"{printable(own)}\n" for own in view.lines())
    while some := "".join(itertools.islice(pieces, 1000)):
        click.echo(some, nl=False)


def _json(fields: dict[str, Any]) -> Iterator[str]:
    """An iterator among the values is written as a list."""
    for place, (name, value) in enumerate(fields.items()):
        yield f"{', ' if place else '{'}{json.dumps(name)}: "
        if isinstance(value, Iterator):
            yield "["
            yield from (", " * bool(n) + json.dumps(item) for n, item in enumerate(value))
        yield "]" if isinstance(value, Iterator) else json.dumps(value)
    yield "}\n"


def drawn(view: View, *paths: Path | None) -> View:
    """The same, saying which files were written."""
    if not (names := [str(path) for path in paths if path]):
        return view
    return View(
        lambda: view.fields() | {"files": names},
        lambda: [*view.lines(), "", f"Wrote {' and '.join(names)}."],
    )


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: int = 2) -> list[str]:
    """Align columns, numbers to the right. Nothing wraps, so names can be copied whole."""
    body = [tuple(row) for row in rows]
    numeric = [isinstance(cell, int | float) for cell in (body[0] if body else header)]
    cells = [[printable(_text(cell)) for cell in row] for row in (header, *body)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(cell: str, width: int, right: bool) -> str:
        space = " " * (width - cell_len(cell))
        return space + cell if right else cell + space

    return [(" " * indent + "  ".join(map(padded, row, widths, numeric))).rstrip() for row in cells]


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.3f}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """A bar on a terminal. In a log, a line for each stage and each further quarter."""
    if not sys.stderr.isatty():
        logged: dict[str, int] = {}

        def log(stage: str, done: float) -> None:
            if logged.get(stage, -1) < (quarter := int(4 * done)) < 4:
                logged[stage] = quarter
                click.echo(f"{stage}: {quarter / 4:.0%}" if quarter else stage, err=True)

        yield log
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)
