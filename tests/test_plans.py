"""Each perturbation method on random games, against its definition worked out by brute force."""

import itertools
import math

import numpy as np
import pytest

from surgery.attribution.settings import Settings
from surgery.errors import SurgeryError
from surgery.perturbation.methods import plan_for
from surgery.perturbation.plans import unpacked


def game(features, seed=0):
    """Worth as a function of a set, with interactions of every order."""
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=(features, 9)), rng.normal(size=9)
    return lambda kept: (
        np.tanh(first[sorted(kept)].sum(axis=0) / math.sqrt(features) + 0.3) @ second
    )


def worths(plan, worth):
    kept = ~unpacked(plan.hidden, plan.features)
    assert len(np.unique(kept, axis=0)) == len(kept), "a coalition is repeated"
    return np.array([[worth(np.flatnonzero(own)) for own in kept]])


def played(method, grid, worth, **settings):
    plan = plan_for(Settings(method, **settings), grid)
    return plan.combine(worths(plan, worth))[0]


def by_orders(players, worth):
    """The mean contribution over every order of arrival."""
    totals = dict.fromkeys(players, 0)
    for order in itertools.permutations(players):
        for place, player in enumerate(order):
            totals[player] += worth(order[: place + 1]) - worth(order[:place])
    return {player: total / math.factorial(len(players)) for player, total in totals.items()}


def distance(grid, one, other):
    return np.abs(np.subtract(np.unravel_index(one, grid), np.unravel_index(other, grid))).sum()


def by_components(grid, worth):
    """Myerson's game: a coalition is worth the sum of its connected parts."""

    def restricted(kept):
        parts = []
        for one in kept:
            near = [own for own in parts if any(distance(grid, one, n) == 1 for n in own)]
            parts = [own for own in parts if own not in near] + [{one}.union(*near)]
        return sum(worth(own) - worth(()) for own in parts)

    return restricted


@pytest.mark.parametrize("features", [1, 2, 3, 6])
@pytest.mark.parametrize("method", ["shapley", "kernel-shap", "l-shapley"])
def test_with_every_coalition_they_are_the_shapley_value(method, features):
    worth = game(features, features)
    expected = list(by_orders(range(features), worth).values())
    assert played(method, (features,), worth, radius=9) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("grid", "radius"), [((7,), 1), ((7,), 2), ((5,), 9), ((3, 3), 1), ((2, 3), 9)]
)
@pytest.mark.parametrize("method", ["l-shapley", "c-shapley"])
def test_a_feature_gets_its_value_within_its_neighbourhood(method, grid, radius):
    count = math.prod(grid)
    worth = game(count)
    own = by_components(grid, worth) if method == "c-shapley" else worth
    near = [
        tuple(n for n in range(count) if distance(grid, one, n) <= radius) for one in range(count)
    ]
    values = {players: by_orders(players, own) for players in set(near)}
    expected = [values[players][one] for one, players in enumerate(near)]
    assert played(method, grid, worth, radius=radius) == pytest.approx(expected, abs=1e-9)


def test_lime_with_every_mask_is_weighted_least_squares():
    worth, masks = game(5), np.array(list(itertools.product((0, 1), repeat=5)))
    cosines = masks.sum(axis=1) / np.maximum(np.linalg.norm(masks, axis=1), 1) / math.sqrt(5)
    roots = np.exp(-((1 - cosines) ** 2) / 0.25**2) ** 0.25
    design = np.column_stack([np.ones(32), masks]) * roots[:, np.newaxis]
    expected = np.linalg.lstsq(design, roots * [worth(np.flatnonzero(own)) for own in masks])[0]
    assert played("lime", (5,), worth) == pytest.approx(expected[1:], abs=1e-9)


def test_limsse_is_what_drawing_substrings_converges_to():
    worth, rng = game(9), np.random.default_rng(0)
    lengths = rng.integers(1, 7, 20_000)[:, np.newaxis]
    starts = rng.integers(0, 10 - lengths)
    covered = (np.arange(9) >= starts) & (np.arange(9) < starts + lengths)
    changes = [worth(np.flatnonzero(own)) - worth(()) for own in covered]
    assert played("limsse", (9,), worth) == pytest.approx(
        np.linalg.lstsq(covered, changes)[0], abs=0.01
    )


@pytest.mark.parametrize("features", [4, 17, 70])
@pytest.mark.parametrize(
    "method", ["occlusion", "lime", "limsse", "kernel-shap", "l-shapley", "c-shapley"]
)
def test_a_linear_game_gives_back_its_terms_from_the_fewest_evaluations(method, features):
    terms = np.random.default_rng(0).normal(size=features)
    for seed in range(3):
        settings = {"evaluations": 3 * features + 2, "seed": seed}
        found = played(method, (features,), lambda kept: 5 + terms[kept].sum(), **settings)
        assert found == pytest.approx(terms, abs=1e-6)


@pytest.mark.parametrize("evaluations", [100, 600])
@pytest.mark.parametrize("method", ["lime", "kernel-shap"])
def test_sampling_is_unbiased_and_its_standard_errors_are_honest(method, evaluations):
    worth, exact = game(11), plan_for(Settings(method, evaluations=2**11), (11,))
    assert exact.errors is None
    known = {
        own.tobytes(): value
        for own, value in zip(exact.hidden, worths(exact, worth)[0], strict=True)
    }
    truth, misses, errors = exact.combine(np.array([[*known.values()]]))[0], [], []
    for seed in range(60):
        plan = plan_for(Settings(method, evaluations=evaluations, seed=seed), (11,))
        assert len(plan) == evaluations
        own = np.array([[known[each.tobytes()] for each in plan.hidden]])
        misses.append(plan.combine(own)[0] - truth)
        errors.append(plan.errors(own)[0])
    spread = np.sqrt(np.square(misses).mean())
    assert np.abs(np.mean(misses, axis=0)).max() < 0.5 * spread
    assert 0.8 < np.sqrt(np.square(errors).mean()) / spread < 1.5


@pytest.mark.parametrize(
    ("method", "grid", "settings", "message"),
    [
        ("shapley", (21,), {}, "2,097,152 evaluations.*kernel-shap"),
        ("shapley", (1500,), {}, r"3.5e\+451 evaluations"),
        ("l-shapley", (8, 8), {"radius": 3}, "evaluations.*smaller --radius"),
        ("c-shapley", (8, 8), {"radius": 9}, "over 262,144"),
        ("lime", (50, 50), {}, "2,500 features"),
        ("occlusion", (224, 224), {}, "50,176 features.*--patch"),
        ("lime", (30,), {"evaluations": 40}, "92 or more"),
        ("kernel-shap", (30,), {"evaluations": 10**8}, "at most 1,048,576"),
    ],
)
def test_too_many_or_too_few_evaluations_are_refused(method, grid, settings, message):
    with pytest.raises(SurgeryError, match=message):
        plan_for(Settings(method, **settings), grid)
