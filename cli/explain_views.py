"""How explanations read, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surgery.report.figures import readout_line
from surgery.report.sentences import attribution_text, discovery_text

from .fields import readout_fields
from .finding_views import wrapped
from .terminal import View, table
from .views import exposure

if TYPE_CHECKING:
    import surgery

_ROWS, _FEATURES, _EXAMPLES = 20, 4, 3  # that are printed


def attribution(result: surgery.Attribution) -> View:
    names, count = result.samples.names, len(result.samples)

    def entry(row: int) -> dict[str, Any]:
        return {
            "sample": names[row],
            "class": result.readout.columns[result.classes[row]],
            "score": float(result.scores[row]),
            "gap": None if result.gaps is None else float(result.gaps[row]),
            "steps": int(result.steps[row]),
            "features": [{"name": name, "value": value} for name, value in result.features(row)],
        }

    def fields() -> dict[str, Any]:
        return {
            "method": result.method,
            "baseline": result.baseline,
            "layer": result.layer,
            "straight_through": result.straight_through,
            "explanations": list(map(entry, range(count))),
            "scores": readout_fields(result.readout),
        }

    def printed(own: dict[str, Any]) -> tuple[object, ...]:
        top = sorted(own["features"], key=lambda feature: -abs(feature["value"]))[:_FEATURES]
        largest = ", ".join("{name} {value:+.2g}".format(**feature) for feature in top)
        gap = "-" if own["gap"] is None else f"{own['gap']:+.2g}"
        return own["sample"], own["class"], own["score"], gap, largest or "-"

    def lines() -> Iterator[str]:
        yield readout_line(result.readout)
        yield from wrapped(attribution_text(result))
        rows = (printed(entry(row)) for row in range(min(count, _ROWS)))
        yield from ("", *table(("sample", "class", "score", "gap", "largest"), rows))
        if count > _ROWS:
            yield f"  and {count - _ROWS:,} more: -o NAME.npz and --json have them all."

    return View(fields, lines)


def exported(outputs: list[str], path: Path) -> View:
    inner, hint = exposure(outputs, path), "Its new input explained_class may be left out."
    return View(inner.fields, lambda: [*inner.lines(), hint])


def tcav(result: surgery.Tcav) -> View:
    header = (
        "concept",
        "site",
        "score",
        "random",
        "alignment",
        "accuracy",
        "p_value",
        "significant",
    )
    rows = [
        (
            o.concept,
            o.site,
            o.score,
            float(o.random_scores.mean()),
            o.alignment,
            o.accuracy,
            o.p_value,
            o.significant,
        )
        for o in result.influences
    ]

    def fields() -> dict[str, Any]:
        return {
            "target": result.target,
            "samples": result.samples,
            "concepts": [dict(zip(("name", *header[1:]), row, strict=True)) for row in rows],
            "scores": readout_fields(result.readout),
        }

    def lines() -> Iterator[str]:
        yield readout_line(result.readout)
        yield f"A score is the share of the {result.samples} samples of {result.target!r} in which"
        yield from ("that class rises along the concept's direction.", "")
        yield from table(
            header, ((*row[:-2], f"{row[-2]:.2g}", "yes" if row[-1] else "no") for row in rows)
        )

    return View(fields, lines)


def discovery(result: surgery.Discovery) -> View:
    concepts: list[dict[str, Any]] = [
        {
            "name": name,
            "present": int((own.labels > 0).sum()),
            "absent": int((own.labels < 0).sum()),
            "class": own.commonest,
            "share": own.share,
            "strongest": [result.samples.names[row] for row in own.strongest(_EXAMPLES)],
        }
        for name, own in result.concepts.items()
    ]

    def lines() -> Iterator[str]:
        yield from (*wrapped(discovery_text(result)), "")
        rows = ((*list(own.values())[:-1], ", ".join(own["strongest"])) for own in concepts)
        yield from table(
            ("concept", "present", "absent", "commonest class", "its share", "strongest"), rows
        )

    figures = {"site": result.site, "completeness": result.completeness}
    return View(
        lambda: figures | {"concepts": concepts, "scores": readout_fields(result.readout)}, lines
    )
