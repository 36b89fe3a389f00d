"""Results in plain words."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from surgery.concepts import thresholds as limits
from surgery.errors import listed
from surgery.report.figures import counted, signed

if TYPE_CHECKING:
    from surgery.concepts.answer import Answer, Gate
    from surgery.concepts.readout import Readout
    from surgery.concepts.relations import Relation
    from surgery.concepts.tally import Agreement
    from surgery.concepts.verdict import Finding
    from surgery.jobs.audit import Audit

# In the order in which a reviewer should meet them.
MEANINGS = {
    "used": "The model's output changes when this alone is changed.",
    "confounded": "In these samples it goes with one class, so the two cannot be told apart.",
    "inconclusive": "The audit could not tell. This is not evidence that the model ignores it.",
    "not-detected": "No sign of it was found. That may be the model, or too few or poor labels.",
    "unused": "It was changed, and the output stayed within the margin.",
}
_FAILURES = {
    "used": "the model uses {}",
    "gap": "a gap remains for {}",
    "inconclusive": "the evidence is inconclusive for {}",
}


def by_concern(result: Audit) -> list[Answer]:
    """By verdict, then those with a gap, then by the size of the effect."""
    answers = [*result.ranked, *(own for own in result.answers.values() if not own.effect)]
    return sorted(answers, key=lambda own: (list(MEANINGS).index(own.verdict), not own.gap_remains))


def gate_text(result: Audit, gate: Gate) -> str:
    if gate.status != "passed":
        return f"Gate failed: {_FAILURES[gate.status].format(listed(gate.names))}."
    gaps = listed(name for name, own in result.answers.items() if own.gap_remains)
    return f"Gate passed, but a gap remains for {gaps}." if gaps else "Gate passed."


def quantity(readout: Readout, on: str) -> str:
    if readout.kind == "regression":
        return f"the value of {on!r}"
    if readout.kind == "embedding":
        return f"the share of samples in {on!r}"
    return f"the probability of {on!r}" if not on.isdecimal() else f"the probability of class {on}"


def decisions_text(readout: Readout) -> str:
    """What a "decision" is, for a model that makes none."""
    if readout.kind == "regression":
        origin = "the samples' median" if readout.median else "the cutoff"
        over = readout.classes[1]
        return f"The model gives a number. A decision here is whether it is {over}, {origin}."
    if readout.kind == "embedding":
        return (
            "The model gives an embedding, and no classes. The audit sorted the samples into "
            f"{len(readout.classes)} clusters by it, and a decision here is the nearest cluster."
        )
    return ""


def effect_text(answer: Answer, readout: Readout) -> str:
    from surgery.concepts.answer import amount

    if not (effect := answer.effect):
        return "The size of its effect is unknown."
    change = "the edit"
    if answer.gap:
        verb = "switching" if answer.evidence == "switch" else "editing"
        change = f"{verb} it from absent to present" + (f" ({answer.edit})" if answer.edit else "")
    text = (
        f"Over {answer.over}, {change} moves {quantity(readout, effect.on)} by "
        f"{signed(effect.mean, named=True)} on average, and changes {effect.flipped.count:,} of "
        "the decisions."
    )
    if effect.size.value > max(answer.margin, limits.EITHER_WAY * abs(effect.mean.value)):
        size = amount(effect.size.value).lstrip("+")
        text += f" That understates it, as samples move in different ways: by {size} on average."
    return text


def next_step(answer: Answer) -> str:
    proxies = listed(own.column for own in answer.proxies[:3])
    if answer.verdict == "used":
        text = "Decide whether the model may rely on this. If it may not, do not sign it off."
        return text + f" Taking it out is not enough, as {proxies} can stand in." * bool(proxies)
    steps = []
    if answer.verdict == "confounded":
        steps.append(
            "Do not count this as a pass. Ask for samples in which it and the class come apart, "
            "or for an audit that edits it in the input."
        )
    elif answer.verdict == "inconclusive":
        other = ", or for an audit that edits it in the input"
        if answer.evidence == "edit":
            other = f", or decide whether a margin of {answer.margin:.2g} is the right one"
        steps.append(f"Do not count this as a pass. Ask for more samples{other}.")
    elif proxies or answer.gap_remains or _hints(answer):
        steps.append("This is no all-clear.")
    if _hints(answer):
        steps.append(
            "The switch shows a small effect, and cannot tell so small a one from none. Ask for an "
            "audit that edits it in the input, which can."
        )
    if proxies:
        steps.append(f"Decide whether the model may rely on {proxies}.")
    elif answer.gap_remains and answer.verdict in ("unused", "not-detected") and not _hints(answer):
        steps.append("Ask what else differs between the groups, and audit that.")
    if answer.verdict == "not-detected":
        steps.append("Have the labels checked. If it matters, ask for more samples or an edit.")
    return " ".join(steps) or f"Nothing, unless a change of under {answer.margin:.2g} would matter."


def _hints(answer: Answer) -> bool:
    """Whether a switch calls an effect none that an edit's finer margin would not."""
    if not (answer.effect and (answer.verdict, answer.evidence) == ("unused", "switch")):
        return False
    return answer.effect.size.interval[0] > limits.EXACT * answer.margin


def switch_text(finding: Finding) -> str:
    if not (probe := finding.probe):
        layers = ", ".join(f"{count} in {site}" for site, count in finding.layers.items())
        return f"{sum(finding.layers.values())} neurons, from {finding.fitted} samples: {layers}."
    text = (
        f"A probe switch at {probe.site}, from {finding.fitted} samples and "
        f"{probe.accuracy:.0%} accurate"
    )
    text += "." if probe.strength == 1 else f", at the strength {probe.strength:.2g}."
    if probe.later:
        text += f" A probe at {probe.later.site} follows it in {counted(probe.later.followed)}."
    return text


def agreement_text(both: Agreement) -> str:
    alike = (
        "" if both.correlation is None else f" Their changes correlate at {both.correlation:.2f}."
    )
    return (
        f"On {both.edit.count} samples the edit gives {signed(both.edit)} and the switch "
        f"{signed(both.switch)}.{alike} They agree on {counted(both.decisions)} decisions."
    )


def relation_text(relation: Relation) -> str:
    return f"{'adds' if relation.adds else 'removes'} {relation.concept}"


def preprocessing_text(steps: dict[str, Any]) -> str:
    """From a `Preprocessing` as JSON."""
    from PIL.Image import Resampling

    def numbers(value: Any, between: str = ", ") -> str:
        return between.join(f"{n:.4g}" for n in (value if isinstance(value, tuple) else [value]))

    done = {
        "fitted into a grey box": steps["letterbox"],
        f"resized ({Resampling(steps['resample']).name.lower()})": not steps["letterbox"],
        f"to {numbers(steps['resize'] or 0, ' x ')}": steps["resize"],
        f"to a shorter side of {steps['shorter_side']}": steps["shorter_side"],
        f"cropped to the central {steps['crop_share'] or 1:.1%}": steps["crop_share"],
        f"ending as {numbers(steps['size'] or 0, ' x ')}": steps["size"],
        "in BGR order": steps["bgr"],
        f"divided by {1 / steps['scale']:g}": steps["scale"] != 1,
        f"less the mean {numbers(steps['mean'])}": any(steps["mean"]),
        f"over the deviation {numbers(steps['deviation'])}": set(steps["deviation"]) != {1},
    }
    return "; ".join(text for text, applies in done.items() if applies)
