"""How explanations read, as text and as JSON."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surgery.report import explain_sentences as sentences
from surgery.report.figures import readout_line

from .fields import readout_fields
from .finding_views import wrapped
from .terminal import View, table
from .views import exposure

if TYPE_CHECKING:
    import surgery
    from surgery.checks.outcome import Score

_ROWS, _FEATURES, _EXAMPLES = 20, 4, 3  # that are printed


def attribution(result: surgery.Attribution) -> View:
    names, count = result.samples.names, len(result.samples)

    def entry(row: int) -> dict[str, Any]:
        return {
            "sample": names[row],
            "class": result.readout.columns[result.classes[row]],
            "score": float(result.scores[row]),
            "baseline_score": None
            if result.baseline_scores is None
            else float(result.baseline_scores[row]),
            "gap": None if result.gaps is None else float(result.gaps[row]),
            "error": None if result.largest_errors is None else float(result.largest_errors[row]),
            "evaluations": int(result.evaluations[row]),
            "features": list(features(row)),
        }

    def features(row: int) -> Iterator[dict[str, Any]]:
        errors = result.features(row, result.errors) if result.errors else []
        for place, (name, value) in enumerate(result.features(row)):
            yield {"name": name, "value": value} | ({"error": errors[place][1]} if errors else {})

    def fields() -> dict[str, Any]:
        return {
            "method": result.method,
            "unit": result.unit,
            "baseline": result.baseline,
            "layer": result.layer,
            "straight_through": result.straight_through,
            "explanations": map(entry, range(count)),
            "scores": readout_fields(result.readout),
        }

    def printed(own: dict[str, Any]) -> tuple[object, ...]:
        top = sorted(own["features"], key=lambda feature: -abs(feature["value"]))[:_FEATURES]
        largest = ", ".join("{name} {value:+.2g}".format(**feature) for feature in top)
        gap = "-" if own["gap"] is None else f"{own['gap']:+.2g}"
        start = "-" if own["baseline_score"] is None else own["baseline_score"]
        return own["sample"], own["class"], own["score"], start, gap, largest or "-"

    def lines() -> Iterator[str]:
        yield readout_line(result.readout)
        yield from wrapped(sentences.attribution_text(result))
        rows = (printed(entry(row)) for row in range(min(count, _ROWS)))
        yield from ("", *table(("sample", "class", "score", "baseline", "gap", "largest"), rows))
        if count > _ROWS:
            yield f"  and {count - _ROWS:,} more: -o NAME.npz and --json have them all."

    return View(fields, lines)


def overview(result: surgery.Overview) -> View:
    from surgery.jobs.overview import COLUMNS

    def fields() -> dict[str, Any]:
        return {
            "method": result.attribution.method,
            "baseline": result.attribution.baseline,
            "class": result.target,
            "expected": result.expected,
            "features": [dict(zip(COLUMNS, row, strict=True)) for row in result.rows()],
            "scores": readout_fields(result.attribution.readout),
        }

    def lines() -> Iterator[str]:
        yield readout_line(result.attribution.readout)
        yield from (*wrapped(sentences.overview_text(result)), "")
        rows, shown = list(sentences.overview_rows(result)), list[tuple[object, ...]]()
        for _, own in itertools.islice(itertools.groupby(rows, lambda row: row[0]), _ROWS):
            shown += itertools.islice(own, 1 + _FEATURES)
        yield from table(COLUMNS, shown)
        if len(rows) > len(shown):
            yield f"  and {len(rows) - len(shown):,} more: -o NAME.csv and --json have them all."

    return View(fields, lines)


def comparison(result: surgery.Comparison) -> View:
    def score(own: Score) -> dict[str, Any]:
        return {
            "value": _finite(own.value),
            "passed": own.passed,
            "interval": own.interval and list(map(_finite, own.interval)),
            "curve": list(map(_finite, own.curve)),
        }

    def fields() -> dict[str, Any]:
        checks = {
            name: {
                "samples": own.samples,
                "stages": own.stages,
                "methods": {method: score(each) for method, each in own.scores.items()},
                "references": {other: score(each) for other, each in own.references.items()},
            }
            for name, own in result.checks.items()
        }
        scores = readout_fields(result.readout)
        return {
            "ranking": result.ranked,
            "checks": checks,
            "skipped": result.skipped,
            "scores": scores,
        }

    def lines() -> Iterator[str]:
        yield from (readout_line(result.readout), "")
        rows = (
            (own, result.passed(own), *sentences.check_cells(result, own)) for own in result.ranked
        )
        yield from (*table(("method", "passed", *result.checks), rows), "")
        for name, own in result.checks.items():
            yield from wrapped(f"{name}: {sentences.check_summary(name, own)}")
        for names, reason in sentences.left_out(result):
            yield from wrapped(f"Left out: {names}. {reason}")

    return View(fields, lines)


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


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
        yield from (*wrapped(sentences.discovery_text(result)), "")
        rows = ((*list(own.values())[:-1], ", ".join(own["strongest"])) for own in concepts)
        yield from table(
            ("concept", "present", "absent", "commonest class", "its share", "strongest"), rows
        )

    figures = {"site": result.site, "completeness": result.completeness}
    return View(
        lambda: figures | {"concepts": concepts, "scores": readout_fields(result.readout)}, lines
    )
