"""Work out what kind of output a model has, from what the user, the graph and the config say."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, get_args

import numpy as np

from surgery.concepts.kinds import EXCLUSIVE, INDEPENDENT, Kind
from surgery.concepts.readout import Readout
from surgery.errors import SurgeryError, unknown
from surgery.graph.classes import declared_classes
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.graph.scores import Detections, LastToken, Scores, find_scores
from surgery.runtime.runner import Runner

_DETECTOR_CUTOFF = 0.25  # Ultralytics' default
_ASSUMED = "assumed; --scores sets it"
_EMBEDDING_NAMES = ("embed", "hidden", "pooler", "feature")
_CONFIG_KINDS: dict[str, Kind] = {
    "multi_label_classification": "multi-label",
    "regression": "regression",
    "single_label_classification": "logits",
}


@dataclass(frozen=True)
class Scoring:
    """How to read the model's output. What is left out is taken from the model."""

    output: str | None = None
    kind: Kind | None = None
    target: str | int | None = None  # a class, by name or number
    cutoff: float | None = None
    classes: Sequence[str] | None = None

    def over(self, stored: dict[str, Any]) -> "Scoring":
        """Fill the gaps from a switched file, unless it was about another output or kind."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        if any(given.get(key, stored.get(key)) != stored.get(key) for key in ("output", "kind")):
            return self
        if "target" in given:  # the stored cutoff was for the stored target
            stored = stored | {"cutoff": None}
        return Scoring(**stored | given)

    def locate(self, model: Model) -> Scores:
        if self.kind is not None and self.kind not in get_args(Kind):
            raise unknown("kind of scores", self.kind, get_args(Kind))
        found = find_scores(model, self.output)
        fitting = {"softmax": EXCLUSIVE, "sigmoid": ("sigmoid", "multi-label"), None: ()}
        if self.kind is None or self.kind in fitting[found.squash]:
            return found
        return replace(found, tensor=found.final, squash=None)


def stored_form(readout: Readout) -> dict[str, Any]:
    """What a switched file needs in order to be read the same way on its own."""
    numbered = readout.columns == tuple(map(str, range(len(readout.columns))))
    named = not numbered and readout.kind != "next-token"  # the tokenizer has those names
    classes = list(readout.columns) if named else None
    return asdict(Scoring(readout.output, readout.kind, readout.target, readout.cutoff, classes))


def choose_readout(
    runner: Runner,
    found: Scores,
    scoring: Scoring,
    vocabulary: Sequence[str] = (),
    *,
    deciding: bool = True,
) -> tuple[Runner, Readout]:
    """Gives the runner back able to gather the scores into one row for each sample.

    A job that is not `deciding` may ask about either side of one sigmoid.
    """
    site = runner.survey.sites.get(found.tensor)
    if site is None:
        raise SurgeryError(
            f"The output {found.output!r} is not a tensor with scores for each sample. "
            "Choose another with --output, or export the model with its logits."
        )
    kind, source = (
        (scoring.kind, "as set, here or in the file")
        if scoring.kind
        else _infer(runner, found, site)
    )
    declared = list(scoring.classes or declared_classes(runner.model))
    site = _gathered(site, kind, len(declared), runner.model)
    if (kind == "sigmoid") != (site.size == 1) and kind in (*EXCLUSIVE, "sigmoid"):
        raise SurgeryError(
            f"The output {found.output!r} has {site.size} value(s) for each sample, which cannot "
            f"be read as {kind}. Say what it is with --scores."
        )

    count = 2 if kind == "sigmoid" else site.size
    if scoring.classes and len(declared) != count:
        raise SurgeryError(f"{len(declared)} classes were named, and the model has {count}.")
    if kind == "next-token" and not scoring.classes:
        declared = [*vocabulary[:count], *map(str, range(len(vocabulary), count))]
    if kind == "regression" and count == 1:
        declared = declared if len(declared) == 1 else [found.output]
    columns = tuple(declared if len(declared) == count else map(str, range(count)))
    squashed = kind == "detector" or (kind == "probabilities" and not found.squash)
    readout = Readout(found.output, found.tensor, kind, source, columns, squashed)
    return runner.with_site(site), _aimed(readout, scoring, deciding)


def _infer(runner: Runner, found: Scores, site: Site) -> tuple[Kind, str]:
    model, name = runner.model, found.output.lower()
    config = model.config()
    architectures = "".join(config.get("architectures") or ())
    if model.metadata.get("task") in ("detect", "segment", "pose", "obb"):
        return "detector", "from the metadata"
    if any(word in name for word in _EMBEDDING_NAMES) and found.squash != "softmax":
        return "embedding", "from its name"
    if not site.flat:
        if "CausalLM" in architectures or "LMHead" in architectures:
            return "next-token", "from config.json"
        tokens = runner.source.real_tokens(np.arange(1)) is not None
        if tokens and len(site.shape) == 3 and "logit" in name and not architectures:
            return "next-token", _ASSUMED
        raise SurgeryError(
            f"The output {found.output!r} has more than one row of values for each sample. Say "
            "what it is with --scores next-token, embedding or detector, or give another --output."
        )
    if found.squash == "softmax":
        return "probabilities", "from the graph"
    if found.squash == "sigmoid":
        return ("sigmoid" if site.size == 1 else "multi-label"), "from the graph"
    if config.get("problem_type") in _CONFIG_KINDS:
        return _CONFIG_KINDS[config["problem_type"]], "from config.json"
    answers = runner.survey.answers
    kind: Kind = "logits"
    if site.size == 1:
        kind = "sigmoid" if "logit" in name else "regression"
    elif answers.min() >= 0 and np.allclose(answers.sum(axis=1), 1, atol=1e-2):
        kind = "probabilities"
    return kind, _ASSUMED


def _gathered(site: Site, kind: Kind, classes: int, model: Model) -> Site:
    """The site, with whatever axis of tokens or boxes this kind has gathered up."""
    rest = [axis for axis in range(len(site.shape)) if axis != (site.sample_axis or 0)]
    if site.flat and kind != "detector":
        return site
    if len(rest) == 2 and kind in ("next-token", "embedding"):
        shape = (1, 1, site.shape[-1])
        layout = LastToken if kind == "next-token" else Site
        return layout(site.name, site.dtype, shape, site.sample_axis, (rest[0],))
    if len(rest) == 2 and kind == "detector":
        rows, columns = site.shape[-2:]
        boxes_last = 2 in site.pooled or (1 not in site.pooled and columns > rows)
        width = rows if boxes_last else columns
        decided = model.metadata.get("end2end") == "True" or classes > 2
        detections = Detections(
            site.name, site.dtype, (1, 1, 1), site.sample_axis, (1,), boxes_last=boxes_last
        )
        if not boxes_last and width == 6 and decided and classes:
            return replace(detections, shape=(1, 1, classes), style="decided")
        if not boxes_last and width != 4 + classes and width > 5:
            return replace(
                detections, shape=(1, 1, min(classes or width, width - 5)), style="object"
            )
        if width > 4:
            return replace(detections, shape=(1, 1, min(classes or width, width - 4)))
    raise SurgeryError(f"The shape of the output {site.name!r} does not fit the kind {kind}.")


def _aimed(readout: Readout, scoring: Scoring, deciding: bool) -> Readout:
    """Add the target and the cutoff."""
    kind, columns, cutoff = readout.kind, readout.columns, scoring.cutoff
    target = None if scoring.target is None else _column(scoring.target, columns)
    if kind == "embedding" and (target, cutoff) != (None, None):
        raise SurgeryError("An embedding has no classes, so --target and --cutoff do not apply.")
    if cutoff is not None and not (np.isfinite(cutoff) if kind == "regression" else 0 < cutoff < 1):
        wanted = "a number" if kind == "regression" else "a probability, between 0 and 1"
        raise SurgeryError(f"The cutoff must be {wanted}, not {cutoff:g}.")
    if kind == "sigmoid" and deciding:
        if target == 0:
            raise SurgeryError(f"One sigmoid is about {columns[1]!r}. Leave out --target.")
        target = 1
    if target is None and (kind == "regression" or (cutoff and kind not in INDEPENDENT)):
        if len(columns) > (1 if kind == "regression" else 2):
            raise SurgeryError(f"The output has {len(columns)} values. Choose one with --target.")
        target = len(columns) - 1
    default = _DETECTOR_CUTOFF if kind == "detector" else None
    return replace(readout, target=target, cutoff=default if cutoff is None else cutoff)


def _column(target: str | int, columns: tuple[str, ...]) -> int:
    if target in columns:
        return columns.index(target)
    if str(target).isdecimal() and int(target) < len(columns):
        return int(target)
    raise unknown("class", str(target), columns)
