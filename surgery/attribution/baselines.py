"""What an input is compared with."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from surgery.attribution.origins import Origin
from surgery.data.arrays import ArrayInputs
from surgery.data.features import FeatureInputs
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.graph.cut import cut
from surgery.runtime.runner import Runner
from surgery.runtime.session import Session

_MIN_ROWS = 10  # fewer are mostly the row that is explained


@dataclass(frozen=True, eq=False)
class Baseline:
    text: str
    values: Mapping[str, np.ndarray] = field(default_factory=dict)  # by origin; else zero
    paired: Samples | None = None  # in place of those, a sample for each that is explained


def choose_baseline(
    asked: float | Samples | None, samples: Samples, runner: Runner, origins: Sequence[Origin]
) -> Baseline:
    coded = [own.owner.name for own in origins if own.looked_up]
    if asked is None and isinstance(samples.inputs, FeatureInputs):
        asked = own_rows(samples)
    if not isinstance(asked, Samples):
        if asked and (coded or not np.isfinite(asked)):
            cause = f"{coded[0]!r} is looked up, so it must be 0" if coded else "it is not finite"
            raise SurgeryError(f"The baseline cannot be {asked:g}: {cause}.")
        values = {own.site.name: np.array(asked or 0, own.site.dtype) for own in origins}
        words = samples.real_tokens(np.arange(1)) is not None
        return Baseline("a zero vector for each word" if words else f"{asked or 0:g}", values)

    if asked.lengths is not None or samples.lengths is not None:
        raise SurgeryError("Texts differ in length, so they have no mean. Leave out --baseline.")
    check_alike(asked, samples)
    if is_paired(asked, samples) and samples.take(np.arange(1)).keys() >= {
        o.site.name for o in origins
    }:
        return Baseline("each sample's own", paired=asked)
    return Baseline(f"the mean of {len(asked)} sample(s)", _means(runner, asked, origins))


def own_rows(samples: Samples) -> Samples:
    """As a table's baseline. A person aged 0 with no job is further from the data than any row."""
    if len(samples) < _MIN_ROWS:
        raise SurgeryError(
            f"The baseline comes from the samples, and {len(samples)} are too few. Give "
            f"{_MIN_ROWS}, or give --baseline a file of typical ones."
        )
    return samples


def check_alike(baseline: Samples, samples: Samples) -> None:
    one, other = (own.take(np.arange(1)) for own in (baseline, samples))
    if {n: x.shape for n, x in one.items()} != {n: x.shape for n, x in other.items()}:
        raise SurgeryError("The baseline's samples are not shaped like those that are explained.")


def is_paired(baseline: Samples, samples: Samples) -> bool:
    """Whether it has an array for each sample."""
    return type(baseline.inputs) is ArrayInputs and len(baseline) == len(samples) > 1


def _means(runner: Runner, samples: Samples, origins: Sequence[Origin]) -> dict[str, np.ndarray]:
    """Missing values are left out. Each mean is shaped like a batch of one."""
    runner, sites = replace(runner, source=samples), [own.site for own in origins]
    session = Session(cut(runner.model, [site.name for site in sites]))

    def sums(rows: np.ndarray) -> list[np.ndarray]:
        count, tensors = len(runner.survey.batching.filled(rows)), session.run(runner.feeds(rows))
        parts = (s.by_sample(t, count)[: len(rows)] for s, t in zip(sites, tensors, strict=True))
        return [np.stack([np.nansum(own, 0, np.float64), (own == own).sum(0)]) for own in parts]

    batches = runner.each_batch(sums, np.arange(len(samples)), "Averaging the baseline")
    totals = functools.reduce(lambda one, other: list(map(np.add, one, other)), batches)
    return {
        site.name: (total / np.maximum(count, 1)).astype(site.dtype)
        for site, (total, count) in zip(sites, totals, strict=True)
    }
