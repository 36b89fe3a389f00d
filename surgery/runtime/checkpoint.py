"""Keep tensors from the middle of a model, so that a later run can start from there."""

import shutil
import tempfile

import numpy as np

from surgery.files import Scratch, explained
from surgery.runtime.session import Feeds

_MAX_ON_DISK = 4e9  # the temporary folder may itself be in memory


def room_on_disk() -> float:
    return min(_MAX_ON_DISK, shutil.disk_usage(tempfile.gettempdir()).free / 4)


class Checkpoint:
    """One set of tensors for each batch, by its first row. Saving a batch again replaces it."""

    def __init__(self, *, on_disk: bool) -> None:
        self._scratch = Scratch() if on_disk else None
        self._kept: dict[int, Feeds] = {}
        self.dtypes: dict[str, np.dtype] = {}  # of the tensors saved last, in their order

    def save(self, first: int, tensors: Feeds) -> None:
        self.dtypes = {name: tensor.dtype for name, tensor in tensors.items()}
        if not self._scratch:  # copies, or they would keep their session's memory alive
            self._kept[first] = {name: tensor.copy() for name, tensor in tensors.items()}
            return
        self._kept[first] = dict.fromkeys(tensors, np.empty(0))
        path = self._scratch.path / str(first)
        with explained("write", path):
            path.touch()
            with path.open("r+b") as file:  # over the old bytes, whose pages are still cached
                for tensor in tensors.values():
                    np.save(file, tensor)

    def load(self, first: int) -> Feeds:
        if not self._scratch:
            return self._kept[first]
        with (self._scratch.path / str(first)).open("rb") as file:
            return {name: np.load(file) for name in self._kept[first]}
