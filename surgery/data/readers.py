"""Turn a table, two folders or a file of arrays into samples for a model."""

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from surgery.data.arrays import read_arrays
from surgery.data.conditions import defining_columns, read_concept
from surgery.data.features import FeatureInputs, takes_features
from surgery.data.images import ImageInputs, is_image_name, takes_images
from surgery.data.labels import ABSENT, PRESENT, is_concept
from surgery.data.pairs import MARKERS, read_originals
from surgery.data.preprocessing import Preprocessing
from surgery.data.presets import choose_preprocessing
from surgery.data.reading import Reading
from surgery.data.samples import Inputs, Samples
from surgery.data.table import Table, read_table
from surgery.data.text import TextInputs, takes_tokens
from surgery.errors import SurgeryError, listed
from surgery.files import PathLike, explained
from surgery.graph import signature
from surgery.graph.model import Model

_EXPECTED = ("_if_present", "_if_absent")  # such columns hold classes
Preprocess = PathLike | Preprocessing | None


def read_samples(
    model: Model,
    path: PathLike,
    concepts: Sequence[str] = (),
    *,
    preprocess: Preprocess = None,
    tokenizer: PathLike | None = None,
    features: Sequence[str] = (),
    every_concept: bool = False,
    label: str | None = None,
    pair: str | None = None,
) -> Samples:
    """Read a table of image paths, text or features, or an .npz with an array for each input.

    Samples that need no labels can also be a folder of images, or one image.

    A concept is a column's name, or a definition such as "Older=age>=62". `preprocess` is a preset
    or the path of a preprocessor_config.json. `features` names the columns that go into the model,
    `label` the one with the true classes, and `pair` the one with each edited row's original.
    `every_concept` adds each other column that holds yes and no.
    """
    path, concepts = (
        Path(path),
        list(dict.fromkeys([concepts] if isinstance(concepts, str) else concepts)),
    )
    options: dict[str, Any] = absolute(preprocess, tokenizer) | {"features": features}
    if is_arrays(path):
        _refuse("arrays", **options)
        samples = read_arrays(model, path, concepts, label, pair)
    elif path.is_dir() or is_image_name(path.name):
        if concepts or every_concept or label or pair:
            raise SurgeryError(f"{path} is no table, so it has no concepts, labels or pairs.")
        _refuse("images", tokenizer=tokenizer, features=features)
        samples = _from_images(model, _images_of(path) if path.is_dir() else [path], {}, preprocess)
    else:
        samples = from_table(
            model, read_table(path), concepts, preprocess, tokenizer, features, label, pair
        )
    reading = functools.partial(read_samples, model, path.absolute(), label=label, **options)
    read = [*[path] * path.is_file(), *model.companions]
    samples = replace(samples, reading=Reading.of(reading, read))
    return _with_every_concept(samples, label, pair) if every_concept else samples


def is_arrays(path: Path) -> bool:
    return path.suffix.lower() in (".npz", ".npy")


def absolute(preprocess: Preprocess, tokenizer: PathLike | None = None) -> dict[str, Any]:
    """These options, with any file named so that a cluster's workers can find it."""
    return {
        name: Path(own).absolute()
        if isinstance(own, str | os.PathLike) and Path(own).is_file()
        else own
        for name, own in (("preprocess", preprocess), ("tokenizer", tokenizer))
        if own is not None
    }


def from_table(
    model: Model,
    table: Table,
    concepts: Sequence[str] = (),
    preprocess: Preprocess = None,
    tokenizer: PathLike | None = None,
    features: Sequence[str] = (),
    label: str | None = None,
    pair: str | None = None,
) -> Samples:
    path, ports = table.path, signature.inputs(model)
    labels = dict(read_concept(table, concept) for concept in concepts)
    if len(labels) < len(concepts):
        raise SurgeryError(f"Two of the concepts {listed(concepts)} have the same name.")
    named = (Path(p) for p in (preprocess, tokenizer) if not isinstance(p, Preprocessing | None))
    files = [path, *filter(Path.is_file, named)]  # a preset is no file
    names = table.places
    inputs: Inputs
    if takes_images(ports):
        _refuse("images", tokenizer=tokenizer)
        (names,) = _filled(table, features[:1] or [_image_column(table)], "image path")
        paths = [path.parent / name.replace("\\", "/") for name in names]
        inputs, files = (
            ImageInputs(model, paths, choose_preprocessing(preprocess, model)),
            files + paths,
        )
    elif takes_tokens(ports):
        _refuse("text", preprocess=preprocess)
        inputs = TextInputs(
            model, _filled(table, features[:2] or [_text_column(table)], "text"), tokenizer
        )
    elif takes_features(ports):
        _refuse("features", preprocess=preprocess, tokenizer=tokenizer)
        inputs = FeatureInputs(model, table, features)
    else:
        raise _unfit(model, "images, tokens or columns of a table")
    classes = table.column(label, "column") if label else ()
    definitions = {n: defining_columns(table, c) for n, c in zip(labels, concepts, strict=True)}
    originals = read_originals(table, pair) if pair else None
    return Samples(
        inputs,
        names,
        labels,
        tuple(files),
        classes,
        table=table,
        originals=originals,
        definitions=definitions,
    )


def _with_every_concept(samples: Samples, *others: str | None) -> Samples:
    table = samples.table
    assert table
    taken = {name.casefold() for name in (*samples.concepts, *filter(None, others), *MARKERS)}
    titles = [
        title
        for title, cells in zip(table.header, table.columns, strict=True)
        if title.casefold() not in taken and not title.endswith(_EXPECTED) and is_concept(cells)
    ]
    if not titles and not samples.concepts:
        raise SurgeryError(
            f"No column of {table.path} holds yes and no. Add one for each concept, or define one "
            "as in --concept 'Older=age>=62'."
        )
    return replace(
        samples, concepts={**samples.concepts, **{t: samples.concept(t) for t in titles}}
    )


def read_folders(
    model: Model,
    present: PathLike | Sequence[PathLike],
    absent: PathLike,
    concept: str | Sequence[str],
    *,
    preprocess: Preprocess = None,
) -> Samples:
    """Read the images where a concept is present and absent from two folders and those inside.

    Several concepts each have their own `present`, and share `absent`.
    """
    names = [concept] if isinstance(concept, str) else list(concept)
    folders = [present] if isinstance(present, str | os.PathLike) else list(present)
    if len(set(names)) != len(folders) or len(names) != len(folders):
        raise SurgeryError("Each folder where a concept is present needs a name of its own.")
    groups = [_images_of(Path(folder)) for folder in (*folders, absent)]
    places = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    labels = {
        name: np.select([places == own, places == len(names)], [PRESENT, ABSENT]).astype(np.int8)
        for own, name in enumerate(names)
    }
    samples = _from_images(model, list(itertools.chain(*groups)), labels, preprocess)
    *named, other = (Path(folder).absolute() for folder in (*folders, absent))
    reading = functools.partial(read_folders, model, named, other, names, **absolute(preprocess))
    return replace(samples, reading=Reading.of(reading, model.companions))


def _from_images(
    model: Model, paths: list[Path], labels: dict[str, np.ndarray], preprocess: Preprocess
) -> Samples:
    if not takes_images(signature.inputs(model)):
        raise _unfit(model, "one batch of images")
    inputs = ImageInputs(model, paths, choose_preprocessing(preprocess, model))
    return Samples(inputs, [str(path) for path in paths], labels, tuple(paths))


def _images_of(folder: Path) -> list[Path]:
    if not (images := _images_in(folder)):
        raise SurgeryError(f"There are no image files in {folder}.")
    return images


def _refuse(kind: str, **options: object) -> None:
    for name in (name for name, value in options.items() if value):
        raise SurgeryError(f"These samples are {kind}, so --{name} does not apply. Leave it out.")


def _unfit(model: Model, what: str) -> SurgeryError:
    takes = "; ".join(f"{port.name!r}, {port}" for port in signature.inputs(model))
    return SurgeryError(
        f"The model does not take {what}: it takes {takes}. "
        "Give the samples as an .npz file with an array for each input."
    )


def _images_in(folder: Path) -> list[Path]:
    with explained("read the folder", folder):
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    images = [path for path in entries if is_image_name(path.name) and not path.is_dir()]
    for inner in (path for path in entries if path.is_dir() and not path.is_symlink()):
        images += _images_in(inner)
    return images


def _filled(table: Table, names: Sequence[str], what: str) -> list[list[str]]:
    columns = [table.column(name, "column") for name in names]
    for cells in (cells for cells in columns if "" in cells):
        raise SurgeryError(f"There is no {what} in {table.places[cells.index('')]}.")
    return columns


def _image_column(table: Table) -> str:
    title = _only_column(table, "image", "image paths", is_image_name)
    if is_image_name(title):
        raise SurgeryError(f"{table.path} has no header. Add a first row that names the columns.")
    return title


def _text_column(table: Table) -> str:
    named = (title for title in table.header if title.casefold() == "text")
    return next(named, None) or _only_column(table, "text", "text", lambda cell: " " in cell)


def _only_column(table: Table, usual: str, what: str, fits: Callable[[str], bool]) -> str:
    """The one column in which most cells fit; among several, the one with the usual name."""
    found = [
        title
        for title, cells in zip(table.header, (table.start or table).columns, strict=True)
        if 2 * sum(map(fits, cells[:100])) > sum(map(bool, cells[:100]))
    ]
    chosen = [title for title in found if title.casefold() == usual] or found
    if len(chosen) != 1:
        count = "Several columns" if chosen else "No column"
        raise SurgeryError(
            f"{count} of {table.path} could hold the {what}. "
            f"Name the right one with --features{', or two for a pair' * (usual == 'text')}: "
            f"{listed(chosen or table.header)}."
        )
    return chosen[0]
