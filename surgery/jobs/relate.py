"""Find which concepts the model works out from which."""

from collections.abc import Sequence
from dataclasses import replace

from surgery.concepts import relations
from surgery.concepts.relations import Relations
from surgery.concepts.scoring import Scoring
from surgery.data.samples import Samples
from surgery.errors import SurgeryError
from surgery.graph.model import Model
from surgery.jobs.common import files_read
from surgery.jobs.setup import divided, open_bench
from surgery.runtime.device import fitting_device
from surgery.runtime.workers import Progress, silent


@fitting_device
def relate(
    model: Model,
    samples: Samples,
    *,
    sites: Sequence[str] = (),
    scoring: Scoring | None = None,
    seed: int = 0,
    memory: str | int | None = None,
    progress: Progress = silent,
) -> Relations:
    """Switch each concept both ways, and see whether the model's perception of the others follows.

    De Sousa Ribeiro and Leite (2025), "On Modifying the Perception of a Neural Network".
    """
    if len(samples.concepts) < 2:
        raise SurgeryError("A relation takes two concepts. Give --concept at least twice.")
    bench, labels = open_bench(model, samples, sites, scoring, memory, progress)
    found = relations.relate(bench, divided(bench, labels, seed))
    return replace(found, files=files_read(model, samples))
