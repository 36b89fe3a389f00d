"""Shapley values within each feature's neighbourhood, on a line or a grid.

Chen, Song, Wainwright and Jordan (2019), arXiv:1808.02610. Here a set is an int, with a bit for
each feature. Whatever lies outside a neighbourhood is hidden.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from surgery.perturbation.plans import MAX_COALITIONS, Plan, TooManyError, joining

Terms = Iterable[tuple[int, float]]  # coalitions and their weights


def l_shapley(grid: tuple[int, ...], radius: int) -> Plan:
    neighbourhoods = _within(grid, radius)
    if (count := sum(2 ** own.bit_count() for own in neighbourhoods)) > MAX_COALITIONS:
        raise TooManyError(count)

    def terms(feature: int, others: int) -> Terms:
        for some in _subsets(others):
            weight = joining(some.bit_count(), (others & ~some).bit_count())
            yield from ((some | feature, weight), (some, -weight))

    return _plan([terms(1 << n, own & ~(1 << n)) for n, own in enumerate(neighbourhoods)])


def c_shapley(grid: tuple[int, ...], radius: int) -> Plan:
    """Over connected coalitions alone, which is the neighbourhood's value by Myerson (1977)."""
    links = {1 << n: own for n, own in enumerate(_within(grid, 1))}
    neighbourhoods = dict(zip(links, _within(grid, radius), strict=True))
    every = itertools.chain(*(_connected(*own, links) for own in neighbourhoods.items()))
    if next(itertools.islice(every, MAX_COALITIONS // 4, None), None):  # each has parts, too
        raise TooManyError(MAX_COALITIONS // 4)

    def terms(feature: int, neighbourhood: int) -> Terms:
        for inside, border in _connected(feature, neighbourhood, links):
            weight = joining(inside.bit_count() - 1, border.bit_count())
            parts = list(_parts(inside & ~feature, links))
            yield from ((inside, weight), (0, weight * (len(parts) - 1)))
            yield from ((part, -weight) for part in parts)

    return _plan([terms(*own) for own in neighbourhoods.items()])


def _plan(features: list[Terms]) -> Plan:
    numbers: dict[int, int] = {}
    combinations = []
    for terms in features:
        weights = defaultdict[int, float](float)
        for coalition, weight in terms:
            weights[numbers.setdefault(coalition, len(numbers))] += weight
        combinations.append((np.array(list(weights)), np.array(list(weights.values()))))
    everything, size = 2 ** len(features) - 1, 2 * -(-len(features) // 16)
    octets = b"".join((everything & ~own).to_bytes(size, "little") for own in numbers)

    def combine(worths: np.ndarray) -> np.ndarray:
        return np.column_stack([worths[:, own] @ weights for own, weights in combinations])

    return Plan(len(features), np.frombuffer(octets, "<u2").reshape(len(numbers), -1), combine)


def _within(grid: tuple[int, ...], radius: int) -> list[int]:
    """For each feature, those that so many steps along the axes reach."""
    places = np.indices(grid).reshape(len(grid), -1).T
    near = (np.abs(places - own).sum(axis=1) <= radius for own in places)
    return [int.from_bytes(np.packbits(own, bitorder="little").data, "little") for own in near]


def _subsets(features: int) -> Iterator[int]:
    some = features
    while some:
        yield some
        some = (some - 1) & features
    yield 0


def _connected(feature: int, allowed: int, links: Mapping[int, int]) -> Iterator[tuple[int, int]]:
    """Each connected set that holds the feature, and its neighbours among the allowed ones."""
    waiting = [(feature, 0, links[feature])]
    while waiting:
        inside, border, reached = waiting.pop()
        if undecided := reached & allowed & ~inside & ~border:
            one = undecided & -undecided
            waiting += (inside, border | one, reached), (inside | one, border, reached | links[one])
        else:
            yield inside, border


def _parts(features: int, links: Mapping[int, int]) -> Iterator[int]:
    while features:
        part = waiting = features & -features
        while waiting:
            one = waiting & -waiting
            found = links[one] & features & ~part
            part, waiting = part | found, (waiting ^ one) | found
        yield part
        features &= ~part
