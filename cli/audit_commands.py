"""The commands that judge a model or its switches, and write no model."""

from pathlib import Path
from typing import Any, get_args

import click

import surgery
from surgery.concepts.kinds import FailOn, Swept
from surgery.report.sentences import gate_text

from . import answer_views, edit_options, options, sources
from . import audit_views as views
from .sources import Source
from .terminal import drawn, note, progress

_FOUND, _UNSETTLED = 3, 4  # exit statuses


@click.command()
@options.model
@sources.samples(concepts="every", pairs=True, cluster=True)
@edit_options.edits
@click.option(
    "--population", type=options.PATH, metavar="FILE", help="Average the effects over these rows."
)
@options.rules
@click.option(
    "--fail-on",
    type=click.Choice(get_args(FailOn)),
    help="Exit with 3 if anything is used (gap: or a gap remains), and 4 if that is not settled.",
)
@click.option("--margin", type=float, help="The change in the output that counts as none.")
@options.destination("Also write a report, as a .html page; or the effects, as a .png picture.")
@click.option("--no-samples", is_flag=True, help="Leave your images, texts and rows out of it.")
@options.sites
@options.seed
@options.memory
@options.as_json
def audit(
    model_path: Path,
    source: Source,
    edits: list[Any],
    population: Path | None,
    rules: "surgery.Rules | None",
    fail_on: FailOn | None,
    margin: float | None,
    out: Path | None,
    no_samples: bool,
    sites: tuple[str, ...],
    seed: int,
    memory: int | None,
    as_json: bool,
) -> None:
    """Say which concepts a model uses, and what stands in for them.

    With no --concept and no edit, every yes/no column is a concept.
    """
    if no_samples and not out:
        raise click.UsageError("--no-samples is for a report. Give -o report.html.")
    job = source.open(model_path, memory, as_json, edited=bool(edits))
    job.check_drawing(out, *(path for edit in edits for path in edit.files))
    with progress() as report:
        result = surgery.audit(
            job.model,
            job.samples,
            edits,
            population=source.read_unlabelled(job.model, population) if population else None,
            margin=margin,
            rules=rules,
            sites=sites,
            seed=seed,
            **job.settings(report),
        )
        gate = result.gate(fail_on) if fail_on else None
        if out:
            words = click.get_current_context().meta[options.WORDS]
            right = surgery.Accuracy(**job.facts["accuracy"]) if source.label else None
            surgery.draw(
                result, out, samples=not no_samples, command=words, gate=gate, accuracy=right
            )
    job.show(drawn(answer_views.audit(result, gate), out), as_json)
    if gate and gate.status != "passed":
        note(gate_text(result, gate))
        raise click.exceptions.Exit(_UNSETTLED if gate.status == "inconclusive" else _FOUND)


@click.command()
@options.model
@sources.samples(concepts="every")
@options.drawing
@options.sites
@options.seed
@options.memory
@options.as_json
def relate(
    model_path: Path,
    source: Source,
    out: Path | None,
    sites: tuple[str, ...],
    seed: int,
    memory: int | None,
    as_json: bool,
) -> None:
    """Switch each concept, and see which others the model then perceives.

    Without --concept, every yes/no column is one.
    """
    job = source.open(model_path, memory, as_json)
    job.check_drawing(out)
    with progress() as report:
        result = surgery.relate(
            job.model, job.samples, sites=sites, seed=seed, **job.settings(report)
        )
    job.show_and_draw(views.relations(result), as_json, result, out)


@click.command()
@options.model
@sources.samples(concepts="every", test=True)
@options.sites
@options.seed
@options.memory
@options.as_json
def diagnose(
    model_path: Path,
    source: Source,
    sites: tuple[str, ...],
    seed: int,
    memory: int | None,
    as_json: bool,
) -> None:
    """Trace errors to misperceived concepts, and try to mend them.

    --label names the true classes. Without --concept, every other yes/no column is a concept.
    """
    job = source.open(model_path, memory, as_json)
    with progress() as report:
        result = surgery.diagnose(
            job.model, job.samples, test=job.test, sites=sites, seed=seed, **job.settings(report)
        )
    job.show(views.diagnosis(result), as_json)


@click.command()
@options.model
@sources.samples(concepts="switches", pairs=True, cluster=True)
@options.rules
@click.option("--together", is_flag=True, help="Also try every combination of the switches.")
@options.drawing
@options.memory
@options.as_json
def evaluate(
    model_path: Path,
    source: Source,
    rules: "surgery.Rules | None",
    together: bool,
    out: Path | None,
    memory: int | None,
    as_json: bool,
) -> None:
    """Measure a file's switches on new samples.

    Without --concept, all of them. The expected classes come from --rules, from the columns
    NAME_if_present and NAME_if_absent, or from --pair.
    """
    job = source.open(model_path, memory, as_json)
    job.check_drawing(out)
    names = [concept.partition("=")[0].strip() for concept in source.concepts]
    with progress() as report:
        result = surgery.evaluate(
            job.model, job.samples, names, rules=rules, together=together, **job.settings(report)
        )
    job.show_and_draw(views.evaluation(result), as_json, result, out)


@click.command()
@options.model
@sources.samples(concepts="named", pairs=True, test=True)
@click.option("--over", type=click.Choice(get_args(Swept)), default="neurons", show_default=True)
@click.option(
    "--count",
    "counts",
    type=click.IntRange(1),
    multiple=True,
    metavar="N",
    help="Try this many, in place of a rising series. Repeatable.",
)
@options.method
@options.rules
@options.drawing
@options.sites
@options.seed
@options.memory
@options.as_json
def sweep(
    model_path: Path,
    source: Source,
    over: Swept,
    counts: tuple[int, ...],
    method: "surgery.Method",
    rules: "surgery.Rules | None",
    out: Path | None,
    sites: tuple[str, ...],
    seed: int,
    memory: int | None,
    as_json: bool,
) -> None:
    """Show how a switch depends on the number of neurons or samples."""
    job = source.open(model_path, memory, as_json)
    job.check_drawing(out)
    with progress() as report:
        result = surgery.sweep(
            job.model,
            job.samples,
            over,
            counts=counts,
            test=job.test,
            method=method,
            rules=rules,
            sites=sites,
            seed=seed,
            **job.settings(report),
        )
    job.show_and_draw(views.sweep(result), as_json, result, out)
