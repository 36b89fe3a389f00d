"""Where each input first is a float tensor, and so can be differentiated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surgery.attribution.answer import samples_first
from surgery.autodiff import engine
from surgery.autodiff.builder import Value
from surgery.data.text import steering
from surgery.errors import SurgeryError
from surgery.graph import signature, walk
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.runtime.runner import Runner


def float_origins(model: Model, types: Mapping[str, np.dtype], end: str) -> dict[str, str]:
    """For each such tensor, its input: itself, or the ids or category that it is looked up by."""
    graph, found = model.proto.graph, dict[str, str]()
    data = {name for name in walk.variable(graph) if _is_float(types, name)}
    ports = signature.inputs(model)
    skipped = steering({port.name: port.shape for port in ports})
    for port in (port for port in ports if port.name not in skipped):
        steps, live = engine.path(graph.node, [port.name], [end])
        coded = {port.name} & live
        for node in steps:
            # Lengths or indexes that only steer a node with other data are no features.
            read = set(engine.followed(node))
            if read & coded and not read & data:
                coded |= live.intersection(node.output)
        found |= dict.fromkeys(sorted(coded & data), port.name)
    return found


def _is_float(types: Mapping[str, np.dtype], name: str) -> bool:
    return name in types and types[name].kind == "f"


@dataclass(frozen=True)
class Origin:
    """A tensor to differentiate to, and what its attribution is given for and shaped like."""

    site: Site
    owner: Site  # its input, or the site itself

    @property
    def looked_up(self) -> bool:
        return self.site.name != self.owner.name

    def grouped(self, x: Value) -> Value:
        """From its own shape to its input's, samples first, with a last axis for the rest."""
        shape = x.op.shape(self.first(x.op.value(self.owner.name), self.owner))
        return x.op.Reshape(self.first(x, self.site), x.op.Concat(shape, [-1], axis=0))

    def ungrouped(self, x: Value) -> Value:
        shape = x.op.shape(self.first(x.op.value(self.site.name), self.site))
        return self.first(x.op.Reshape(x, shape), self.site, undo=True)

    @staticmethod
    def first(x: Value, layout: Site, *, undo: bool = False) -> Value:
        return samples_first(x, layout.sample_axis, len(layout.shape), undo=undo)


def laid_out(runner: Runner, owners: Mapping[str, str]) -> list[Origin]:
    feeds = runner.feeds(np.arange(1))
    inputs = {
        name: Site(name, own.dtype.name, own.shape, runner.survey.batching.axes[name])
        for name, own in feeds.items()
    }
    sites = runner.survey.sites | inputs
    for name in (name for name in owners if name not in sites or sites[name].merge):
        raise SurgeryError(
            f"The samples do not lie along an axis of their own in {name!r}. Name another tensor "
            "to explain with --site: `surgery inspect` lists them."
        )
    return [Origin(sites[name], sites[owner]) for name, owner in owners.items()]


def check_shapes(origins: Sequence[Origin], dims: Mapping[str, tuple[int, ...]]) -> None:
    """Each element of an input must have its own run of the tensor that it becomes."""

    def lengths(site: Site) -> list[int]:
        return [n for axis, n in enumerate(dims[site.name]) if axis != site.sample_axis and n > 1]

    for own in origins:
        if lengths(own.site)[: len(wanted := lengths(own.owner))] != wanted:
            raise SurgeryError(
                f"{own.site.name!r} cannot be traced back to the elements of {own.owner.name!r}. "
                "Name a tensor to explain with --site: `surgery inspect` lists them."
            )
