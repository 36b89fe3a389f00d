"""One way to write each kind of figure, on a page and in a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from surgery.concepts.evidence import Mean, Share
    from surgery.concepts.expected import Success
    from surgery.concepts.readout import Readout


def counted(share: Share | None, comparisons: int = 1) -> str:
    if not share or not share.total:
        return "-"
    low, high = share.bounds(comparisons)
    digits = int(high - low < 0.02)
    return f"{share.count} of {share.total} ({100 * low:.{digits}f}-{high:.{digits}%})"


def percent(share: Share | None) -> str:
    return f"{share.share:.1%}" if share and share.total else "-"


def signed(mean: Mean, comparisons: int = 1, *, named: bool = False) -> str:
    low, high = mean.bounds(comparisons)
    if mean.count < 2:
        return f"{mean.value:+.3g}"
    size = max(-low, high)
    style = "+.3f" if 0.005 < size < 100 else "+,.0f" if 100 <= size < 1e15 else "+.3g"
    return f"{mean.value:{style}} ({'95% interval ' * named}{low:{style}} to {high:{style}})"


def succeeded(success: Success | None) -> str:
    if not success:
        return "-"
    low, high = success.interval
    return f"{success.share:.1%} ({100 * low:.0f}-{high:.0%})"


def state(present: bool | int) -> str:
    return "present" if present > 0 else "absent"


def readout_line(readout: Readout) -> str:
    text = f"Reading the output {readout.output!r} as {readout.kind} ({readout.source})."
    if readout.cutoff is None:
        return text
    origin = ", the samples' median" if readout.median else ""
    return f"{text} The cutoff is {readout.cutoff:g}{origin}."
