"""How a switch is to be built."""

from dataclasses import dataclass
from typing import get_args

from surgery.concepts import thresholds as limits
from surgery.concepts.kinds import MethodName, Metric, ValueRule
from surgery.errors import SurgeryError, unknown

MAX_NEURONS = 100_000  # in one switch by the published method


@dataclass(frozen=True)
class Method:
    """`auto` tries a neuron switch and a probe switch, and takes the first that is sound.

    `neurons` takes that many of the best in place of a search. So does `min_score`, which with
    `metric` and `value` belongs to the published method, `paper`.
    """

    name: MethodName = "auto"
    neurons: int | None = None
    min_score: float | None = None
    metric: Metric = "overlap"
    value: ValueRule = "median"

    def __post_init__(self) -> None:
        for kind, own, known in (
            ("method", self.name, MethodName),
            ("metric", self.metric, Metric),
            ("value rule", self.value, ValueRule),
        ):
            if own not in get_args(known):
                raise unknown(kind, own, get_args(known))
        if self.neurons is not None and self.neurons < 1:
            raise SurgeryError(f"A switch needs at least one neuron, not {self.neurons}.")
        if self.min_score is not None and not 0 < self.min_score <= 1:
            raise SurgeryError(f"--min-score is a score up to 1, not {self.min_score:g}.")
        if self.neurons and self.min_score:
            raise SurgeryError("Give --neurons or --min-score, not both.")
        if self.neurons and self.name == "probe":
            raise SurgeryError("A probe switch moves a whole site, so --neurons does not apply.")
        if not self.paper and (self.min_score, self.metric, self.value) != (
            None,
            "overlap",
            "median",
        ):
            raise SurgeryError("--metric, --value and --min-score need --method paper.")

    @property
    def paper(self) -> bool:
        return self.name == "paper"

    @property
    def held_out_share(self) -> float:
        return limits.PAPER_HELD_OUT_SHARE if self.paper else limits.HELD_OUT_SHARE
