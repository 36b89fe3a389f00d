"""Options that several commands share, so that each has one spelling and one meaning."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

import surgery
from surgery.runtime.memory import DEFAULT, parse_size

Command = Callable[..., None]
PATH = click.Path(path_type=Path, readable=False)  # the library says what is wrong with a file


def _size(_: click.Context, __: click.Parameter, value: str) -> int:
    try:
        return parse_size(value)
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
    default=DEFAULT,
    show_default=True,
    metavar="SIZE",
    callback=_size,
    help="The most memory that the whole command may use.",
)
seed = click.option(
    "--seed", type=click.IntRange(0), default=0, help="The same seed writes the same bytes."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def destination(text: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option("-o", "--out", type=PATH, help=text, **settings)


@dataclass(frozen=True)
class SampleOptions:
    samples: Path | None
    preprocess: str | None
    concepts: tuple[str, ...] = ()
    present: Path | None = None
    absent: Path | None = None

    def read(self, model: "surgery.Model") -> "surgery.Samples":
        if self.present and self.absent:
            return surgery.read_folders(
                model, self.present, self.absent, self.concepts[0], preprocess=self.preprocess
            )
        assert self.samples
        return surgery.read_samples(model, self.samples, self.concepts, preprocess=self.preprocess)

    def check(self) -> None:
        given = (bool(self.samples), bool(self.present), bool(self.absent))
        if given not in ((True, False, False), (False, True, True)):
            raise click.UsageError("Give either --samples FILE, or --present DIR and --absent DIR.")
        if self.present and len(self.concepts) != 1:
            raise click.UsageError("Two folders define one concept. Give --concept once.")


def samples(*, labelled: bool) -> Callable[[Command], Command]:
    """Add the options that say where the samples are. The command gets them as `source`."""
    added = [
        click.option(
            "--samples",
            type=PATH,
            metavar="FILE",
            required=not labelled,
            help="A table of image paths, or an .npz file.",
        ),
        click.option(
            "--preprocess",
            metavar="HOW",
            help="For images: unit, imagenet, raw or a preprocessor_config.json.",
        ),
    ]
    if labelled:
        added[1:1] = [
            click.option(
                "--concept",
                "concepts",
                multiple=True,
                required=True,
                metavar="NAME",
                help="A yes/no column or array of the samples. Repeatable.",
            ),
            click.option("--present", type=PATH, metavar="DIR", help="Images with the concept."),
            click.option("--absent", type=PATH, metavar="DIR", help="Images without it."),
        ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**values: Any) -> None:
            names = {field.name for field in fields(SampleOptions)} & values.keys()
            source = SampleOptions(**{name: values.pop(name) for name in names})
            source.check()
            command(source=source, **values)

        return functools.reduce(lambda inner, add: add(inner), reversed(added), gathered)

    return decorate
