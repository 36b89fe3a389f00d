"""The decision rule: what can be said about a concept, and why."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.evidence import Effect, Response, Share
from surgery.concepts.strata import POSITIONS, Strata
from surgery.data.labels import PRESENT
from surgery.graph.record import Switch

Verdict = Literal["used", "unused", "confounded", "inconclusive", "not-detected"]
Judgement = tuple[Verdict, str]
SOUND = ("used", "unused", "confounded")


@dataclass(frozen=True)
class Check:
    """An independent probe's view of a move."""

    site: str
    accuracy: float  # on the held-out samples
    followed: Share  # of the samples from the other side that it read rightly before

    @property
    def confirms(self) -> bool:
        """It would misread real samples of the new side too, as often as its accuracy says."""
        return self.followed.share >= limits.FOLLOWS * max(self.accuracy, limits.PROBE_ACCURACY)


@dataclass(frozen=True)
class ProbeEvidence:
    site: str
    accuracy: float  # on the held-out samples
    strength: float  # 1 takes a sample to the other side's median score
    later: Check | None = None  # None if no site comes later


@dataclass(frozen=True, eq=False)
class Finding:
    name: str
    verdict: Verdict
    reason: str
    fitted: int  # samples that built the switch
    held_out: int  # and that judged it
    p_value: float  # of the best neurons separating the held-out samples by luck
    switch: Switch | None = None  # None if it was refused
    present: Response | None = None  # these three are None if no switch could be tried
    absent: Response | None = None
    effect: Effect | None = None
    probe: ProbeEvidence | None = None  # for a probe switch

    @property
    def layers(self) -> dict[str, int]:
        """How many neurons the switch has in each site."""
        return {e.site.name: len(e.neurons) for e in self.switch.edits} if self.switch else {}


def detected(p_value: float) -> bool:
    return p_value <= limits.P_VALUE / 2


NOT_DETECTED: Judgement = (
    "not-detected",
    "No neurons separate its samples better than chance. Check the labels and the preprocessing, "
    "or give more samples.",
)


def _cannot_tell(why: str, cure: str = "") -> Judgement:
    return "inconclusive", (
        f"It shows in the activations, but {why}. This is not evidence that the model ignores it."
        f"{cure and ' ' + cure}"
    )


def too_early(site: str) -> Judgement:
    why = f"only before the last layers, where switches go, and most at {site!r}"
    return _cannot_tell(why, "--site tries other layers.")


NO_NEURONS = _cannot_tell(
    "no neurons were found that change the output and leave the samples that agree with the "
    "switch alone"
)
NO_PROBE = _cannot_tell(
    f"no probe reads it {limits.PROBE_ACCURACY:.0%} of the time within each predicted class",
    "More samples may help, and edited pairs (--pair) need no such probe.",
)
NEITHER = _cannot_tell(
    "no neurons move it alone, and no probe reads it well enough to do so",
    "More samples may help, and edited pairs (--pair) need no such probe.",
)
_SPILLS = _cannot_tell(
    "the best switch also changes samples that already agree with it, so it moves more than the "
    "concept"
)
LEAKS = _cannot_tell(
    "the output only moves along with other things that go with it in these samples",
    "Samples in which it varies by itself, or edited pairs (--pair), would settle it.",
)
_UNLIKE_PAIRS = _cannot_tell("no switch has the effect that the edited pairs show")
_USED: Judgement = (
    "used",
    "The switch changes the output, and spares the samples that already agree with it.",
)


def judge_neurons(
    held: Strata, changed: np.ndarray, moved: np.ndarray, effect: Effect
) -> Judgement:
    """Both arrays are (2, held), for the two positions: changed decisions, and distances."""
    if Share.of(changed[held.labels != POSITIONS]).interval[0] <= limits.MIN_EFFECT:
        return NO_NEURONS
    if _spills(held, changed) or _spills(held, moved):
        return _SPILLS
    return _UNLIKE_PAIRS if effect.miss and abs(effect.miss.value) > effect.margin else _USED


def judge_probe(held: Strata, moved: np.ndarray, effect: Effect, probe: ProbeEvidence) -> Judgement:
    margin, (low, high) = effect.margin, effect.mean.interval
    if effect.miss and max(effect.miss.interval[0], -effect.miss.interval[1]) > margin:
        return _UNLIKE_PAIRS
    large = abs(effect.mean.value) > limits.COUNTS * margin
    if (
        (large and max(low, -high) > limits.CLEARS * margin)
        or effect.size.interval[0] > limits.EITHER_WAY * margin
        or effect.large.interval[0] > limits.MIN_EFFECT
    ):
        if effect.pairs:
            return "used", "The switch changes the output as the edited pairs do."
        return _SPILLS if _spills(held, moved) else _USED
    uneven = effect.large.share > limits.FEW
    if large or uneven or max(high, -low, effect.size.value / limits.EITHER_WAY) > margin:
        return _cannot_tell(
            f"the switch's effect is too near the margin of {margin:.2g} to call",
            "More samples would settle it.",
        )
    if not (probe.later and probe.later.confirms):
        return _cannot_tell("no later probe confirms that the switch changes what the model sees")
    return "unused", (
        "The switch changes what the model perceives, as a later probe confirms, and the mean "
        f"output stays within {margin:.2g}. A smaller effect is not ruled out."
    )


def unexplained(gap: float, margin: float) -> Judgement | None:
    """Unless a move edits the features, it may miss the way by which the concept acts."""
    if gap <= margin:
        return None
    return _cannot_tell(
        f"the outputs of its two sides differ by {gap:.2g}, and no switch accounts for that",
        "Edited pairs (--pair) would settle it.",
    )


def overrules(probed: Finding, by_neurons: Finding) -> bool:
    """Whether a probe switch in the first layer shows that a neuron switch misstates the effect.

    Such a move is nearly an edit of the input. Neurons can cancel each other, and overwriting some
    of them then has an effect that the concept has not.
    """
    assert probed.effect and by_neurons.effect and by_neurons.present and by_neurons.absent
    if probed.verdict != "used":
        return (
            probed.effect.size.value < limits.OWN_SHARE * by_neurons.effect.size.value
            or probed.verdict == "unused"
        )
    flipped = min(by_neurons.present.flipped.share, by_neurons.absent.flipped.share)
    difference = abs(probed.effect.size.value - by_neurons.effect.size.value)
    return flipped < limits.DECIDES and difference > probed.effect.margin / 2


def leaks(full: Finding, bare: Finding) -> bool:
    """Whether a probe switch owes its effect to what goes with the concept in these samples."""
    assert full.effect and bare.effect
    return bare.effect.size.value < limits.OWN_SHARE * full.effect.size.value


def confounded(side: int, name: str) -> Judgement:
    """In place of `used`, where a side has nearly the same samples as the class `name`."""
    state, other = ("present", "absent") if side == PRESENT else ("absent", "present")
    return "confounded", (
        f"In these samples it is {state} just where the model predicts {name!r}, so the switch "
        f"acts on that class. To tell them apart, add samples of {name!r} where it is {other}, "
        f"and of other classes where it is {state}. If there are such samples already, and the "
        "model gets them wrong, give the true classes with --label or --rules. If it is a mark "
        "that can be pasted on images, --overlay makes the pairs that would settle it."
    )


def _spills(held: Strata, change: np.ndarray) -> bool:
    agrees, weighted = held.labels == POSITIONS, change * held.weights()
    return bool(limits.SIDE_EFFECT_COST * weighted[agrees].sum() > weighted[~agrees].sum())
