"""What every job's result can do."""

from dataclasses import dataclass, field
from pathlib import Path

DRAWN = (".html", ".png")  # the formats that any result can be drawn in


@dataclass(frozen=True, eq=False)
class Result:
    # What the job read, and so what a drawing of it must never overwrite.
    files: tuple[Path, ...] = field(default=(), kw_only=True, repr=False)

    def _repr_html_(self) -> str:
        """Notebooks ask the object itself, so this one import runs against the layers."""
        from surgery.report.page import fragment

        return fragment(self)
