"""Learn how tensors are laid out by running the model on a few samples."""

import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surgery.graph import signature
from surgery.graph.cut import cut
from surgery.graph.layout import Merge, Site
from surgery.graph.model import Model
from surgery.runtime.batching import PROBE_COUNT, Batching, Source, find_batching, probe_rows
from surgery.runtime.session import Feeds, RunError, Session
from surgery.runtime.workers import cores

_FLOATS = ("float16", "float32", "float64")
_SAME = 1e-3  # relative difference that rounding can explain
_REQUANTISED = 0.1  # and that a quantisation step can
_MERGES: tuple[Merge, ...] = ("blocks", "turns")


@dataclass(frozen=True, eq=False)
class Survey:
    batching: Batching
    alone: bool  # a sample's values depend on its batch mates, so it must run by itself
    sites: dict[str, Site]  # the tensors that hold floats for each sample
    dtypes: dict[str, np.dtype]  # of all the tensors, sites or not
    sizes: dict[str, int]  # their bytes for one sample
    input_bytes: int  # and its inputs'
    longest: int  # and that sample's length, where lengths vary
    answers: np.ndarray  # the first tensor's values for a few samples, as (samples, values)


def survey(model: Model, source: Source, tensors: Sequence[str]) -> Survey:
    """Lay out `tensors`. The first of them must have a row for each sample."""
    session = Session(cut(model, tensors), optimise=False, threads=cores())
    ports = signature.inputs(model)
    latest: deque[list[Any]] = deque(maxlen=2)  # the search ends on the runs that are needed here

    def answer_to(feeds: Feeds) -> np.ndarray:
        latest.append(session.run(feeds))
        return np.asarray(latest[-1][0])

    def named(outputs: list[Any]) -> dict[str, np.ndarray]:
        return {n: v for n, v in zip(tensors, outputs, strict=True) if isinstance(v, np.ndarray)}

    def run(arrays: Feeds, rows: Any) -> dict[str, np.ndarray]:
        return named(session.run(batching.stack({n: array[rows] for n, array in arrays.items()})))

    batching = find_batching(ports, source, answer_to)
    count = batching.fixed or PROBE_COUNT
    samples, batch = source.take(probe_rows(source, count)), named(latest[-1])
    single = batch if batching.fixed else named(latest[-2])
    floats = {name: tensor for name, tensor in batch.items() if tensor.dtype.name in _FLOATS}
    varying = _varying_axes(ports, batching, source, floats, single, run)
    rolled = functools.cache(lambda: run(samples, np.roll(np.arange(count), 1)))
    laid = (_layout(n, own, single[n], batching, varying[n], rolled) for n, own in floats.items())
    sites = {site.name: site for site in laid if site}

    answer, alone = sites.get(tensors[0]), False
    if answer and not batching.fixed:
        among_others = answer.by_sample(batch[answer.name], count)[0]
        alone = _difference(single[answer.name].ravel(), among_others.ravel()) > _SAME
        alone |= any("DynamicQuantize" in node.op_type for node in model.proto.graph.node)
    return Survey(
        batching,
        alone,
        sites,
        {name: tensor.dtype for name, tensor in batch.items()},
        {name: -(-tensor.nbytes // count) for name, tensor in batch.items()},
        max(1, sum(array.nbytes for array in samples.values()) // count),
        1 if source.lengths is None else int(source.lengths.max()),
        answer.neurons(batch[answer.name], count) if answer else np.empty((0, 0)),
    )


def _varying_axes(
    ports: list[signature.Port],
    batching: Batching,
    source: Source,
    floats: Feeds,
    single: Feeds,
    run: Callable[[Feeds, slice], Feeds],
) -> dict[str, set[int]]:
    """Of each tensor, those whose length follows the input's."""
    rows = probe_rows(source, batching.fixed or PROBE_COUNT)
    varying: dict[str, set[int]] = {name: set() for name in floats}
    for resized in _resized(ports, batching, source.take(rows)):
        with suppress(RunError):  # a length that is declared free often is not
            for name, tensor in run(resized, slice(batching.fixed or 1)).items():
                if name in floats:
                    varying[name] |= _differing_axes(tensor, single[name])

    # In a model of fixed length the tokens are pooled too, or padding would be scored.
    real = source.real_tokens(rows)
    if real is not None and not any(isinstance(n, str) for p in ports for n in (p.shape or ())[1:]):
        for name, tensor in floats.items():
            tokens = [a for a in range(tensor.ndim - 1) if tensor.shape[a] == real.shape[1]]
            varying[name] = set(tokens[:1] if tensor.ndim > 2 else ())
    return varying


def _layout(
    name: str,
    tensor: np.ndarray,
    single: np.ndarray,
    batching: Batching,
    varying: set[int],
    rolled: Callable[[], Feeds],
) -> Site | None:
    """From the tensor for a batch, for one sample, and if need be for the batch rolled."""
    # A bare Squeeze drops the axis of a batch of one, and then shapes tell nothing.
    count, squeezed = batching.fixed or PROBE_COUNT, single.ndim != tensor.ndim
    grown = range(tensor.ndim) if batching.fixed or squeezed else _differing_axes(single, tensor)
    options = _layouts(name, tensor, count, sorted(grown), varying)
    if len(options) > 1 or (options and batching.fixed not in (None, 1)):
        options = _that_roll(options, tensor, rolled()[name], count)
    if squeezed:
        options = [replace(o, squeezed=True) for o in options if o.sample_axis == 0 and o.flat]
    return options[0] if options else None


def _resized(ports: list[signature.Port], batching: Batching, samples: Feeds) -> Iterator[Feeds]:
    """The samples made shorter and longer along each free axis, in all inputs that share it."""
    groups: dict[int, list[tuple[str, int]]] = {}
    for port in ports:
        declared = list(port.shape or ["?"] * samples[port.name].ndim)
        del declared[batching.axes[port.name]]
        for axis, length in enumerate(declared, start=1):
            if isinstance(length, str) and samples[port.name].shape[axis]:
                groups.setdefault(samples[port.name].shape[axis], []).append((port.name, axis))
    for length, members in groups.items():
        together = [members]
        if len({name for name, _ in members}) < len(members):  # height and width may differ
            together += [[member] for member in members]
        for group in together:
            for other in {max(1, length // 2), length + max(1, length // 2)}:
                resized = dict(samples)
                for name, axis in group:
                    resized[name] = resized[name].take(np.arange(other), axis, mode="wrap")
                yield resized


def _differing_axes(one: np.ndarray, other: np.ndarray) -> set[int]:
    return {axis for axis, (a, b) in enumerate(zip(one.shape, other.shape, strict=False)) if a != b}


def _layouts(
    name: str, tensor: np.ndarray, count: int, candidates: list[int], varying: set[int]
) -> list[Site]:
    """The ways in which `count` samples could lie along one of the candidate axes."""

    def site(axis: int | None, merge: Merge | None) -> Site:
        pooled = tuple(sorted(varying - {axis}))
        shape = tuple(1 if a == axis or a in pooled else n for a, n in enumerate(tensor.shape))
        return Site(name, tensor.dtype.name, shape, axis, pooled, merge)

    if not tensor.size:
        return []
    if count == 1:
        return [site(None, None)]
    merged = (a for a in candidates if tensor.shape[a] > count and tensor.shape[a] % count == 0)
    whole = [site(axis, None) for axis in candidates if tensor.shape[axis] == count]
    return whole + [site(axis, merge) for axis in merged for merge in _MERGES]


def _that_roll(
    options: list[Site], tensor: np.ndarray, rolled: np.ndarray, count: int
) -> list[Site]:
    """The layouts under which rolling the batch by one sample rolls the tensor, the best first."""
    if rolled.shape != tensor.shape:
        return []
    misfit = {
        site: _difference(
            np.roll(site.by_sample(tensor, count), 1, 0), site.by_sample(rolled, count)
        )
        for site in options
    }
    return sorted((site for site in options if misfit[site] < _REQUANTISED), key=misfit.__getitem__)


def _difference(one: np.ndarray, other: np.ndarray) -> float:
    """The mean difference of the finite values, relative to their size."""
    if np.array_equal(one, other):
        return 0.0
    if one.shape != other.shape:
        return np.inf
    finite = np.isfinite(one) & np.isfinite(other)
    one, other = one[finite].astype(np.float64), other[finite].astype(np.float64)
    return float(np.abs(one - other).sum() / max(np.abs(one).sum(), 1e-30))
