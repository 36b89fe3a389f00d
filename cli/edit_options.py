"""The options that edit a model's input."""

import csv
import functools
from pathlib import Path
from typing import Any, get_args

import click

import surgery
from surgery.data.places import Place

from .options import Command, stacked


def _cells(text: str) -> list[str]:
    return [
        cell.strip()
        for cell in next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
    ]


def _column(text: str) -> "surgery.SetColumn":
    column, _, values = text.partition("=")
    if not column.strip() or not _cells(values) or not all(_cells(values)):
        raise click.UsageError(
            f"--edit takes a column and its values, as in age=30,65, not {text!r}."
        )
    return surgery.SetColumn(column.strip(), _cells(values))


def _overlay(text: str, place: Place) -> "surgery.Overlay":
    name, equals, path = text.partition("=")
    named = equals and not Path(text).exists()
    return surgery.Overlay(path, place, name) if named else surgery.Overlay(text, place)


def _swap(text: str) -> "surgery.Swap":
    if len(words := _cells(text)) != 2:
        raise click.UsageError(
            f"--swap takes two words, as in he,she or he/his,she/her, not {text!r}."
        )
    return surgery.Swap(*words)


_OPTIONS = [
    click.option(
        "--edit",
        multiple=True,
        metavar="COLUMN=A,B",
        help="Set a feature to each value. Repeatable.",
    ),
    click.option(
        "--overlay",
        multiple=True,
        metavar="[NAME=]FILE",
        help="Paste a mark on each image. Repeatable.",
    ),
    click.option(
        "--place",
        type=click.Choice(get_args(Place)),
        default="bottom-right",
        show_default=True,
        help="Where it goes, in the part that the model sees.",
    ),
    click.option(
        "--swap",
        multiple=True,
        metavar="WORD,WORD",
        help="Compare each text with the first word throughout, and with the second. Repeatable.",
    ),
]


def edits(command: Command) -> Command:
    """Add these options to a command, which gets them as `edits`."""

    @functools.wraps(command)
    def gathered(
        edit: tuple[str, ...],
        overlay: tuple[str, ...],
        place: Place,
        swap: tuple[str, ...],
        **values: Any,
    ) -> None:
        own = [*map(_column, edit), *(_overlay(text, place) for text in overlay), *map(_swap, swap)]
        command(edits=own, **values)

    return stacked(_OPTIONS, gathered)
