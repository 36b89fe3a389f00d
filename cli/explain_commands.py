"""The commands that say what a score rests on."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

import click

import surgery
from surgery.concepts.kinds import BY_GRADIENT, BY_PERTURBATION, Check, Explainer, Fill
from surgery.files import check_output
from surgery.results import DRAWN

from . import explain_views as views
from . import options, sources
from .sources import Job, Source
from .terminal import drawn, progress

_HIDING = [
    click.option(
        "--baseline",
        metavar="NUMBER|FILE",
        help="What the inputs are compared with.  [default: 0, and for a table its own rows]",
    ),
    click.option(
        "--fill",
        type=click.Choice(get_args(Fill)),
        help="What takes a hidden feature's place.  [default: reference, and draws for a table]",
    ),
    click.option("--draws", type=int, help="For --fill draws.  [default: 100 rows, or else 8]"),
    click.option(
        "--patch", type=int, metavar="SIDE", help="Of an image's features.  [default: 1/8 of it]"
    ),
    click.option(
        "--evaluations",
        type=int,
        help="For lime and kernel-shap.  [default: 1024, and 4 for each feature]",
    ),
    click.option(
        "--radius", type=int, help="For l-shapley and c-shapley.  [default: 2, and 1 on a grid]"
    ),
]
_hiding = functools.partial(options.stacked, _HIDING)


@click.command()
@options.model
@sources.samples(concepts=None, cluster=True)
@click.option(
    "--method",
    type=click.Choice(get_args(Explainer)),
    metavar="NAME",
    help=f"By gradient: {', '.join(BY_GRADIENT)}. From outputs alone: {', '.join(BY_PERTURBATION)}."
    "  [default: the first; kernel-shap with --by-concept or no gradient; deeplift with --export]",
)
@click.option("--global", "overall", is_flag=True, help="Average by word, column or concept.")
@click.option("--by-concept", is_flag=True, help="Take a switched file's concepts as the features.")
@_hiding
@click.option("--steps", type=int, help="For integrated-gradients.  [default: 50, more if needed]")
@options.site("Grad-CAM's layer, or a hidden tensor to explain in place of the inputs.")
@options.destination(
    "Write the values to an .npz or, with --global, the averages to a .csv. Or draw them as .html "
    "or .png. Repeatable.",
    multiple=True,
)
@click.option(
    "--export",
    type=options.PATH,
    metavar="FILE",
    help="Write a model that also returns this explanation.",
)
@options.seed
@options.memory
@options.as_json
def explain(
    model_path: Path,
    source: Source,
    method: Explainer | None,
    overall: bool,
    baseline: str | None,
    site: str | None,
    out: tuple[Path, ...],
    export: Path | None,
    memory: int | None,
    as_json: bool,
    **tuning: Any,
) -> None:
    """Say which pixels, words, columns or concepts a score rests on.

    The score is that of --target, or else of each sample's predicted class.
    """
    if export and (out or overall or source.cluster or any(tuning.values())):
        raise click.UsageError(
            "--export writes a model, and explains nothing. Of a method's options, it takes only "
            "--baseline and --site. Leave out -o, --steps and the like."
        )
    job = source.open(model_path, memory, as_json)
    start, suffixes = _baseline(baseline, source, job), (".npz", *[".csv"] * overall)

    def check(path: Path) -> None:
        if path.suffix.lower() not in suffixes:
            raise surgery.SurgeryError(
                f"Cannot tell a format from the name {path}. End it in {', '.join(suffixes)}, "
                ".html or .png."
            )

    _check(job, out, check, start)
    with progress() as report:
        settings: dict[str, Any] = job.settings(report) | {"baseline": start, "site": site}
        if export:
            added = surgery.export_explainer(
                job.model, job.samples, export, method or "deeplift", **settings
            )
            return job.show(views.exported(added, export), as_json)
        work = surgery.explain_global if overall else surgery.explain
        result = work(job.model, job.samples, method, **settings, **tuning)
    _write(result, out)
    view = (
        views.attribution(result)
        if isinstance(result, surgery.Attribution)
        else views.overview(result)
    )
    return job.show(drawn(view, *out), as_json)


@click.command()
@options.model
@sources.samples(concepts=None)
@click.option(
    "--method",
    "methods",
    type=click.Choice(get_args(Explainer)),
    multiple=True,
    metavar="NAME",
    help="As for explain. Repeatable.  [default: all that apply, unless they are slow]",
)
@click.option(
    "--check",
    "checks",
    type=click.Choice(get_args(Check)),
    multiple=True,
    help="Repeatable.  [default: all that apply]",
)
@click.option("--count", type=int, default=20, show_default=True, help="The samples to check on.")
@_hiding
@options.drawing
@options.seed
@options.memory
@options.as_json
def compare(
    model_path: Path,
    source: Source,
    baseline: str | None,
    out: Path | None,
    memory: int | None,
    as_json: bool,
    **tuning: Any,
) -> None:
    """Check the explanation methods on this model, and rank them."""
    job = source.open(model_path, memory, as_json)
    start = _baseline(baseline, source, job)
    job.check_drawing(out, *(start.files if isinstance(start, surgery.Samples) else ()))
    with progress() as report:
        result = surgery.compare(
            job.model, job.samples, baseline=start, **tuning, **job.settings(report)
        )
    job.show_and_draw(views.comparison(result), as_json, result, out)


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


def _check(
    job: Job, paths: Sequence[Path], check_data: Callable[[Path], None], baseline: object = None
) -> None:
    others = baseline.files if isinstance(baseline, surgery.Samples) else ()
    for path in paths:
        if path.suffix.lower() not in DRAWN:
            check_data(path)
        check_output(path, (*job.model.files, *job.samples.files, *others))


def _write(
    result: "surgery.Attribution | surgery.Overview | surgery.Discovery", paths: Sequence[Path]
) -> None:
    for path in sorted(paths, key=lambda own: own.suffix.lower() in DRAWN):
        if path.suffix.lower() in DRAWN:
            surgery.draw(result, path)
        else:
            result.save(path)
