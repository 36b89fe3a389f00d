"""The settings of an explanation method, and which methods take each."""

from dataclasses import dataclass, replace
from typing import get_args

from surgery.attribution.quadrature import MAX_STEPS
from surgery.concepts.kinds import BY_GRADIENT, BY_PERTURBATION, Explainer, Fill
from surgery.data.samples import Samples
from surgery.errors import SurgeryError, unknown

COMPLETE = ("integrated-gradients", "deeplift", "shapley", "kernel-shap")  # their sum is the change
_TAKEN_BY = {
    "baseline": ("integrated-gradients", "deeplift", *BY_PERTURBATION),
    "steps": ("integrated-gradients",),
    "site": BY_GRADIENT,
    "fill": BY_PERTURBATION,
    "draws": BY_PERTURBATION,
    "patch": BY_PERTURBATION,
    "evaluations": ("lime", "kernel-shap"),
    "radius": ("l-shapley", "c-shapley"),
    "by_concept": BY_PERTURBATION,
}
_MOST = {"steps": MAX_STEPS, "draws": 10_000, "patch": 10**9, "evaluations": 10**9, "radius": 10**9}


@dataclass(frozen=True, eq=False)
class Settings:
    method: Explainer
    baseline: float | Samples | None = None
    steps: int | None = None
    site: str | None = None
    fill: Fill | None = None
    draws: int | None = None
    patch: int | None = None
    evaluations: int | None = None
    radius: int | None = None
    by_concept: bool | None = None
    seed: int = 0

    def checked(self) -> "Settings":
        if self.method not in get_args(Explainer):
            raise unknown("method", self.method, get_args(Explainer))
        if self.fill not in (None, *get_args(Fill)):
            raise unknown("fill", str(self.fill), get_args(Fill))
        for name, methods in _TAKEN_BY.items():
            option, value = f"--{name.replace('_', '-')}", getattr(self, name)
            if value is not None and self.method not in methods:
                raise SurgeryError(
                    f"{self.method} takes no {option}. It is for {', '.join(methods)}."
                )
            if value is not None and name in _MOST and not 0 < value <= _MOST[name]:
                raise SurgeryError(f"{option} is from 1 to {_MOST[name]:,}, and not {value:,}.")
        if self.draws == 1:
            raise SurgeryError("One draw has no standard error. Give --draws 2 or more.")
        if self.seed < 0:
            raise SurgeryError(f"A seed is 0 or more, and not {self.seed}.")
        if self.draws and self.fill not in (None, "draws"):
            raise SurgeryError(f"--fill {self.fill} draws nothing. Leave out --draws.")
        if self.by_concept and (self.fill or self.draws or self.patch or self.baseline is not None):
            raise SurgeryError(
                "A hidden concept is switched to absent. Leave out --baseline, --fill, --draws and "
                "--patch."
            )
        return self

    def for_method(self, method: Explainer) -> "Settings":
        """With only what that method takes."""
        dropped = dict.fromkeys(n for n, methods in _TAKEN_BY.items() if method not in methods)
        return replace(self, method=method, **dropped).checked()  # type: ignore[arg-type]
