"""Score every neuron of a model for several concepts, within the memory budget."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from surgery.concepts.cuda_kernel import overlap_on_gpu
from surgery.concepts.kinds import Metric
from surgery.concepts.overlap import BYTES_PER_NEURON, Histograms
from surgery.concepts.passes import PIECE, Pass, Piece, plan_passes
from surgery.concepts.ranks import rank_scores
from surgery.errors import SurgeryError
from surgery.graph.cut import cut
from surgery.graph.layout import Site
from surgery.runtime import cuda
from surgery.runtime.checkpoint import Checkpoint, room_on_disk
from surgery.runtime.memory import Budget
from surgery.runtime.runner import Runner
from surgery.runtime.session import Session
from surgery.runtime.workers import cores, in_parallel

# Up to _ONE_CHUNK samples are scored together, and no histogram outlives its piece. More go in
# chunks. Neither number depends on the budget, so that the scores do not either.
_ONE_CHUNK, _CHUNK = 512, 128
# Writing a sample's checkpoint to disk beats running it again if the model is this much larger.
_WEIGHTS_PER_BYTE = 50
_BATCHES_ON_GPU = 16  # a pass holds this much more than a batch, and so shrinks with it


@dataclass(frozen=True)
class Neuron:
    site: str
    index: int  # in the flattened site
    score: float


def best_neurons(scores: Mapping[str, np.ndarray], count: int) -> list[Neuron]:
    """The top of some sites' scores, leaving out zeros. Ties go to the later site."""
    found = []
    for site, values in reversed(list(scores.items())):
        top = np.argpartition(-values, min(count, len(values)) - 1)[:count]
        found += [Neuron(site, int(i), float(values[i])) for i in np.sort(top) if values[i]]
    return sorted(found, key=lambda neuron: -neuron.score)[:count]


def score_sites(
    runner: Runner,
    frontiers: Mapping[str, list[str]],
    weights: np.ndarray,
    metric: Metric = "overlap",
) -> dict[str, np.ndarray]:
    """Give (concepts, neurons) scores for each site, from (concepts, samples) weights.

    `frontiers` has the sites as its keys; see `graph.cut.frontiers`.
    """
    sites = [site for name, site in runner.survey.sites.items() if name in frontiers]
    rows = np.flatnonzero(weights.any(axis=0))
    scores = {site.name: np.empty((len(weights), site.size), np.float32) for site in sites}
    if passes := _passes_on_gpu(runner, sites, len(rows), metric):
        assert runner.model.gpu
        with cuda.using(runner.model.gpu.index) as cupy:
            resident = cupy.empty((len(rows), max(step.width for step in passes)), np.float32)
        scan = _Scan(runner, metric, weights, [rows], scores, resident, Checkpoint(on_disk=False))
        for step in passes:
            scan.run(step, [])
        return scores

    runner = replace(runner, model=replace(runner.model, gpu=None))
    together = len(rows) <= _ONE_CHUNK or metric != "overlap"  # ranks need all samples at once
    chunks = np.array_split(rows, 1 if together else -(-len(rows) // _CHUNK))

    kept = len(weights) * BYTES_PER_NEURON if len(chunks) > 1 else 0
    budget = runner.spare.less(sum(array.nbytes for array in scores.values()))
    budget = budget.less(cores() * PIECE * BYTES_PER_NEURON)
    store, checkpoints, budget = _checkpoints(runner, frontiers, rows, budget)
    passes = plan_passes(sites, 4 * len(chunks[0]) + kept, checkpoints, budget)
    # Rows an odd number of cache lines long do not compete for the same cache sets.
    lines = max(step.width for step in passes) // 16 + 1 | 1
    buffer = np.empty((len(chunks[0]), 16 * lines), np.float32)
    scan = _Scan(runner, metric, weights, chunks, scores, buffer, store)
    for step in passes:
        scan.run(step, frontiers[step.checkpoint] if step.checkpoint else [])
    return scores


def _passes_on_gpu(runner: Runner, sites: list[Site], samples: int, metric: Metric) -> list[Pass]:
    """There a pass holds all the samples. None if the scan has to run on the CPU."""
    gpu = runner.model.gpu
    if (
        not gpu
        or metric != "overlap"
        or any(own.dtype == object for own in runner.feeds(np.arange(1)).values())
    ):
        return []
    room = min(cuda.free_bytes(gpu.index) / 2, _BATCHES_ON_GPU * gpu.batch_bytes)
    try:
        return plan_passes(sites, 4 * samples, (), Budget(int(room), 0))
    except SurgeryError:  # too many passes
        return []


def _checkpoints(
    runner: Runner, frontiers: Mapping[str, list[str]], rows: np.ndarray, budget: Budget
) -> tuple[Checkpoint, set[str], Budget]:
    """Where to keep them, the sites at which they are worth it, and the memory that is left."""
    dtypes = runner.survey.dtypes
    sizes = {
        name: runner.kept_bytes(tensors, rows)
        for name, tensors in frontiers.items()
        if all(tensor in dtypes and not dtypes[tensor].hasobject for tensor in tensors)
    }
    in_memory = budget.free / 5
    on_disk = min(room_on_disk(), len(rows) * runner.weight_bytes / _WEIGHTS_PER_BYTE)
    sizes = {name: size for name, size in sizes.items() if size <= max(in_memory, on_disk)}
    largest = max(sizes.values(), default=0)
    spills = largest > in_memory
    return Checkpoint(on_disk=spills), set(sizes), budget if spills else budget.less(largest)


@dataclass
class _Scan:
    runner: Runner
    metric: Metric
    weights: np.ndarray
    chunks: list[np.ndarray]
    scores: dict[str, np.ndarray]
    buffer: np.ndarray  # one chunk's activations for one pass, on the model's device
    checkpoint: Checkpoint
    done: float = 0

    def run(self, step: Pass, saved: Sequence[str]) -> None:
        *starts, width = itertools.accumulate(map(len, step.pieces), initial=0)
        columns = dict(zip(step.pieces, starts, strict=True))
        sites = list(dict.fromkeys(piece.site for piece in step.pieces))
        given = self.checkpoint.dtypes
        session = Session(cut(self.runner.model, [*sites, *saved], given))
        spans = [_span(site, columns) for site in sites]
        unfinished: dict[tuple[Piece, int], Histograms] = {}

        def fill(batch: np.ndarray, chunk: np.ndarray) -> None:
            places = np.searchsorted(chunk, batch)
            feeds = self.checkpoint.load(int(batch[0])) if given else self.runner.feeds(batch)
            with session.resident(feeds) as tensors:
                for site, tensor, (source, target) in zip(sites, tensors, spans, strict=False):
                    self.buffer[places, target] = self.runner.neurons(site, tensor, batch)[
                        :, source
                    ]
                if saved:
                    kept = dict(zip(saved, tensors[len(sites) :], strict=True))
                    self.checkpoint.save(int(batch[0]), kept)

        def score(piece: Piece, chunk: np.ndarray) -> None:
            for concept, weights in enumerate(self.weights):
                scores = self.scores[piece.site][concept, piece.start : piece.stop]
                if self.metric != "overlap":
                    ranked = rank_scores(self.buffer, weights[chunk], columns[piece], len(piece))
                    scores[:] = ranked[self.metric]
                    continue
                histograms = unfinished.pop((piece, concept), None) or Histograms(len(piece))
                histograms.add(self.buffer, weights[chunk], columns[piece])
                if chunk is self.chunks[-1]:
                    scores[:] = histograms.scores()
                else:
                    unfinished[piece, concept] = histograms

        share = width / sum(s.shape[1] for s in self.scores.values()) / len(self.chunks) / 2
        for chunk in self.chunks:
            batches = self.runner.batches(chunk)
            for _ in in_parallel(partial(fill, chunk=chunk), batches, self.runner.threads):
                self._advance(share / len(batches))
            if gpu := self.runner.model.gpu:
                with cuda.using(gpu.index) as cupy:
                    found = np.stack(
                        [
                            overlap_on_gpu(cupy, self.buffer, own[chunk], width)
                            for own in self.weights
                        ]
                    )
                for site, (source, target) in zip(sites, spans, strict=True):
                    self.scores[site][:, source] = found[:, target]
                self._advance(share)
                continue
            for _ in in_parallel(partial(score, chunk=chunk), step.pieces):
                self._advance(share / len(step.pieces))

    def _advance(self, share: float) -> None:
        self.done += share
        self.runner.progress("Scoring neurons", min(self.done, 1))


def _span(site: str, columns: Mapping[Piece, int]) -> tuple[slice, slice]:
    """Which of a site's neurons a pass takes, and where they go in its buffer."""
    own = [piece for piece in columns if piece.site == site]
    start, stop = own[0].start, own[-1].stop
    return slice(start, stop), slice(columns[own[0]], columns[own[0]] + stop - start)
