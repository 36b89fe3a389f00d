"""Choose a method's plan, or refuse one that would take too long."""

import functools
import math
from decimal import Decimal

import numpy as np

from surgery.attribution.settings import Settings
from surgery.errors import SurgeryError
from surgery.perturbation import nearby, plans, regression
from surgery.perturbation.plans import MAX_COALITIONS, Plan, TooManyError

POSITIONAL = ("limsse", "l-shapley", "c-shapley")  # a feature counts as a place, even if it is idle
_MAX_FEATURES, _MAX_OCCLUDED = 2000, 20_000
_BASE, _EACH = 1024, 4  # evaluations by default, and more for each feature
_LEAST_EACH = 3
_FEWER = "or have fewer features, with a larger --patch or shorter texts"


def plan_for(asked: Settings, grid: tuple[int, ...]) -> Plan:
    radius = asked.radius or (2 if len(grid) == 1 else 1)
    return _plan(asked.method, grid, radius, asked.evaluations, asked.seed)


@functools.lru_cache(maxsize=8)
def _plan(method: str, grid: tuple[int, ...], radius: int, asked: int | None, seed: int) -> Plan:
    """The same for all samples with such a grid, so that none depends on which others are given."""
    features = math.prod(grid)
    if features > (most := _MAX_OCCLUDED if method == "occlusion" else _MAX_FEATURES):
        raise SurgeryError(
            f"A sample has {features:,} features, each of which takes an evaluation or more, and "
            f"{method} takes up to {most:,}. Try --method integrated-gradients, {_FEWER}."
        )
    if features < 2:  # one feature gets the whole change, by every method
        return plans.shapley(features)
    try:
        if method in ("lime", "kernel-shap"):
            fitted = regression.lime if method == "lime" else regression.kernel_shap
            return fitted(features, _evaluations(features, asked), np.random.default_rng(seed))
        if method in ("l-shapley", "c-shapley"):
            return (nearby.l_shapley if method == "l-shapley" else nearby.c_shapley)(grid, radius)
        if method == "limsse" and len(grid) > 1:
            raise SurgeryError("The method is for words, or features in a line. Try --method lime.")
        simple = {"occlusion": plans.occlusion, "shapley": plans.shapley}
        return simple.get(method, regression.limsse)(features)
    except TooManyError as error:
        (count,) = error.args
        figure = f"{count:,}" if count < 1e12 else f"{Decimal(count):.1e}"
        other = "a smaller --radius" if method in POSITIONAL else "--method l-shapley"
        raise SurgeryError(
            f"{method} on {features:,} features would take {'over ' * (method == 'c-shapley')}"
            f"{figure} evaluations for one sample, which is too many. Try --method kernel-shap "
            f"({_evaluations(features, None):,}) or {other}, {_FEWER}."
        ) from None


def _evaluations(features: int, asked: int | None) -> int:
    least, every = _LEAST_EACH * features + 2, 2**features
    count = min(asked or _BASE + _EACH * features, every)
    if count < min(least, every):
        raise SurgeryError(f"{features:,} features take --evaluations {min(least, every)} or more.")
    if count > MAX_COALITIONS:
        raise SurgeryError(f"--evaluations can be at most {MAX_COALITIONS:,}, and not {count:,}.")
    return count
