"""Describe a model from the file alone."""

from collections.abc import Mapping
from dataclasses import dataclass

from surgery.graph import signature
from surgery.graph.functions import opened
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.graph.record import Switch, read_record, without_switches
from surgery.graph.signature import Port
from surgery.graph.sites import choose_sites
from surgery.results import Result
from surgery.runtime.rehearsal import rehearse
from surgery.runtime.session import Session


@dataclass(frozen=True, eq=False)
class Inspection(Result):
    sha256: str
    inputs: list[Port]
    outputs: list[Port]
    sites: Mapping[str, Site | None]  # None where it takes real samples to tell the layout
    switches: tuple[Switch, ...]
    required: bool  # whether callers must give the switches


def inspect(model: Model) -> Inspection:
    """List the inputs, outputs, default sites and switches."""
    Session(model, optimise=False)  # a model that cannot run should say so here
    record, original = read_record(model), opened(without_switches(model))
    names = choose_sites(original)
    sites = rehearse(original, names)
    return Inspection(
        model.sha256,
        signature.inputs(model),
        signature.outputs(model),
        dict.fromkeys(names) if sites is None else sites,
        record.switches,
        record.required,
    )
