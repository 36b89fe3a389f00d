"""Options that several commands share, so that each has one spelling and one meaning."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import surgery
from surgery.runtime.memory import parse_size

Command = Callable[..., None]
_STATES = {"present": True, "absent": False}
PATH = click.Path(path_type=Path, readable=False)  # the library says what is wrong with a file


def _size(_: click.Context, __: click.Parameter, value: str | None) -> int | None:
    try:
        return None if value is None else parse_size(value)
    except surgery.SurgeryError as error:
        raise click.BadParameter(str(error)) from error


model = click.argument("model_path", metavar="MODEL", type=PATH)
sites = click.option(
    "--site",
    "sites",
    multiple=True,
    metavar="TENSOR",
    help="Use this hidden tensor in place of the default sites. Repeatable.",
)
memory = click.option(
    "--memory",
    metavar="SIZE",
    callback=_size,
    help="The most memory that the whole command may use.  [default: 3GB, more for a large model]",
)
seed = click.option(
    "--seed", type=click.IntRange(0), default=0, help="The same seed writes the same bytes."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def destination(text: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option("-o", "--out", type=PATH, help=text, **settings)


def _states(_: click.Context, __: click.Parameter, settings: tuple[str, ...]) -> dict[str, bool]:
    switches: dict[str, bool] = {}
    for setting in settings:
        name, _equals, state = setting.rpartition("=")
        if not name or state not in _STATES:
            raise click.BadParameter(f"{setting!r} is not NAME=present or NAME=absent.")
        if switches.setdefault(name, _STATES[state]) != _STATES[state]:
            raise click.BadParameter(f"{name!r} is set both ways.")
    return switches


states = click.option(
    "--set",
    "states",
    multiple=True,
    metavar="NAME=present|absent",
    callback=_states,
    help="Turn a switch on. Repeatable.",
)
mode = click.option(
    "--switches",
    "required",
    type=click.Choice(["optional", "required"]),
    callback=lambda _, __, value: value and value == "required",
    help="Give the switches a default of 0 (as a new file does), or make callers send them.",
)
