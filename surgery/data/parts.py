"""A table of samples that is too large to hold, and is read a part at a time."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from surgery.data.images import is_image_name
from surgery.data.readers import Preprocess, absolute, from_table, is_arrays, read_samples
from surgery.data.samples import Samples
from surgery.data.spans import Span, spans_of
from surgery.data.table import Table
from surgery.errors import SurgeryError
from surgery.files import PathLike
from surgery.graph.model import Model

_SHOWN = 2000  # first rows, that go with every part


@dataclass(frozen=True, eq=False)
class Parts:
    spans: Sequence[Span]
    _start: Table
    _samples_of: Callable[[Table], Samples]

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.spans[0].path,)

    def read(self, number: int) -> Samples | None:
        """None if that part has only blank lines."""
        table = replace(self.spans[number].read(), start=self._start)
        return self._samples_of(table) if len(table.places) else None


def read_parts(
    model: Model,
    path: PathLike,
    *,
    preprocess: Preprocess = None,
    tokenizer: PathLike | None = None,
    features: Sequence[str] = (),
    label: str | None = None,
) -> Samples | Parts:
    """As `read_samples`, but a large table stays in its file. For `run` and `accuracy`."""
    path = Path(path)
    options: dict[str, Any] = {
        "features": features,
        "label": label,
        **absolute(preprocess, tokenizer),
    }
    whole = is_arrays(path) or is_image_name(path.name) or not path.is_file()
    if spans := [] if whole else spans_of(path.absolute()):
        first = next((own for own in map(Span.read, spans) if len(own.places)), None)
        if not first:
            raise SurgeryError(f"{path} has no samples.")
        columns, places = [own[:_SHOWN] for own in first.columns], first.places[:_SHOWN]
        start = replace(first, columns=columns, places=places)
        return Parts(spans, start, functools.partial(from_table, model, **options))
    return read_samples(
        model, path, preprocess=preprocess, tokenizer=tokenizer, features=features, label=label
    )
