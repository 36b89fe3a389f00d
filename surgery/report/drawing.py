"""Write a result as a page or a picture."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from surgery.concepts.answer import Gate
from surgery.errors import SurgeryError
from surgery.files import PathLike, check_output, staged
from surgery.jobs.accuracy import Accuracy
from surgery.jobs.audit import Audit
from surgery.report.canvas import png
from surgery.report.charts import charts
from surgery.report.page import page
from surgery.results import DRAWN, Result


def draw(
    result: Result,
    path: PathLike,
    *,
    samples: bool = True,
    command: Sequence[str] = (),
    gate: Gate | None = None,
    accuracy: Accuracy | None = None,
) -> Path:
    """Write one self-contained .html page, or the result's charts as a .png picture.

    An audit's page is the full report. It shows some of the `samples` unless that is False, and
    states the `gate`, the `accuracy` and the words of the `command` that reproduces it.
    """
    path = Path(path)
    check_drawing(path, result.files)
    if not (samples or isinstance(result, Audit)):
        raise SurgeryError("Only an audit's report can be written without samples.")
    with staged(path) as draft:
        if path.suffix.lower() == ".html":
            draft.write_bytes(page(result, samples, command, gate, accuracy).encode())
        elif found := charts(result):
            png(found, draft)
        else:
            raise SurgeryError(f"This result has nothing to plot in {path}. End the name in .html.")
    return path


def check_drawing(path: Path, inputs: Iterable[Path]) -> None:
    if path.suffix.lower() not in DRAWN:
        raise SurgeryError(f"Cannot tell a format from the name {path}. End it in .html or .png.")
    check_output(path, inputs)
