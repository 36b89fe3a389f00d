"""Keep tensors from the middle of a model on disk, so that a later run can start from there."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from surgery.files import Scratch, explained
from surgery.runtime.session import Feeds

_MAX_BYTES = 4e9  # the temporary folder may itself be in memory


class Checkpoint:
    """One set of tensors for each batch. Saving a batch again replaces it."""

    def __init__(self) -> None:
        self._scratch = Scratch()
        self.dtypes: dict[str, np.dtype] = {}  # of the tensors saved last, in their order
        self.room = min(_MAX_BYTES, shutil.disk_usage(self._scratch.path).free / 4)

    def save(self, batch: np.ndarray, tensors: Feeds) -> None:
        self.dtypes = {name: tensor.dtype for name, tensor in tensors.items()}
        path = self._path(batch)
        path.touch()
        # Writing over the old bytes reuses their pages in the system's cache.
        with explained("write", path), path.open("r+b") as file:
            for tensor in tensors.values():
                np.save(file, tensor, allow_pickle=False)

    def load(self, batch: np.ndarray, names: Iterable[str]) -> Feeds:
        with self._path(batch).open("rb") as file:
            return {name: np.load(file) for name in names}

    def _path(self, batch: np.ndarray) -> Path:
        return self._scratch.path / str(batch[0])
