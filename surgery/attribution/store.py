"""An array that is filled in on disk, so that memory does not grow with the samples."""

import math
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from surgery.files import explained


class Store:
    def __init__(self, count: int, shape: tuple[int, ...]) -> None:
        self._shape, self._row_bytes = (count, *shape), 4 * math.prod(shape)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        header = {"descr": "<f4", "fortran_order": False, "shape": self._shape}
        np.lib.format.write_array_header_1_0(self._file, header)
        self._start = self._file.tell()
        self._file.truncate(self._start + count * self._row_bytes)  # zeros, until they are put

    def put(self, rows: np.ndarray, values: np.ndarray) -> None:
        """Samples that are shorter than the longest end in zeros."""
        padded = np.zeros((len(rows), *self._shape[1:]), "<f4")
        padded[tuple(map(slice, values.shape))] = values
        starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
        with explained("write in", tempfile.gettempdir()):
            for start, run in zip(starts, np.split(padded, starts[1:]), strict=True):
                self._file.seek(self._start + int(rows[start]) * self._row_bytes)
                self._file.write(run.data)
            self._file.flush()

    def array(self) -> np.ndarray:
        """Changing it leaves the store as it is."""
        return np.asarray(np.memmap(self._file, "<f4", "c", self._start, self._shape))

    def copy_to(self, archive: zipfile.ZipFile, name: str) -> None:
        self._file.seek(0)
        with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
            shutil.copyfileobj(self._file, member)


def save_npz(stores: Mapping[str, Store], path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, store in stores.items():
            store.copy_to(archive, name)
