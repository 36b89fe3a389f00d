"""How some samples were read, so that a cluster's workers can read them too."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surgery.errors import SurgeryError
from surgery.files import explained


@dataclass(frozen=True, eq=False)
class Reading:
    again: Callable[[], Any]  # gives the samples, without their concepts
    _stamps: dict[Path, tuple[int, int]]

    @classmethod
    def of(cls, again: Callable[[], Any], files: Iterable[Path]) -> "Reading":
        return cls(again, {path.absolute(): _stamp(path) for path in files})

    def files(self) -> list[Path]:
        """That it reads, once it is clear that they are as they were."""
        for path in (path for path, stamp in self._stamps.items() if _stamp(path) != stamp):
            raise SurgeryError(f"{path} has changed since the samples were read. Read them again.")
        return list(self._stamps)


def _stamp(path: Path) -> tuple[int, int]:
    with explained("read", path):
        return (found := path.stat()).st_size, found.st_mtime_ns
