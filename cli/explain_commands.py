"""The commands that say what a score rests on."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

import click

import surgery
from surgery.concepts.kinds import Explainer
from surgery.files import check_output

from . import explain_views as views
from . import options, sources
from .sources import Job, Source
from .terminal import drawn, progress

_DRAWN = (".html", ".png")


@click.command()
@options.model
@sources.samples(concepts=None)
@click.option(
    "--method",
    type=click.Choice(get_args(Explainer)),
    help="[default: integrated-gradients, and deeplift with --export]",
)
@click.option(
    "--baseline",
    metavar="NUMBER|FILE",
    help="What the inputs are compared with.  [default: 0, and for a table its mean row]",
)
@click.option("--steps", type=int, help="For integrated-gradients.  [default: 50, more if needed]")
@options.site("Grad-CAM's layer, or a hidden tensor to explain in place of the inputs.")
@options.destination(
    "Write the values to an .npz, or draw them as .html or .png. Repeatable.", multiple=True
)
@click.option(
    "--export",
    type=options.PATH,
    metavar="FILE",
    help="Write a model that also returns this explanation.",
)
@options.memory
@options.as_json
def explain(
    model_path: Path,
    source: Source,
    method: Explainer | None,
    baseline: str | None,
    steps: int | None,
    site: str | None,
    out: tuple[Path, ...],
    export: Path | None,
    memory: int | None,
    as_json: bool,
) -> None:
    """Say which pixels, words or columns a score rests on.

    The score is that of --target, or else of each sample's predicted class.
    """
    if export and (out or steps):
        raise click.UsageError(
            "--export writes a model, and explains nothing. Leave out -o and --steps."
        )
    job = source.open(model_path, memory, as_json)
    start = _baseline(baseline, source, job)

    def check(path: Path) -> None:
        if path.suffix.lower() != ".npz":
            raise surgery.SurgeryError(
                f"Cannot tell a format from the name {path}. End it in .npz, .html or .png."
            )

    _check(job, out, check)
    with progress() as report:
        settings: dict[str, Any] = job.settings(report) | {"baseline": start, "site": site}
        if export:
            added = surgery.export_explainer(
                job.model, job.samples, export, method or "deeplift", **settings
            )
            return job.show(views.exported(added, export), as_json)
        result = surgery.explain(
            job.model, job.samples, method or "integrated-gradients", steps=steps, **settings
        )
    _write(result, out)
    return job.show(drawn(views.attribution(result), *out), as_json)


@click.command()
@options.model
@sources.samples(concepts="named", test=True)
@options.sites
@options.drawing
@options.seed
@options.memory
@options.as_json
def tcav(
    model_path: Path,
    source: Source,
    sites: tuple[str, ...],
    out: Path | None,
    seed: int,
    memory: int | None,
    as_json: bool,
) -> None:
    """Test whether a class's score rises along each concept.

    --target names the class, and --test has samples of it. Those without a concept are the random
    samples that it is set against.
    """
    job = source.open(model_path, memory, as_json)
    job.check_drawing(out)
    with progress() as report:
        result = surgery.tcav(
            job.model, job.samples, test=job.test, sites=sites, seed=seed, **job.settings(report)
        )
    job.show_and_draw(views.tcav(result), as_json, result, out)


@click.command()
@options.model
@sources.samples(concepts=None)
@click.option(
    "--count", type=int, default=10, show_default=True, help="The most concepts to propose."
)
@options.site("The hidden tensor to find them in.  [default: what the head reads]")
@options.destination(
    "Write the labelled samples to a .csv or .npz, or draw them as .html or .png. Repeatable.",
    multiple=True,
)
@options.seed
@options.memory
@options.as_json
def discover(
    model_path: Path,
    source: Source,
    count: int,
    site: str | None,
    out: tuple[Path, ...],
    seed: int,
    memory: int | None,
    as_json: bool,
) -> None:
    """Propose concepts from samples that have no labels."""
    from surgery.data.writing import check_samples_path

    job = source.open(model_path, memory, as_json)
    _check(job, out, lambda path: check_samples_path(job.samples, path))
    with progress() as report:
        result = surgery.discover(
            job.model, job.samples, count, site=site, seed=seed, **job.settings(report)
        )
    _write(result, out)
    job.show(drawn(views.discovery(result), *out), as_json)


def _baseline(text: str | None, source: Source, job: Job) -> "float | surgery.Samples | None":
    try:
        return None if text is None else float(text)
    except ValueError:
        return source.read_unlabelled(job.model, Path(text or ""))


def _check(job: Job, paths: Sequence[Path], check_data: Callable[[Path], None]) -> None:
    for path in paths:
        if path.suffix.lower() not in _DRAWN:
            check_data(path)
        check_output(path, (*job.model.files, *job.samples.files))


def _write(result: "surgery.Attribution | surgery.Discovery", paths: Sequence[Path]) -> None:
    for path in sorted(paths, key=lambda own: own.suffix.lower() in _DRAWN):
        if path.suffix.lower() in _DRAWN:
            surgery.draw(result, path)
        else:
            result.save(path)
