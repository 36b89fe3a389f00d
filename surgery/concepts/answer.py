"""Put the evidence on one question together: a verdict, a headline, and a gate's decision."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from surgery.concepts import thresholds as limits
from surgery.concepts.kinds import FailOn
from surgery.concepts.proxies import Carrier, Gap
from surgery.concepts.tally import Agreement, Measured
from surgery.concepts.verdict import Verdict
from surgery.errors import listed

Status = Literal["passed", "used", "gap", "inconclusive"]

_NAMED = 3  # proxies in a headline
_PHRASES: dict[Verdict, str] = {
    "used": "The model uses {}",
    "unused": "{} has no effect of its own beyond {}",
    "confounded": "{} cannot be told from a class in these samples",
    "inconclusive": "It is not settled whether the model uses {}",
    "not-detected": "No sign of {} was found in the model",
}
_EDIT_PHRASES: dict[Verdict, str] = {
    "used": "The edit {} moves the output",
    "unused": "The edit {} moves the output by no more than {}",
    "inconclusive": "It is not settled whether the edit {} moves the output by over {}",
}


def amount(value: float) -> str:
    return f"{value:+,.0f}" if 100 <= abs(value) < 1e15 else f"{value:+.2g}"


@dataclass(frozen=True, eq=False)
class Answer:
    """About a concept, or about an edit that belongs to none."""

    name: str
    verdict: Verdict
    evidence: Literal["edit", "switch", "gap"]  # that the verdict and the effect rest on
    margin: float
    effect: Measured | None  # None if there is no sound switch, and no edit
    over: str  # the samples that the effect is averaged over
    gap: Gap | None = None
    gap_remains: bool = False
    proxies: Sequence[Carrier] = field(default_factory=list)
    own_columns: Sequence[Carrier] = field(default_factory=list)  # inputs that define the concept
    untaken: Sequence[str] = ()  # the columns that define it, if none is an input
    agreement: Agreement | None = None
    edit: str | None = None  # the comparison that gave the effect

    @property
    def headline(self) -> str:
        phrases = _PHRASES | (_EDIT_PHRASES if self.name == self.edit else {})
        text = phrases[self.verdict].format(repr(self.name), amount(self.margin).lstrip("+"))
        if self.untaken and self.verdict == "used":
            text += f", though it does not take {listed(self.untaken)}"
        elif self.untaken and self.verdict != "confounded":
            text = f"The model does not take {listed(self.untaken)}"
        if not (self.gap and self.gap_remains):
            named = listed(own.column for own in self.proxies[:_NAMED])
            return (
                f"{text}. No gap shows, but these stand in for it: {named}."
                if named
                else f"{text}."
            )
        gap = self.gap.mean.value
        carriers = sorted(
            (*self.own_columns, *self.proxies), key=lambda c: -c.carried.mean.value / gap
        )
        parts = [
            f"{own.column!r} ({amount(own.carried.mean.value)})"
            for own in carriers[:_NAMED]
            if own.carried.mean.value * gap > 0
        ]
        clear = self.verdict in ("unused", "not-detected") or bool(self.untaken)
        text += ", but samples" if clear and self.verdict != "used" else ". Samples"
        text += f" with and without it differ by {amount(gap)} in {self.gap.on!r}"
        if parts:
            return f"{text}, carried by {', '.join(parts)}."
        return f"{text}, through whatever goes with it." if clear else f"{text}."


def judge_edit(measured: Measured, margin: float) -> Verdict:
    """By the size of the changes, as ones that cancel out still befall someone."""
    low, high = measured.size.interval
    if measured.size.count < limits.MIN_PAIRS:
        return "inconclusive"
    return "used" if low > margin else "unused" if high <= margin else "inconclusive"


def judge_switch(
    verdict: Verdict, effect: Measured | None, resolved: float, margin: float | None
) -> Verdict:
    """Its own verdict, unless a margin was asked for. It can tell none below `resolved`."""
    if margin is None or effect is None or verdict == "confounded":
        return verdict
    if verdict == "unused":
        return verdict if margin >= resolved else "inconclusive"
    by_size = judge_edit(effect, margin)
    return "inconclusive" if by_size == "unused" and margin < resolved else by_size


@dataclass(frozen=True)
class Gate:
    status: Status
    names: Sequence[str]  # what made it fail


def gate(answers: Sequence[Answer], fail_on: FailOn) -> Gate:
    """A finding goes before a doubt. What was not detected passes, unless a gap says otherwise."""
    failing: dict[Status, list[str]] = {
        "used": [own.name for own in answers if own.verdict == "used"],
        "gap": [own.name for own in answers if own.gap_remains and fail_on == "gap"],
        "inconclusive": [
            own.name
            for own in answers
            if own.verdict in ("inconclusive", "confounded")
            or (own.verdict == "not-detected" and own.gap_remains)
        ],
    }
    return next(
        (Gate(status, names) for status, names in failing.items() if names), Gate("passed", [])
    )
