"""The steps that start most jobs."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from surgery.attribution.parts import PREDICTED
from surgery.concepts.readout import NONE, Readout
from surgery.concepts.rules import Rules
from surgery.concepts.scoring import Scoring, choose_readout
from surgery.data.edits import InputEdit
from surgery.data.labels import ABSENT, PRESENT
from surgery.data.samples import Samples
from surgery.errors import SurgeryError, unknown
from surgery.graph.cut import frontiers
from surgery.graph.functions import opened
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.graph.record import Switch, read_record, without_switches
from surgery.graph.sites import choose_sites, multiplies
from surgery.graph.walk import all_nodes
from surgery.runtime.runner import Runner
from surgery.runtime.workers import Progress, silent


def hidden_tensors(model: Model, named: Sequence[str]) -> list[str]:
    names = choose_sites(model, [named] if isinstance(named, str) else named)
    if not names:
        raise no_neurons(model)
    return names


def start_scanning(
    model: Model,
    samples: Samples,
    sites: Sequence[str],
    tensors: Sequence[str],
    memory: str | int | None,
    progress: Progress,
) -> tuple[Runner, dict[str, list[str]]]:
    """A runner for the sites, and their frontiers. `tensors` starts with the model's answer."""
    resumable = frontiers(model, sites)
    kept = (name for own in resumable.values() for name in own)
    return Runner.start(model, samples, [*tensors, *sites, *kept], memory, progress), resumable


def start_answering(
    model: Model,
    samples: Samples,
    scoring: Scoring,
    extra: Sequence[str],
    memory: str | int | None,
    progress: Progress,
    *,
    deciding: bool = True,
) -> tuple[Runner, Readout]:
    """A runner for the model's scores, and for the `extra` tensors."""
    found = scoring.locate(model)
    tensors = [
        found.tensor,
        *extra,
        *choose_sites(model),
    ]  # the sites tell how large a batch can be
    runner = Runner.start(model, samples, tensors, memory, progress)
    return choose_readout(runner, found, scoring, samples.inputs.vocabulary(), deciding=deciding)


def start_unswitched(
    model: Model,
    samples: Samples,
    scoring: Scoring | None,
    memory: str | int | None,
    progress: Progress = silent,
) -> tuple[Runner, Readout]:
    """The same for the model as it was before any switches, read as the file says."""
    original, scoring = opened(without_switches(model)), full_scoring(model, scoring)
    return start_answering(original, samples, scoring, (), memory, progress)


def full_scoring(model: Model, asked: Scoring | None) -> Scoring:
    """What was asked for, and otherwise what a switched file stores."""
    return (asked or Scoring()).over(read_record(model).scoring)


def scoring_to_explain(model: Model, asked: Scoring | None) -> Scoring:
    if asked and asked.cutoff is not None:
        raise SurgeryError("A score is explained, and not a decision. Leave out --cutoff.")
    return full_scoring(model, asked)


def explained_class(readout: Readout, asked: Scoring | None) -> int:
    if readout.kind == "embedding":
        raise SurgeryError(
            f"The output {readout.output!r} is an embedding, and has no class to explain. "
            "--scores regression --target N explains one of its values."
        )
    aimed = (asked and asked.target is not None) or readout.kind == "regression"
    return readout.target if aimed and readout.target is not None else PREDICTED


def laid_out(runner: Runner, names: Sequence[str], named: Sequence[str]) -> list[Site]:
    """The tensors that turned out to be sites. One that the user named has to be."""
    sites = runner.survey.sites
    for name in names if named else ():
        if name not in sites:
            raise SurgeryError(
                f"{name!r} cannot be a site: it does not hold floats for each sample. "
                "`surgery inspect` lists the sites."
            )
    if sites.keys().isdisjoint(names):
        raise no_neurons(runner.model)
    return [sites[name] for name in names if name in sites]


def files_read(*inputs: Model | Samples | InputEdit | Rules | None) -> tuple[Path, ...]:
    each = ((own.path,) if isinstance(own, Rules) else own.files for own in inputs if own)
    return tuple(itertools.chain(*each))


def require_switches(model: Model) -> dict[str, Switch]:
    switches = {switch.name: switch for switch in read_record(model).switches}
    if not switches:
        raise SurgeryError(f"{model.path.name} has no switches. `surgery inject` adds them.")
    return switches


def settable_switches(model: Model) -> list[str]:
    if not (names := [name for name, own in require_switches(model).items() if not own.baked]):
        raise SurgeryError(f"Every switch of {model.path.name} is baked, so none can be set.")
    return names


def positions(
    model: Model, states: Mapping[str, bool], *, baking: bool = False
) -> dict[Switch, int]:
    """Find the named switches, and the value that sets each to present (True) or absent."""
    switches = require_switches(model) if states else {}
    for name, state in states.items():
        if name not in switches:
            raise unknown("switch", name, switches, model.path.name)
        if not isinstance(state, bool | np.bool_):
            raise SurgeryError(f"Set {name!r} to True (present) or False (absent), not {state!r}.")
        if switches[name].baked and not baking:
            raise SurgeryError(f"{name!r} is baked into {model.path.name}, and cannot be set.")
    return {switches[name]: PRESENT if state else ABSENT for name, state in states.items()}


def true_classes(labels: Sequence[str], readout: Readout, count: int) -> np.ndarray:
    """From the samples' `label` column, with NONE where it is empty."""
    if not any(labels):
        return np.full(count, NONE)
    if readout.kind in ("regression", "embedding"):
        raise SurgeryError(f"--label needs a classifier, and the output is read as {readout.kind}.")
    numbers = {label: readout.class_of(label) for label in sorted(set(labels) - {""})}
    return np.array([numbers.get(label, NONE) for label in labels])


def check_finite(scores: np.ndarray, names: Sequence[str]) -> None:
    """A class may be ruled out with -inf, but some class must have a score."""
    if broken := np.flatnonzero(~np.isfinite(scores.max(axis=1))).tolist():
        raise SurgeryError(
            f"The model's scores are not finite for {len(broken)} sample(s), first for "
            f"{names[broken[0]]}. Check them for missing values, and the preprocessing."
        )


def no_neurons(model: Model) -> SurgeryError:
    for node in model.proto.graph.node:
        if sum(map(multiplies, all_nodes([node]))) > 1:
            return SurgeryError(
                f"The layers of {model.path.name} are inside the body of its {node.op_type} node, "
                "where they cannot be reached. Export it without that control flow."
            )
    return SurgeryError(
        f"{model.path.name} has no hidden neurons: no float tensor lies between two weighted "
        "layers, as in a tree ensemble or a linear model. `surgery audit`, `run` and "
        "`explain --method kernel-shap` still apply."
    )
