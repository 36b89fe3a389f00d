"""Options that several commands share, so that each has one spelling and one meaning."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

import click

import surgery
from surgery.concepts.kinds import MethodName, Metric, ValueRule
from surgery.runtime.memory import parse_size

Command = Callable[..., None]
WORDS = "surgery.words"  # where a context keeps the command as it was typed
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


def stacked(added: Sequence[Callable[[Command], Command]], command: Command) -> Command:
    """With these options, in this order."""
    return functools.reduce(lambda inner, add: add(inner), reversed(added), command)


def site(text: str) -> Callable[[Command], Command]:
    return click.option("--site", metavar="TENSOR", help=text)


def destination(text: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option("-o", "--out", type=PATH, help=text, **settings)


drawing = destination("Also draw the result, as a .html page or a .png picture.")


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
rules = click.option(
    "--rules",
    type=PATH,
    metavar="FILE",
    callback=lambda _, __, path: path and surgery.read_rules(path),
    help="A TOML file that says how the concepts bear on each other and on the class.",
)
metric = click.option(
    "--metric",
    type=click.Choice(get_args(Metric)),
    default="overlap",
    help="How neurons are scored, in a scan or by --method paper.  [default: overlap]",
)
_METHOD = [
    click.option(
        "--method",
        type=click.Choice(get_args(MethodName)),
        default="auto",
        help="The kind of switch. auto takes the first sound one of neurons and probe. paper is "
        "the published method, and is written whatever its verdict.",
    ),
    click.option(
        "--neurons",
        type=click.IntRange(1),
        metavar="K",
        help="Take the K best neurons with no search, and write the switch whatever its verdict.",
    ),
    click.option(
        "--min-score", type=float, metavar="T", help="For paper: take all that score T or more."
    ),
    metric,
    click.option(
        "--value",
        type=click.Choice(get_args(ValueRule)),
        default="median",
        help="For paper: what each neuron is set to.  [default: median]",
    ),
]


def method(command: Command) -> Command:
    """Add the options that say how to build a switch. The command gets them as `method`."""

    @functools.wraps(command)
    def gathered(**values: Any) -> None:
        own = [values.pop(name) for name in ("method", "neurons", "min_score", "metric", "value")]
        try:
            chosen = surgery.Method(*own)
        except surgery.SurgeryError as error:
            raise click.UsageError(str(error)) from error
        command(method=chosen, **values)

    return stacked(_METHOD, gathered)
