"""How an audit reads, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from surgery.errors import listed
from surgery.report.figures import counted, readout_line, signed
from surgery.report.sentences import agreement_text, gate_text

from .audit_views import found_relations, relation_fields
from .fields import plain, readout_fields
from .finding_views import finding_fields, finding_lines, wrapped
from .terminal import View, table

if TYPE_CHECKING:
    import surgery
    from surgery.concepts.answer import Gate


def audit(result: surgery.Audit, gate: Gate | None) -> View:
    count = len(result.answers)
    widened = f", with intervals widened so that all {count} hold at once" * (count > 1)

    def fields() -> dict[str, Any]:
        findings = {name: finding_fields(own) for name, own in result.concepts.items()}
        return {
            "concepts": [
                plain(own) | {"headline": own.headline, "switch": findings.get(name)}
                for name, own in result.answers.items()
            ],
            "effects": [
                {
                    "concept": own.name,
                    "on": own.effect.on,
                    "value": own.effect.mean.value,
                    "interval": plain(own.effect.mean.bounds(count)),
                }
                for own in result.ranked
                if own.effect
            ],
            "edits": [{"name": name} | plain(own) for name, own in result.edits.items()],
            "relations": relation_fields(result.relations),
            "breaches": plain(result.breaches),
            "unchecked": result.unchecked,
            "gate": plain(gate),
            "scores": readout_fields(result.readout),
        }

    def lines() -> Iterator[str]:
        yield readout_line(result.readout)
        for name, answer in result.answers.items():
            yield from ("", *_answer_lines(answer, result.concepts.get(name)))
        if result.edits:
            yield from ("", "Edits, with the decisions that they change:", *_edit_table(result))
        if result.relations.levers:
            yield from ("", *found_relations(result.relations))
        yield from ("", f"Effects, the largest first{widened}.")
        yield from _summary(result)
        if result.breaches is not None:
            yield from ("", f"Rules broken: {len(result.breaches) or 'none that were checked'}.")
            for breach in result.breaches:
                yield from wrapped(f"{breach.concept}: {breach.text}")
            if result.unchecked:
                yield from wrapped(
                    f"Not checked, for want of a switch: {listed(result.unchecked)}."
                )
        if gate:
            yield from ("", gate_text(result, gate))

    return View(fields, lines)


def _answer_lines(answer: surgery.Answer, finding: surgery.Finding | None) -> Iterator[str]:
    yield f"{answer.name}: {answer.verdict}"
    yield from wrapped(answer.headline)
    rows = []
    if answer.gap:
        rows.append(
            (
                "gap between its groups",
                answer.gap.on,
                signed(answer.gap.mean),
                "the labelled samples",
            )
        )
    if effect := answer.effect:
        rows.append(
            (f"own effect, by {answer.evidence}", effect.on, signed(effect.mean), answer.over)
        )
        rows.append(
            (
                "  whatever its sign",
                "any",
                signed(effect.size),
                f"the margin is {answer.margin:.2g}",
            )
        )
    for carrier in (*answer.own_columns, *answer.proxies):
        kind, carried = "proxy" if carrier in answer.proxies else "own column", carrier.carried
        note = f"tells the groups apart {carrier.predicts:.0%} of the time"
        rows.append((f"{kind} {carrier.column}", carried.on, signed(carried.mean), note))
    yield from table(("", "output", "95% interval", "over"), rows, 4) if rows else ()
    if answer.agreement:
        yield from wrapped(agreement_text(answer.agreement))
    if finding:
        _, *lines = finding_lines(finding)
        yield f"  By switch: {finding.verdict}"
        yield from (f"  {line}" for line in lines)


def _edit_table(result: surgery.Audit) -> list[str]:
    return table(
        ("edit", "output", "effect", "into that class", "out of it"),
        (
            (n, own.on, signed(own.mean), counted(own.gained), counted(own.lost))
            for n, own in result.edits.items()
        ),
    )


def _summary(result: surgery.Audit) -> list[str]:
    unmeasured = (own for own in result.answers.values() if not own.effect)
    return table(
        ("concept", "verdict", "effect", "gap", "proxies"),
        (
            (
                own.name,
                own.verdict,
                signed(own.effect.mean, len(result.answers)) if own.effect else "-",
                f"{own.gap.mean.value:+.3g}" if own.gap else "-",
                ", ".join(proxy.column for proxy in own.proxies) or "-",
            )
            for own in (*result.ranked, *unmeasured)
        ),
    )
