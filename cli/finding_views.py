"""How verdicts and their evidence read, as text and as JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from surgery.report.figures import counted, signed
from surgery.report.sentences import switch_text

from .fields import plain
from .terminal import table

if TYPE_CHECKING:
    import surgery
    from surgery.concepts.evidence import Effect, Response

_CHANGES_SHOWN = 3


def finding_fields(finding: surgery.Finding) -> dict[str, Any]:
    return {
        "name": finding.name,
        "verdict": finding.verdict,
        "reason": finding.reason,
        "method": finding.switch and finding.switch.method,
        "neurons": sum(finding.layers.values()),
        "layers": finding.layers,
        "fitted": finding.fitted,
        "held_out": finding.held_out,
        "p_value": finding.p_value,
        # An unsound switch's effect says nothing about the concept.
        "effect": plain(finding.effect) if finding.switch else None,
        "present": plain(finding.present),
        "absent": plain(finding.absent),
        "probe": plain(finding.probe),
    }


def finding_lines(finding: surgery.Finding) -> Iterator[str]:
    yield f"{finding.name}: {finding.verdict}"
    yield from wrapped(finding.reason)
    if not (finding.switch and finding.present and finding.absent and finding.effect):
        return
    yield from wrapped(switch_text(finding))
    yield from wrapped(effect_text(finding.effect))
    yield f"  Decisions changed on {finding.held_out} held-out samples (95% intervals):"
    yield from table(
        ("set to", "where it is not so", "where it already is", "shift", "commonest changes"),
        (
            (state, counted(own.flipped), counted(own.side_effect), own.shift, _changes(own))
            for state, own in (("present", finding.present), ("absent", finding.absent))
        ),
        indent=4,
    )


def effect_text(effect: Effect) -> str:
    text = f"Effect on {effect.on!r}, present less absent: {signed(effect.mean)}."
    if effect.gap is not None:
        text += f" On these samples the two sides' own outputs differ by {effect.gap:+.3g}."
    if effect.pairs:
        text += f" The {effect.pairs.count} edited pairs give {signed(effect.pairs)}."
    return text


def wrapped(text: str) -> list[str]:
    return textwrap.wrap(
        text,
        96,
        initial_indent="  ",
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _changes(response: Response) -> str:
    return ", ".join(
        f"{c.before} -> {c.after} ({c.count})" for c in response.changes[:_CHANGES_SHOWN]
    )
