"""Each command parses, calls its library function and prints."""

from pathlib import Path

import click

import surgery

from . import options, views
from .options import SampleOptions
from .terminal import progress, show

_STATES = {"present": True, "absent": False}


@click.command()
@options.model
@options.samples(labelled=True)
@options.destination("The switched ONNX file to write.", required=True)
@options.sites
@options.seed
@options.memory
@options.as_json
def inject(
    model_path: Path,
    source: SampleOptions,
    out: Path,
    sites: tuple[str, ...],
    seed: int,
    memory: int,
    as_json: bool,
) -> None:
    """Add a switch for each concept, and write a new ONNX file.

    A concept without a sound switch is refused with the reason, and the exit status is then 1.
    """
    model = surgery.load(model_path)
    samples = source.read(model)
    with progress() as report:
        result = surgery.inject(
            model, samples, out, sites=sites, seed=seed, memory=memory, progress=report
        )
    show(views.injection(result), as_json)
    if result.refused:
        raise surgery.SurgeryError(views.refusal(result))


def _switches(_: click.Context, __: click.Parameter, settings: tuple[str, ...]) -> dict[str, bool]:
    switches: dict[str, bool] = {}
    for setting in settings:
        name, _equals, state = setting.rpartition("=")
        if not name or state not in _STATES:
            raise click.BadParameter(f"{setting!r} is not NAME=present or NAME=absent.")
        if switches.setdefault(name, _STATES[state]) != _STATES[state]:
            raise click.BadParameter(f"{name!r} is set both ways.")
    return switches


@click.command()
@options.model
@options.samples(labelled=False)
@click.option(
    "--set",
    "switches",
    multiple=True,
    metavar="NAME=present|absent",
    callback=_switches,
    help="Turn a switch on. Repeatable.",
)
@options.destination("Write every probability to a .csv or .npz file.")
@options.memory
@options.as_json
def run(
    model_path: Path,
    source: SampleOptions,
    switches: dict[str, bool],
    out: Path | None,
    memory: int,
    as_json: bool,
) -> None:
    """Predict for some samples, with or without switches."""
    model = surgery.load(model_path)
    samples = source.read(model)
    with progress() as report:
        result = surgery.run(model, samples, switches, path=out, memory=memory, progress=report)
    show(views.predictions(result, out), as_json)


@click.command()
@options.destination("The folder to write in.", default="surgery-demo", show_default=True)
@options.seed
@options.as_json
def demo(out: Path, seed: int, as_json: bool) -> None:
    """Run the whole job on the bundled model of toy trains."""
    with progress() as report:
        result = surgery.demo(out, seed=seed, progress=report)
    show(views.demo(result), as_json)


@click.command()
@options.model
@options.as_json
def inspect(model_path: Path, as_json: bool) -> None:
    """List a model's inputs, outputs, sites and switches."""
    show(views.inspection(surgery.inspect(surgery.load(model_path))), as_json)


@click.command()
@options.model
@options.samples(labelled=True)
@options.sites
@click.option(
    "--top", type=click.IntRange(1), default=20, show_default=True, help="Neurons to list."
)
@options.memory
@options.as_json
def scan(
    model_path: Path,
    source: SampleOptions,
    sites: tuple[str, ...],
    top: int,
    memory: int,
    as_json: bool,
) -> None:
    """Rank the neurons by how well they separate each concept."""
    model = surgery.load(model_path)
    samples = source.read(model)
    with progress() as report:
        result = surgery.scan(model, samples, sites=sites, memory=memory, progress=report)
    show(views.scan(result, top), as_json)


@click.command()
@options.model
@options.sites
@options.destination("The ONNX file to write.", required=True)
@options.as_json
def expose(model_path: Path, sites: tuple[str, ...], out: Path, as_json: bool) -> None:
    """Write a copy of a model that also returns hidden tensors."""
    show(views.exposure(surgery.expose(surgery.load(model_path), out, sites), out), as_json)
