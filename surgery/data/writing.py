"""Write samples out again with more columns, so that every command can read them."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from surgery.data.arrays import ArrayInputs
from surgery.data.images import ImageInputs
from surgery.data.labels import ABSENT, PRESENT
from surgery.data.samples import Samples
from surgery.data.table import write_table
from surgery.errors import SurgeryError
from surgery.files import staged


def check_samples_path(samples: Samples, path: Path) -> None:
    suffix = ".npz" if type(samples.inputs) is ArrayInputs else ".csv"
    if path.suffix.lower() != suffix:
        raise SurgeryError(f"These samples are written as {suffix}, and the name is {path}.")


def write_samples(
    samples: Samples,
    concepts: Mapping[str, np.ndarray],
    numbers: Mapping[str, np.ndarray],
    path: Path,
) -> None:
    """The new columns replace any of the same name. The caller checks that `path` is no input."""
    check_samples_path(samples, path)
    words = {PRESENT: "yes", ABSENT: "no", 0: ""}
    added = {name: [words[own] for own in labels.tolist()] for name, labels in concepts.items()}
    added |= {name: [f"{own:.4f}" for own in values] for name, values in numbers.items()}
    taken, table = {name.casefold() for name in added}, samples.table
    old = zip(table.header, table.columns, strict=True) if table else ()
    columns = [(title, cells) for title, cells in old if title.casefold() not in taken]
    if isinstance(samples.inputs, ImageInputs):
        folder = path.parent.resolve()  # a table's paths start from its own folder
        paths = [os.path.relpath(own.resolve(), folder) for own in samples.inputs.paths]
        others = (
            own for own in columns if own[1] != samples.names and own[0].casefold() != "image"
        )
        columns = [("image", paths), *others]
    columns += added.items()
    with staged(path) as draft:
        if path.suffix.lower() == ".csv":
            write_table(
                draft, [own[0] for own in columns], zip(*(own[1] for own in columns), strict=True)
            )
            return
        arrays = {title: np.array(cells) for title, cells in columns} | dict(samples.shared)
        for name, array in samples.take(np.arange(len(samples))).items():
            arrays[name] = array.astype(str) if array.dtype == object else array
        with draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
