"""Results as JSON takes them."""

from __future__ import annotations

import math
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surgery.concepts.readout import Readout

_DERIVED = ("share", "interval")


def plain(value: Any) -> Any:
    """A figure gets its share and its interval beside its counts."""
    if is_dataclass(value):
        names = [*(f.name for f in fields(value)), *(n for n in _DERIVED if hasattr(value, n))]
        empty = getattr(value, "total", 1) == 0
        return {n: None if empty and n in _DERIVED else plain(getattr(value, n)) for n in names}
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, dict):
        return {name: plain(own) for name, own in value.items()}
    return [plain(own) for own in value] if isinstance(value, list | tuple) else value


def readout_fields(readout: Readout) -> dict[str, Any]:
    return {"output": readout.output, "kind": readout.kind, "cutoff": readout.cutoff}
