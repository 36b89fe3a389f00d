"""Read any kind of output as a choice among classes, so that one method serves them all."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from surgery.concepts import thresholds as limits
from surgery.concepts.kinds import EXCLUSIVE, INDEPENDENT, Kind
from surgery.data.labels import PRESENT, WORDS, plain_word
from surgery.errors import SurgeryError, unknown

NONE = -1  # in place of a class that is not known

_TINY = 1e-7  # what float32 can tell from a probability of 1
_ALL_SETS = 10  # labels up to which every set of them is a class
_MAX_SETS = 20_000
_SPREAD_SAMPLES = 1000
_SAMPLES_PER_CLUSTER, _MAX_CLUSTERS = 25, 8


@dataclass(frozen=True, eq=False)
class Readout:
    output: str
    tensor: str
    kind: Kind
    source: str  # how the kind is known
    columns: tuple[str, ...]  # names for `values`
    squashed: bool = False  # the tensor already holds probabilities
    target: int | None = None  # the one column that the decision is about
    cutoff: float | None = None
    median: bool = False  # nobody gave that, so it is the samples' median
    classes: tuple[str, ...] = ()  # names for `decide`; set by `fitted`
    basis: np.ndarray | None = None  # (classes, columns): sets of labels, or centres of clusters

    def values(self, scores: np.ndarray) -> np.ndarray:
        """What the model says, as (samples, columns): probabilities, or else the plain numbers."""
        if self.kind in EXCLUSIVE:
            return _softmax(self._raw(scores), 1)
        if self.kind in INDEPENDENT:
            yes: np.ndarray = scores if self.squashed else np.exp(-np.logaddexp(0, -scores))
            return np.hstack([1 - yes, yes]) if self.kind == "sigmoid" else yes
        return scores

    def probabilities(self, scores: np.ndarray, temperature: float = 1) -> np.ndarray:
        """(samples, classes)."""
        return _softmax(self._logits(scores), temperature)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        classes: np.ndarray = self._logits(scores).argmax(axis=1)
        return classes

    def shortfall(self, scores: np.ndarray, label: int) -> np.ndarray:
        """What a class's logit lacks to be each sample's decision."""
        logits = self._logits(scores)
        return np.asarray(logits.max(axis=1) - logits[:, label])

    def temperature(self, scores: np.ndarray, confidence: float) -> float:
        """The temperature at which the median sample's class has about this probability."""
        logits, low, high = self._logits(scores), -40.0, 40.0
        for _ in range(9):  # bisection on its logarithm, as a regression can be on any scale
            middle = (low + high) / 2
            surer = np.median(_softmax(logits, 2**middle).max(axis=1)) > confidence
            low, high = (middle, high) if surer else (low, middle)
        return float(2**low)

    def distance(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """How far each output moved: in probability, in a regression's units, or by cosine."""
        if self.kind == "embedding":
            return np.asarray(1 - (_unit(before) * _unit(after)).sum(axis=1))
        moved = np.abs(self.values(after) - self.values(before))
        if self.target is not None:
            return np.asarray(moved[:, self.target])
        return np.asarray(moved.sum(axis=1) / 2 if self.kind in EXCLUSIVE else moved.max(axis=1))

    def outcomes(self, scores: np.ndarray) -> np.ndarray:
        """What effects are measured on: `values`, but for an embedding which cluster it is in."""
        if self.kind == "embedding":
            return np.asarray(np.eye(len(self.classes), dtype=np.float32)[self.decide(scores)])
        return self.values(scores)

    @property
    def outcome_names(self) -> tuple[str, ...]:
        return self.classes if self.kind == "embedding" else self.columns

    def holds(self, scores: np.ndarray) -> np.ndarray:
        """Shaped like `outcomes`: which of them each sample's decision includes."""
        if self.target is None and self.kind in INDEPENDENT:
            return np.asarray(self._raw(scores) > self._threshold())
        decided, columns = self.decide(scores)[:, np.newaxis], np.arange(len(self.outcome_names))
        return np.asarray(
            decided == columns if self.target is None else (decided == 1) & (columns == self.target)
        )

    def margin(self, scores: np.ndarray) -> float:
        """How far an outcome may move and still count as staying.

        It shrinks with the outcomes' own spread, or no effect on a rare event could ever exceed it.
        """
        outcomes = self.outcomes(scores[:: -(-len(scores) // _SPREAD_SAMPLES)])
        spreads = outcomes.std(axis=0, dtype=np.float64)
        spread = spreads.max() if self.target is None else spreads[self.target]
        margin = float(limits.MARGIN_OF_SPREAD * spread)
        least, most = (
            (0, np.inf) if self.kind == "regression" else (limits.LEAST_MARGIN, limits.MARGIN)
        )
        return float(np.clip(margin, least, most))

    def class_of(self, label: str) -> int:
        """A label is a class's name in any letter case, its number, or yes or no if there are two.

        One that no sample was given has the number past the last class.
        """
        if label in self.classes:
            return self.classes.index(label)
        word, columns = plain_word(label), [plain_word(name) for name in self.columns]
        if word in columns:
            column = columns.index(word)
        elif word.isdecimal() and int(word) < len(columns):
            column = int(word)
        elif WORDS.get(word) and len(self.classes) == 2:
            return int(WORDS[word] == PRESENT)
        else:
            error = unknown("class", label, self.columns, "the model")
            raise SurgeryError(f"{error} --classes names the model's classes.")
        if self.target is not None:
            return int(column == self.target)
        if self.basis is None:
            return column
        name = self.columns[column]
        return self.classes.index(name) if name in self.classes else len(self.classes)

    def fitted(self, scores: np.ndarray, *, switching: bool = True) -> "Readout":
        """Settle the classes, which for some kinds follow from the samples' scores."""
        if self.kind == "sigmoid":
            return replace(self, classes=self.columns)
        if self.kind == "regression" and self.target is not None:
            cutoff = (
                float(np.median(scores[:, self.target])) if self.cutoff is None else self.cutoff
            )
            classes = f"up to {cutoff:g}", f"over {cutoff:g}"
            return replace(self, cutoff=cutoff, median=self.cutoff is None, classes=classes)
        if self.target is not None:
            name = self.columns[self.target]
            return replace(self, classes=(f"not {name}", name))
        if self.kind in INDEPENDENT:
            sets = _label_sets(self._raw(scores) > self._threshold(), switching)
            names = ("+".join(itertools.compress(self.columns, own)) or "none" for own in sets)
            return replace(self, classes=tuple(names), basis=sets.astype(np.float32))
        if self.kind == "embedding":
            centres = _clusters(_unit(scores))
            names = (f"cluster {n}" for n in range(len(centres)))
            return replace(self, classes=tuple(names), basis=centres)
        return replace(self, classes=self.columns)

    def _raw(self, scores: np.ndarray) -> np.ndarray:
        if not self.squashed:
            return scores
        if self.kind in EXCLUSIVE:
            return np.asarray(np.log(np.maximum(scores, np.finfo(np.float32).tiny)))
        return _logit(scores)

    def _threshold(self) -> float:
        if self.kind == "regression":
            return self.cutoff or 0
        return 0 if self.cutoff is None else float(_logit(np.array(self.cutoff)))

    def _logits(self, scores: np.ndarray) -> np.ndarray:
        raw = self._raw(scores)
        if self.target is not None:
            yes = raw[:, 0 if self.kind == "sigmoid" else self.target] - self._threshold()
            if self.kind in EXCLUSIVE:
                yes -= np.logaddexp.reduce(np.delete(raw, self.target, axis=1), axis=1)
            return np.stack([np.zeros_like(yes), yes], axis=1)
        if self.basis is not None:
            points = _unit(raw) if self.kind == "embedding" else raw - self._threshold()
            return np.asarray(points @ self.basis.T)
        return raw


def _softmax(logits: np.ndarray, temperature: float) -> np.ndarray:
    odds: np.ndarray = logits - logits.max(axis=1, keepdims=True)
    odds *= np.float32(1 / temperature)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def _logit(probability: np.ndarray) -> np.ndarray:
    clipped = np.clip(probability, _TINY, 1 - _TINY)
    return np.asarray(np.log(clipped) - np.log1p(-clipped))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30))


def _label_sets(answers: np.ndarray, switching: bool) -> np.ndarray:
    """The sets that were seen and, for a switch, those one label away: any change then shows."""
    labels = answers.shape[1]
    if labels <= _ALL_SETS:
        return np.asarray(np.arange(2**labels)[:, np.newaxis] >> np.arange(labels) & 1, bool)
    seen: np.ndarray = np.unique(answers, axis=0)
    if not switching:
        return seen
    if len(seen) * labels > _MAX_SETS:
        raise SurgeryError(
            f"The samples get {len(seen)} different sets of the {labels} labels, too many to judge "
            "a switch on. Choose one label with --target."
        )
    near = seen[:, np.newaxis] ^ np.eye(labels, dtype=bool)
    return np.asarray(np.unique(np.vstack([seen, *near]), axis=0))


def _clusters(points: np.ndarray) -> np.ndarray:
    """Spherical k-means, from evenly spaced samples."""
    count = int(np.clip(len(points) // _SAMPLES_PER_CLUSTER, 2, _MAX_CLUSTERS))
    centres = points[np.linspace(0, len(points) - 1, count).astype(int)]
    for _ in range(20):
        members = (points @ centres.T).argmax(axis=1) == np.arange(count)[:, np.newaxis]
        centres = _unit(members.astype(np.float32) @ points + 1e-6 * centres)
    return np.asarray(centres)
