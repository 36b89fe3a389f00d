"""One way to print each kind of figure."""

from __future__ import annotations

import math
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surgery.concepts.evidence import Mean, Share
    from surgery.concepts.expected import Success
    from surgery.concepts.readout import Readout

_DERIVED = ("share", "interval")


def plain(value: Any) -> Any:
    """A result as JSON takes it. A figure gets its share and its interval beside its counts."""
    if is_dataclass(value):
        names = [*(f.name for f in fields(value)), *(n for n in _DERIVED if hasattr(value, n))]
        empty = getattr(value, "total", 1) == 0
        return {n: None if empty and n in _DERIVED else plain(getattr(value, n)) for n in names}
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, dict):
        return {name: plain(own) for name, own in value.items()}
    return [plain(own) for own in value] if isinstance(value, list | tuple) else value


def counted(share: Share | None, comparisons: int = 1) -> str:
    if not share or not share.total:
        return "-"
    low, high = share.bounds(comparisons)
    digits = int(high - low < 0.02)
    return f"{share.count} of {share.total} ({100 * low:.{digits}f}-{high:.{digits}%})"


def percent(share: Share | None) -> str:
    return f"{share.share:.1%}" if share and share.total else "-"


def signed(mean: Mean, comparisons: int = 1) -> str:
    low, high = mean.bounds(comparisons)
    if mean.count < 2:
        return f"{mean.value:+.3g}"
    style = "+.3f" if 0.005 < max(-low, high) < 100 else "+.3g"
    return f"{mean.value:{style}} ({low:{style}} to {high:{style}})"


def succeeded(success: Success | None) -> str:
    if not success:
        return "-"
    low, high = success.interval
    return f"{success.share:.1%} ({100 * low:.0f}-{high:.0%})"


def state(present: bool | int) -> str:
    return "present" if present > 0 else "absent"


def readout_fields(readout: Readout) -> dict[str, Any]:
    return {"output": readout.output, "kind": readout.kind, "cutoff": readout.cutoff}


def readout_line(readout: Readout) -> str:
    cutoff = "" if readout.cutoff is None else f", with the cutoff {readout.cutoff:g}"
    return f"Reading the output {readout.output!r} as {readout.kind} ({readout.source}){cutoff}."
