"""Each command parses, calls its library function and prints."""

import functools
from pathlib import Path
from typing import Any

import click

import surgery
from surgery.concepts.kinds import Metric

from . import edit_options, options, sources, views
from .sources import Source
from .terminal import progress, show


@click.command()
@options.model
@sources.samples(concepts="needed", pairs=True)
@edit_options.edits
@options.destination("The switched ONNX file to write.", required=True)
@options.sites
@options.method
@options.rules
@click.option("--probes", is_flag=True, help="Add outputs sees_NAME: does the model perceive it?")
@options.mode
@options.seed
@options.memory
@options.as_json
def inject(
    model_path: Path,
    source: Source,
    edits: list[Any],
    out: Path,
    sites: tuple[str, ...],
    method: "surgery.Method",
    rules: "surgery.Rules | None",
    probes: bool,
    required: bool | None,
    seed: int,
    memory: int | None,
    as_json: bool,
) -> None:
    """Add a switch for each concept, and write a new ONNX file.

    A concept without a sound switch is refused with the reason, and the exit status is then 1.
    With an edit, the switch is for what that changes, and is built from the pairs that it makes.
    """
    if edits and (
        edits[1:]
        or source.pair
        or {n.casefold() for n in source.concepts} - {edits[0].name.casefold()}
    ):
        raise click.UsageError(
            "An edit makes the pairs for one switch. Inject the others after it."
        )
    job = source.open(model_path, memory, as_json, edited=bool(edits))
    samples = edits[0].pairs(job.samples, edits[0].enough, seed) if edits else job.samples
    with progress() as report:
        result = surgery.inject(
            job.model,
            samples,
            out,
            sites=sites,
            method=method,
            rules=rules,
            probes=probes,
            required=required,
            seed=seed,
            **job.settings(report),
        )
    job.show(views.injection(result), as_json)
    if result.refused:
        raise surgery.SurgeryError(views.refusal(result))


@click.command()
@options.model
@sources.samples(concepts=None, cluster=True)
@options.states
@options.destination("Write every score to a .csv or .npz file.")
@options.memory
@options.as_json
def run(
    model_path: Path,
    source: Source,
    states: dict[str, bool],
    out: Path | None,
    memory: int | None,
    as_json: bool,
) -> None:
    """Predict for some samples, with or without switches."""
    from surgery.jobs.predictions import check_predictions_path

    model, scoring, cluster = source.start(model_path)
    samples = surgery.read_parts(model, source.samples or "", label=source.label, **source.reading)
    if out:
        check_predictions_path(out, [*model.files, *samples.files, *filter(None, [source.classes])])
    with progress() as report:
        work = functools.partial(
            surgery.run,
            model,
            samples,
            scoring=scoring,
            cluster=cluster,
            memory=memory,
            progress=report,
        )
        result = work(states)
        unswitched = work() if source.label and states else result
    facts = source.facts(model, result.parts.truncated, len(result))
    if source.label:
        facts["accuracy"] = sources.checked(surgery.Accuracy.of(unswitched), as_json)
    if out:
        result.save(out)
    show(views.predictions(result, out).knowing(facts), as_json)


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
@sources.samples(concepts="named", cluster=True)
@options.metric
@options.sites
@click.option(
    "--top", type=click.IntRange(1), default=20, show_default=True, help="Neurons to list."
)
@options.drawing
@options.seed
@options.memory
@options.as_json
def scan(
    model_path: Path,
    source: Source,
    metric: Metric,
    sites: tuple[str, ...],
    top: int,
    out: Path | None,
    seed: int,
    memory: int | None,
    as_json: bool,
) -> None:
    """Rank the neurons by how well they separate each concept."""
    job = source.open(model_path, memory, as_json)
    job.check_drawing(out)
    with progress() as report:
        result = surgery.scan(
            job.model,
            job.samples,
            metric=metric,
            chance=bool(out),
            sites=sites,
            seed=seed,
            cluster=job.cluster,
            memory=memory,
            progress=report,
        )
    job.show_and_draw(views.scan(result, top), as_json, result, out)


@click.command()
@options.model
@options.sites
@options.destination("The ONNX file to write.", required=True)
@options.as_json
def expose(model_path: Path, sites: tuple[str, ...], out: Path, as_json: bool) -> None:
    """Write a copy of a model that also returns hidden tensors."""
    show(views.exposure(surgery.expose(surgery.load(model_path), out, sites), out), as_json)


@click.command()
@options.model
@options.states
@options.mode
@options.destination("The ONNX file to write.", required=True)
@options.as_json
def bake(
    model_path: Path, states: dict[str, bool], required: bool | None, out: Path, as_json: bool
) -> None:
    """Fix switches as constants, or change how callers give them.

    Baking a concept absent is not debiasing: whatever stands in for it still reaches the output.
    """
    if not states and required is None:
        raise click.UsageError("Give --set NAME=present|absent, or --switches.")
    show(
        views.written(surgery.bake(surgery.load(model_path), out, states, required=required)),
        as_json,
    )


@click.command()
@options.model
@options.destination("The ONNX file to write.", required=True)
@options.as_json
def strip(model_path: Path, out: Path, as_json: bool) -> None:
    """Take all the switches out, giving back the original graph."""
    show(views.written(surgery.strip(surgery.load(model_path), out)), as_json)
