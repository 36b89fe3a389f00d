"""Explanations and their checks in words, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from surgery.concepts.kinds import Check, Explainer

if TYPE_CHECKING:
    from surgery.checks.outcome import Checked
    from surgery.jobs.compare import Comparison
    from surgery.jobs.discover import Discovery
    from surgery.jobs.explain import Attribution
    from surgery.jobs.overview import Overview

_NAME, _ROUNDING = 26, 1e-5
CHECK_TITLES: dict[Check, str] = {
    "randomisation": "Cascading randomisation",
    "class": "Class sensitivity",
    "deletion": "Deletion",
    "axioms": "Axioms",
    "hybrid": "Hybrid documents",
    "agreement": "Subject-verb agreement",
}
_MEASURES: dict[Check, str] = {
    "randomisation": "The similarity left once half the layers are random, {}. Under 0.5 passes.",
    "class": "The similarity to the explanation of another class, {}. Under 0.5 passes.",
    "deletion": "How much further the score falls than by chance, {}. Over 0 passes.",
    "axioms": "Which of the five fail. The sum is checked {}, and the others on a known model.",
    "hybrid": "How often the top word is in the one text of that class, {}. Beating chance passes.",
    "agreement": "How often the top word is the subject, {}. Beating chance passes.",
}


def check_summary(name: Check, checked: Checked) -> str:
    text = _MEASURES[name].format(f"on {checked.samples:,} samples")
    for reference, score in checked.references.items():
        text += "" if score.curve else f" A {reference} gets {score.value:.2f}."
    return text


def check_cells(result: Comparison, method: Explainer) -> list[str]:
    words, cells = {True: "pass", False: "FAIL", None: "unsure"}, []
    for name, checked in result.checks.items():
        if not (score := checked.scores.get(method)):
            cells.append("-")
        elif name == "axioms":
            broken = (
                own for own, held in zip(checked.stages, score.curve, strict=True) if held == 0
            )
            cells.append(f"{words[score.passed]} {', '.join(broken)}".strip())
        else:
            cells.append(f"{words[score.passed]} {score.value:.2f}")
    return cells


def left_out(result: Comparison) -> Iterator[tuple[str, str]]:
    """Names, and the reason that they share."""
    for reason in dict.fromkeys(result.skipped.values()):
        yield ", ".join(name for name, own in result.skipped.items() if own == reason), reason


def overview_text(result: Overview) -> str:
    found = result.attribution
    predicted = "value" if found.readout.kind == "regression" else "probability"
    present = "switched on" if found.about == "concepts" else "where that is present"
    return (
        f"{attribution_text(found)} The means are for {result.target!r}, over "
        f"{len(found.samples):,} samples, and a size is a mean whatever the sign. Its expected "
        f"{predicted} is {result.expected:.3g} in all, and is given for each feature {present}."
    )


def overview_rows(result: Overview) -> Iterator[tuple[object, ...]]:
    for name, level, count, mean, *others in result.rows():
        mean *= abs(mean) > _ROUNDING * others[1]
        yield name, level, count, f"{mean:+.3g}", *("" if x is None else f"{x:.3g}" for x in others)


def attribution_text(result: Attribution) -> str:
    text = f"By {result.method}" + (f" at {result.layer}." if result.layer else ".")
    text += f" Scores are in {result.unit}."
    if result.gaps is not None:
        text += (
            " A sample's values sum to the change in its score from the baseline "
            f"({result.baseline}), but for a gap of at most {abs(result.gaps).max():.2g}."
        )
    elif result.baseline:
        text += f" Baseline: {result.baseline}."
    if result.largest_errors is not None:
        text += f" No feature's standard error is over {result.largest_errors.max():.2g}."
    if result.straight_through:
        text += " The model is quantised, and the gradient passes straight through its rounding."
    return text


def explained_text(result: Attribution, row: int) -> str:
    name, own = result.samples.names[row], result.readout.columns[result.classes[row]]
    name = name if len(name) <= _NAME else f"…{name[1 - _NAME :]}"  # paths differ at their ends
    return f"{name}: {'class ' * own.isdecimal()}{own}"


def discovery_text(result: Discovery) -> str:
    text = f"{len(result.concepts)} concepts in {result.site}."
    if result.completeness is None:
        return f"{text} The held-out samples all get one class, so completeness is not defined."
    return (
        f"{text} On held-out samples, they recover {result.completeness:.0%} of the model's "
        "decisions above chance."
    )
