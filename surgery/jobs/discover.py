"""Propose concepts from samples that have no labels."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surgery.attribution.maps import by_channel
from surgery.concepts import discovery
from surgery.concepts import thresholds as limits
from surgery.concepts.readout import Readout
from surgery.concepts.scoring import Scoring
from surgery.data.samples import Samples
from surgery.data.writing import write_samples
from surgery.errors import SurgeryError
from surgery.files import PathLike, check_output
from surgery.graph.functions import opened
from surgery.graph.model import Model
from surgery.graph.record import without_switches
from surgery.jobs.common import (
    check_finite,
    files_read,
    full_scoring,
    hidden_tensors,
    laid_out,
    start_answering,
)
from surgery.jobs.setup import head, keep_neurons
from surgery.results import Result
from surgery.runtime.device import fitting_device
from surgery.runtime.workers import Progress, silent

MAX_COUNT = 50
_MIN_SAMPLES = 4 * limits.MIN_TO_INJECT


@dataclass(frozen=True, eq=False)
class Proposal:
    strengths: np.ndarray  # (samples,) from 0 to 1
    labels: np.ndarray  # (samples,) of PRESENT, ABSENT and UNKNOWN
    commonest: str  # predicted class, where it is present
    share: float  # of those samples that get that class

    def strongest(self, count: int) -> list[int]:
        return list(np.argsort(-self.strengths, kind="stable")[:count].tolist())


@dataclass(frozen=True, eq=False)
class Discovery(Result):
    readout: Readout
    samples: Samples
    site: str
    concepts: dict[str, Proposal]
    completeness: float | None  # see `concepts.discovery.completeness`

    def save(self, path: PathLike) -> Path:
        """The samples with each concept's labels and strengths: a .csv, or for arrays an .npz."""
        check_output(path := Path(path), self.files)
        labels = {name: own.labels for name, own in self.concepts.items()}
        numbers = {f"{name}_strength": own.strengths for name, own in self.concepts.items()}
        write_samples(self.samples, labels, numbers, path)
        return path


@fitting_device
def discover(
    model: Model,
    samples: Samples,
    count: int = 10,
    *,
    site: str | None = None,
    scoring: Scoring | None = None,
    seed: int = 0,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Discovery:
    """Factorise a site's channels into up to `count` parts. By default it is the head's input."""
    if not 1 <= count <= MAX_COUNT:
        raise SurgeryError(f"The number of concepts is from 1 to {MAX_COUNT}, and not {count}.")
    if len(samples) < max(_MIN_SAMPLES, 2 * count):
        least = max(_MIN_SAMPLES, 2 * count)
        raise SurgeryError(f"Finding concepts takes {least} samples, and there are {len(samples)}.")
    original, named = opened(without_switches(model)), [site] if site else []
    scoring, names = full_scoring(model, scoring), hidden_tensors(original, named)
    runner, readout = start_answering(original, samples, scoring, names, memory, progress)
    layer = by_channel(original, head(laid_out(runner, names, named))[0])
    runner, rows = runner.with_site(layer), np.arange(len(samples))
    values = keep_neurons(runner, [layer.name, readout.tensor], rows, copies=5)
    check_finite(values[readout.tensor], samples.names)
    readout = readout.fitted(values[readout.tensor], switching=False)
    classes = readout.decide(values[readout.tensor])

    fit = np.random.default_rng(seed).permutation(rows)[round(limits.HELD_OUT_SHARE * len(rows)) :]
    found = []
    for strengths in discovery.factorised(values[layer.name], fit, count, seed).T:
        labels = discovery.sides(strengths)
        if (having := classes[labels > 0]).size >= limits.MIN_TO_INJECT:
            ((commonest, times),) = Counter(having.tolist()).most_common(1)
            found.append(
                Proposal(strengths, labels, readout.classes[commonest], times / len(having))
            )
    if not found:
        raise SurgeryError(
            f"Nothing in {layer.name!r} tells these samples apart. Try another --site."
        )
    recovered = discovery.completeness(
        np.column_stack([own.strengths for own in found]), classes, fit, seed
    )
    concepts = {f"Concept{number}": own for number, own in enumerate(found, start=1)}
    return Discovery(
        readout, samples, layer.name, concepts, recovered, files=files_read(model, samples)
    )
