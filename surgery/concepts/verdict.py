"""The decision rule: what can be said about a concept, and why."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.evidence import Response, Share
from surgery.concepts.strata import SIDES, Strata
from surgery.data.samples import PRESENT
from surgery.graph.record import Switch

Verdict = Literal["used", "confounded", "inconclusive", "not-detected"]


@dataclass(frozen=True, eq=False)
class Finding:
    name: str
    verdict: Verdict
    reason: str
    fitted: int  # samples that built the switch
    held_out: int  # and that judged it
    p_value: float  # of the best neurons separating the held-out samples by luck
    switch: Switch | None = None  # None if it was refused
    present: Response | None = None  # None if no switch was tried
    absent: Response | None = None

    @property
    def layers(self) -> dict[str, int]:
        """How many neurons the switch has in each site."""
        return {p.site.name: len(p.neurons) for p in self.switch.patches} if self.switch else {}


def detected(p_value: float) -> bool:
    return p_value <= limits.P_VALUE / 2


NOT_DETECTED = (
    "No neurons separate its samples better than chance. Check the labels and the preprocessing, "
    "or give more samples."
)
_NO_EVIDENCE = "This is not evidence that the model ignores it."


def too_early(site: str) -> str:
    return (
        f"It shows in the activations, most at {site!r}, but not in the last layers, where "
        f"switches go. {_NO_EVIDENCE} --site tries other layers."
    )


def judge(
    held: Strata, changed: np.ndarray, coincides: tuple[int, str] | None
) -> tuple[Verdict, str]:
    """`changed` is (2, held): the decisions that the switch changes at present, and at absent.

    `coincides` is a side and the class that has nearly the same samples, if there are such.
    """
    agrees = held.labels == np.array(SIDES)[:, np.newaxis]
    weighted = changed * held.weights()
    if Share.of(changed[~agrees]).interval[0] <= limits.MIN_EFFECT:
        return "inconclusive", (
            "It shows in the activations, but no neurons were found that change the output and "
            f"leave the samples that agree with the switch alone. {_NO_EVIDENCE}"
        )
    if limits.SIDE_EFFECT_COST * weighted[agrees].sum() > weighted[~agrees].sum():
        return "inconclusive", (
            "It shows in the activations, but the best switch also changes samples that already "
            f"agree with it, so it moves more than the concept. {_NO_EVIDENCE}"
        )
    if coincides:
        side, name = coincides
        state, other = ("present", "absent") if side == PRESENT else ("absent", "present")
        return "confounded", (
            f"In these samples it is {state} just where the model predicts {name!r}, so the switch "
            f"acts on that class. To tell them apart, add samples of {name!r} where it is {other}, "
            f"and of other classes where it is {state}."
        )
    return (
        "used",
        "The switch changes the output, and spares the samples that already agree with it.",
    )
