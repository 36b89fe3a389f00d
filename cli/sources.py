"""The options that say where the samples are and how to read the model's output."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, get_args

import click

import surgery
from surgery.concepts.kinds import Kind
from surgery.concepts.thresholds import MIN_TO_INJECT
from surgery.errors import listed
from surgery.files import read_text
from surgery.results import Result
from surgery.runtime.workers import Progress

from .options import PATH, Command, stacked
from .terminal import View, drawn, note, progress, show

# What it means to name no concept: an error, the same unless there is an edit, every yes/no column,
# or all of a file's switches.
Concepts = Literal["named", "needed", "every", "switches"]

_PAIR = click.option(
    "--pair", metavar="COLUMN", help="The column that names each edited row's original."
)
_TEST = click.option(
    "--test",
    type=PATH,
    metavar="FILE",
    help="Judge on these samples, and not on held-out ones. --label is then a column of these.",
)
_FOLDERS = [
    click.option(
        "--present",
        type=PATH,
        metavar="DIR",
        multiple=True,
        help="Images with the concept. One for each --concept.",
    ),
    click.option("--absent", type=PATH, metavar="DIR", help="Images without it."),
]
_READING = [
    click.option(
        "--preprocess",
        metavar="HOW",
        help="For images: unit, imagenet, raw, keras, keras-bgr, ultralytics, or a config file.",
    ),
    click.option("--tokenizer", type=PATH, metavar="FILE", help="For text: a tokenizer.json."),
    click.option(
        "--features", metavar="A,B,C", help="The columns that go into the model, in order."
    ),
    click.option(
        "--label", metavar="COLUMN", help="True classes: check the model's accuracy first."
    ),
    click.option("--output", metavar="NAME", help="The output to read, if there are several."),
    click.option(
        "--scores",
        type=click.Choice(get_args(Kind)),
        metavar="KIND",
        help=f"What it holds: {', '.join(get_args(Kind))}.",
    ),
    click.option("--target", metavar="CLASS", help="Decide between this class and all the others."),
    click.option(
        "--cutoff", type=float, help="The probability or value at which a decision turns."
    ),
    click.option("--classes", type=PATH, metavar="FILE", help="The classes' names, one to a line."),
    click.option(
        "--device",
        default="auto",
        metavar="auto|cpu|cuda[:N]",
        help="Where the model runs.  [default: auto, which takes a GPU if it can]",
    ),
]
_CLUSTER = click.option(
    "--cluster",
    metavar="ADDRESS",
    help="Split the work among a Dask scheduler's workers. `local` starts one for each core.",
)


@dataclass(frozen=True)
class Job:
    """A model and its samples, ready for the library."""

    model: surgery.Model
    samples: surgery.Samples
    scoring: surgery.Scoring
    facts: dict[str, Any]  # about the samples, for --json
    memory: int | None
    test: surgery.Samples | None
    cluster: surgery.Cluster | None

    def settings(self, report: Progress) -> dict[str, Any]:
        """What every library function that runs a model takes."""
        spread = {"cluster": self.cluster} if self.cluster else {}
        return {"scoring": self.scoring, "memory": self.memory, "progress": report, **spread}

    def check_drawing(self, out: Path | None, *others: Path) -> None:
        """Before the work, which may be long. `others` are further inputs."""
        if out:
            from surgery.report.drawing import check_drawing

            tested = self.test.files if self.test else ()
            check_drawing(out, (*self.model.files, *self.samples.files, *tested, *others))

    def show(self, view: View, as_json: bool) -> None:
        show(view.knowing(self.facts), as_json)

    def show_and_draw(self, view: View, as_json: bool, result: Result, out: Path | None) -> None:
        if out:
            surgery.draw(result, out)
        self.show(drawn(view, out), as_json)


@dataclass(frozen=True)
class Source:
    samples: Path | None
    preprocess: str | None
    tokenizer: Path | None
    features: str | None
    label: str | None
    output: str | None
    scores: Kind | None
    target: str | None
    cutoff: float | None
    classes: Path | None
    device: str
    cluster: str | None = None
    concepts: tuple[str, ...] = ()
    present: tuple[Path, ...] = ()
    absent: Path | None = None
    pair: str | None = None
    test: Path | None = None
    unnamed: Concepts | None = None

    def check(self) -> None:
        given = (bool(self.samples), bool(self.present), bool(self.absent))
        if given not in ((True, False, False), (False, True, True)):
            raise click.UsageError("Give either --samples FILE, or --present DIR and --absent DIR.")
        if self.present and len(self.concepts) != len(self.present):
            raise click.UsageError("Give --concept once for each --present, in the same order.")
        if self.present and (
            self.pair or self.tokenizer or (not self.test and (self.label or self.features))
        ):
            raise click.UsageError(
                "--label, --pair, --features and --tokenizer need a table, not folders."
            )

    def open(self, path: Path, memory: int | None, as_json: bool, *, edited: bool = False) -> Job:
        """Load it all, and say what a user should know about the samples before any result.

        Samples that are to be `edited` need no concept.
        """
        if self.unnamed == "needed" and not (self.concepts or edited):
            raise click.UsageError("Give --concept, or an edit to make pairs with.")
        model, scoring, cluster = self.start(path)
        samples = self._read(model, edited)
        test = self._read_test(model, self.test) if self.test else None
        if self.classes:
            samples = replace(samples, files=(*samples.files, self.classes))
        facts = self.facts(model, samples.inputs.truncated, len(samples))
        job = Job(
            model, samples, scoring, facts | {"repeats": samples.repeats}, memory, test, cluster
        )
        if samples.repeats:
            note(f"{samples.repeats} sample(s) repeat earlier ones, and count once.")
        if self.label:
            with progress() as report:
                found = surgery.accuracy(model, test or samples, **job.settings(report))
            job.facts["accuracy"] = checked(found, as_json)
        return job

    def start(self, path: Path) -> tuple[surgery.Model, surgery.Scoring, surgery.Cluster | None]:
        """With a cluster, the device is the workers'."""
        model = surgery.on_device(surgery.load(path), "cpu" if self.cluster else self.device)
        classes = read_text(self.classes).strip().splitlines() if self.classes else None
        scoring = surgery.Scoring(self.output, self.scores, self.target, self.cutoff, classes)
        if not self.cluster:
            if self.device == "auto":
                note(f"Running on {model.device if model.gpu else 'the CPU'}.")
            return model, scoring, None
        cluster = click.get_current_context().with_resource(
            surgery.Cluster(self.cluster, self.device)
        )
        note(f"Running on {len(cluster.threads)} worker(s).")
        return model, scoring, cluster

    def facts(self, model: surgery.Model, truncated: int, count: int) -> dict[str, Any]:
        if truncated:
            note(f"{truncated} of {count} texts were cut to the length limit.")
        return {"truncated": truncated, "device": None if self.cluster else model.device}

    @property
    def reading(self) -> dict[str, Any]:
        """The options of `read_samples` that say what the model's inputs are."""
        features = [name.strip() for name in self.features.split(",")] if self.features else ()
        return {"preprocess": self.preprocess, "tokenizer": self.tokenizer, "features": features}

    def _read(self, model: surgery.Model, edited: bool) -> surgery.Samples:
        if self.present and self.absent:
            return surgery.read_folders(
                model, self.present, self.absent, self.concepts, preprocess=self.preprocess
            )
        assert self.samples
        every = self.unnamed == "every" and not self.concepts and not edited
        # A switch needs no column of labels to be evaluated.
        named = [name for name in self.concepts if self.unnamed != "switches" or "=" in name]
        label = None if self.test else self.label
        samples = self._read_file(model, self.samples, named, label, every_concept=every)
        return self._usable(samples) if every else samples

    def read_unlabelled(self, model: surgery.Model, path: Path) -> surgery.Samples:
        return replace(self, pair=None)._read_file(model, path, [], None)

    def _read_test(self, model: surgery.Model, path: Path) -> surgery.Samples:
        return self._read_file(model, path, [n for n in self.concepts if "=" in n], self.label)

    def _read_file(
        self,
        model: surgery.Model,
        path: Path,
        concepts: list[str],
        label: str | None,
        every_concept: bool = False,
    ) -> surgery.Samples:
        return surgery.read_samples(
            model,
            path,
            concepts,
            every_concept=every_concept,
            label=label,
            pair=self.pair,
            **self.reading,
        )

    def _usable(self, samples: surgery.Samples) -> surgery.Samples:
        """A column that nobody named must not stop the job."""
        named = {
            n: v
            for n, v in samples.concepts.items()
            if n.casefold() != (self.label or "").casefold()
        }
        rare = [n for n, v in named.items() if min((v > 0).sum(), (v < 0).sum()) < MIN_TO_INJECT]
        if rare and len(rare) < len(named):
            note(f"Left out, with under {MIN_TO_INJECT} samples on a side: {listed(rare)}.")
            named = {name: labels for name, labels in named.items() if name not in rare}
        return replace(samples, concepts=named)


def checked(found: surgery.Accuracy, as_json: bool) -> dict[str, Any]:
    """Print the accuracy, and stop if it shows that the inputs are wrong."""
    share = f"{found.right / found.total:.1%} of {found.total} samples"
    click.echo(f"Accuracy: {share}; chance is {found.chance:.1%}.", err=as_json)
    if found.at_chance:
        raise surgery.SurgeryError(
            "The model's accuracy is at chance, so its inputs are probably wrong. Check the "
            "preprocessing or the tokenizer, and the order of features and classes."
        )
    return asdict(found)


def samples(
    *, concepts: Concepts | None, pairs: bool = False, test: bool = False, cluster: bool = False
) -> Callable[[Command], Command]:
    """Add these options to a command, which gets them as `source`."""
    table = click.option(
        "--samples",
        type=PATH,
        metavar="FILE",
        required=not concepts,
        help="A table (CSV, TSV, Parquet) of image paths, text or features, or an .npz file."
        + ("" if concepts else " Or an image, or a folder of them."),
    )
    concept = click.option(
        "--concept",
        "concepts",
        multiple=True,
        required=concepts == "named",
        metavar="NAME",
        help="A yes/no column or array, or a definition such as 'Older=age>=62'. Repeatable.",
    )
    added = [table, *([concept, *_FOLDERS] if concepts else ()), *[_PAIR] * pairs, *[_TEST] * test]
    added += [*_READING, *[_CLUSTER] * cluster]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**values: Any) -> None:
            names = {field.name for field in fields(Source)} & values.keys()
            source = Source(**{name: values.pop(name) for name in names}, unnamed=concepts)
            source.check()
            command(source=source, **values)

        return stacked(added, gathered)

    return decorate
