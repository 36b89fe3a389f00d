"""Turn a table, two folders or an .npz file into samples for a model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from surgery.data.arrays import read_npz
from surgery.data.images import ImageInputs, image_port, is_image_name
from surgery.data.labels import parse_labels
from surgery.data.preprocessing import Preprocessing, choose_preprocessing
from surgery.data.samples import ABSENT, PRESENT, Samples
from surgery.data.table import Table, read_table
from surgery.errors import SurgeryError, listed
from surgery.files import PathLike, explained
from surgery.graph.model import Model
from surgery.graph.record import read_record

Preprocess = PathLike | Preprocessing | None


def read_samples(
    model: Model, path: PathLike, concepts: Sequence[str] = (), *, preprocess: Preprocess = None
) -> Samples:
    """Read a table of image paths, or an .npz file with an array for each model input.

    `preprocess` is "unit", "imagenet", "raw" or the path of a preprocessor_config.json.
    """
    path = Path(path)
    concepts = [concepts] if isinstance(concepts, str) else concepts
    if path.suffix.lower() == ".npz":
        if preprocess is not None:
            raise SurgeryError(
                f"The arrays in {path.name} go to the model as they are. Leave out --preprocess."
            )
        return read_npz(model, path, concepts)
    table = read_table(path)
    labels = {c: parse_labels(c, table.column(c, "concept"), table.places) for c in concepts}
    image_port(model)
    names = _image_column(table)
    paths = [path.parent / name.replace("\\", "/") for name in names]
    return _images(model, paths, names, labels, preprocess, path)


def read_folders(
    model: Model,
    present: PathLike,
    absent: PathLike,
    concept: str,
    *,
    preprocess: Preprocess = None,
) -> Samples:
    """Read the images where a concept is present and absent from two folders and those inside."""
    having, lacking = _images_in(Path(present)), _images_in(Path(absent))
    labels = np.repeat(np.array([PRESENT, ABSENT], np.int8), [len(having), len(lacking)])
    paths = having + lacking
    return _images(model, paths, [str(path) for path in paths], {concept: labels}, preprocess)


def _images(
    model: Model,
    paths: list[Path],
    names: list[str],
    labels: dict[str, np.ndarray],
    preprocess: Preprocess,
    *files: Path,
) -> Samples:
    record = read_record(model)
    stored = Preprocessing.from_json(record.preprocessing) if record.preprocessing else None
    steps = choose_preprocessing(preprocess, stored, model.path)
    config = [] if isinstance(preprocess, Preprocessing | None) else [Path(preprocess)]
    return Samples(ImageInputs(model, paths, steps), names, labels, (*files, *config, *paths))


def _images_in(folder: Path) -> list[Path]:
    with explained("read the folder", folder):
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    images = [path for path in entries if is_image_name(path.name) and not path.is_dir()]
    for inner in (path for path in entries if path.is_dir() and not path.is_symlink()):
        images += _images_in(inner)
    return images


def _image_column(table: Table) -> list[str]:
    """The column in which most cells name image files."""
    found = {
        title: cells
        for title, cells in zip(table.header, table.columns, strict=True)
        if 2 * sum(map(is_image_name, cells[:100])) > sum(map(bool, cells[:100]))
    }
    chosen = [title for title in found if title.casefold() == "image"] or list(found)
    if not chosen:
        raise SurgeryError(
            f"No column of {table.path} holds the paths of image files. "
            f"Its columns are {listed(table.header)}."
        )
    if len(chosen) > 1:
        raise SurgeryError(
            f"Several columns of {table.path} hold image paths: {listed(chosen)}. "
            "Name the right one 'image'."
        )
    cells = found[chosen[0]]
    if is_image_name(chosen[0]):
        raise SurgeryError(f"{table.path} has no header. Add a first row that names the columns.")
    if "" in cells:
        raise SurgeryError(f"There is no image path in {table.places[cells.index('')]}.")
    return cells
