"""Reading and writing users' files so that a failure names its cause and loses nothing."""

import hashlib
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from surgery.errors import SurgeryError

PathLike = str | os.PathLike[str]


@contextmanager
def explained(action: str, path: PathLike) -> Iterator[None]:
    """Turn the system's complaint about a file into one sentence."""
    try:
        yield
    except OSError as error:
        raise SurgeryError(f"Cannot {action} {path}: {error.strerror or error}.") from error


def read_text(path: Path) -> str:
    with explained("read", path):
        return decoded(path.read_bytes(), path)


def decoded(content: bytes, path: Path) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SurgeryError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def sha256(path: Path, action: str = "read") -> str:
    with explained(action, path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except ValueError as error:
        raise SurgeryError(f"{path} is not valid JSON: {error}.") from error


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, an output that cannot or must not be written."""
    with explained("write", path):
        if path.is_dir():
            raise SurgeryError(f"The output {path} is a folder. Give a file name.")
        if not path.parent.is_dir():
            raise SurgeryError(f"Cannot write {path}: there is no folder {path.parent}.")
        tempfile.TemporaryFile(dir=path.parent).close()
        if not path.exists():
            return
        if not path.is_file():
            raise SurgeryError(f"The output {path} is not a plain file. Choose another name.")
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise SurgeryError(f"The output {path} is one of the inputs. Choose another name.")


class Scratch:
    """A private temporary folder that goes when nothing refers to it, or at exit."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="surgery-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a path to write in place of `path`, in a folder of its own.

    What is written there moves beside `path` if the block succeeds, and vanishes if it does not.
    """
    with (
        explained("write", path),
        tempfile.TemporaryDirectory(prefix=".surgery-", dir=path.parent) as folder,
    ):
        draft = Path(folder, path.name)
        yield draft
        files = [file for file in Path(folder).rglob("*") if file.is_file()]
        for file in sorted(files, key=draft.__eq__):  # its companions first
            target = path.parent / file.relative_to(folder)
            target.parent.mkdir(exist_ok=True)
            file.replace(target)
