"""The switched file: its one writer, and the record in its metadata."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from surgery.errors import SurgeryError
from surgery.graph.edits import Edit, Move, Patch, Probe
from surgery.graph.fragment import remove
from surgery.graph.functions import opened, outline, restore
from surgery.graph.layout import Site
from surgery.graph.model import Model
from surgery.graph.splice import splice, unsplice, widest

KEY = "surgery"
FORMAT = 1
_SIDES = ("present", "absent")


@dataclass(frozen=True, eq=False)
class Switch:
    name: str
    method: str
    verdict: str
    edits: tuple[Edit, ...]  # at most one for each site
    baked: int = 0  # 1 or -1 if it is fixed at present or absent, and so has no input

    @property
    def input(self) -> str:
        return f"switch_{self.name}"

    @property
    def neurons(self) -> int:
        return sum(len(edit.neurons) for edit in self.edits)


@dataclass(frozen=True, eq=False)
class Record:
    """All that it takes to write a switched file from its original."""

    source_sha256: str
    switches: tuple[Switch, ...] = ()
    counted: tuple[str, int] | None = None  # an input and its sample axis
    required: bool = False  # the switches' inputs have no default
    preprocessing: dict[str, Any] = field(default_factory=dict)  # from samples to inputs
    scoring: dict[str, Any] = field(default_factory=dict)  # from outputs to decisions
    folded: str | None = None  # the original's calls, if writing had to inline them
    prefix: str = ""  # of the names that writing added
    probes: dict[str, Probe] = field(default_factory=dict)  # by concept
    padding: str | None = None  # the input that tells the probes which tokens are real


def probe_output(concept: str) -> str:
    return f"sees_{concept}"


def write_switches(original: Model, record: Record) -> Model:
    """Switches go in by name, so the order of injection leaves no trace."""
    switches = sorted(record.switches, key=lambda switch: switch.name)
    flat = opened(original)
    proto = flat.copy_proto()
    probes = dict(sorted(record.probes.items()))
    prefix = splice(
        proto.graph,
        {switch.input: switch.edits for switch in switches},
        record.counted,
        required=record.required,
        baked={switch.input: switch.baked for switch in switches},
        probes={probe_output(name): probe for name, probe in probes.items()},
        padding=record.padding,
    )
    parts = [*(edit for switch in switches for edit in switch.edits), *probes.values()]
    sites = widest(part.site for part in parts)
    fields = {
        "format": FORMAT,
        "source_sha256": record.source_sha256,
        "preprocessing": record.preprocessing,
        "scoring": record.scoring,
        "required": record.required,
        "counted": record.counted,
        "folded": None if flat is original else outline(original.proto),
        "prefix": prefix,
        "sites": [asdict(sites[name]) for name in sorted(sites)],
        "concepts": [_switch_to_json(switch) for switch in switches],
        "probes": {name: _probe_to_json(probe) for name, probe in probes.items()},
        "padding": record.padding,
    }
    proto.metadata_props.add(key=KEY, value=json.dumps(fields, allow_nan=False))
    return original.edited(proto)


def read_record(model: Model) -> Record:
    """A model without switches has an empty record."""
    if KEY not in model.metadata:
        return Record(model.sha256)
    try:
        fields = json.loads(model.metadata[KEY])
        if fields["format"] > FORMAT:
            raise SurgeryError(
                f"{model.path} has switches in format {fields['format']}, and this version reads "
                f"up to {FORMAT}. Upgrade onnx-surgery."
            )
        sites = {
            site["name"]: Site(**site | {key: tuple(site[key]) for key in ("shape", "pooled")})
            for site in fields["sites"]
        }
        return Record(
            fields["source_sha256"],
            tuple(_switch_from_json(concept, sites) for concept in fields["concepts"]),
            fields["counted"] and tuple(fields["counted"]),
            fields["required"],
            fields["preprocessing"],
            fields["scoring"],
            fields["folded"],
            fields["prefix"],
            {name: _probe_from_json(own, sites) for name, own in fields.get("probes", {}).items()},
            fields.get("padding"),
        )
    except (ValueError, TypeError, KeyError) as error:
        raise SurgeryError(
            f"The {KEY!r} entry in the metadata of {model.path} is damaged, or another program's."
        ) from error


def without_switches(model: Model) -> Model:
    record = read_record(model)
    if not record.switches:
        return model
    proto = model.copy_proto()
    ports = [*(switch.input for switch in record.switches), *map(probe_output, record.probes)]
    unsplice(proto.graph, ports, record.prefix)
    if record.folded:
        restore(proto, record.folded)
    remove(proto.metadata_props, [entry.key == KEY for entry in proto.metadata_props])
    return model.edited(proto)


def with_defaults(model: Model, *, unbaked: bool = False) -> Model:
    """The same switches, as inputs that may be left out."""
    record = read_record(model)
    if not record.required and not (unbaked and any(s.baked for s in record.switches)):
        return model
    switches = tuple(replace(s, baked=0) if unbaked else s for s in record.switches)
    relaxed = replace(record, required=False, switches=switches)
    return write_switches(without_switches(model), relaxed)


def _switch_to_json(switch: Switch) -> dict[str, Any]:
    return {
        "name": switch.name,
        "method": switch.method,
        "verdict": switch.verdict,
        "baked": switch.baked,
        "neurons": {edit.site.name: edit.neurons.tolist() for edit in switch.edits},
        "values": {edit.site.name: _values_to_json(edit) for edit in switch.edits},
    }


def _values_to_json(edit: Edit) -> dict[str, Any]:
    if isinstance(edit, Move):
        vectors = {"weights": edit.weights.tolist(), "direction": edit.direction.tolist()}
        return vectors | {"gates": edit.gates, "targets": edit.targets}
    return {
        side: [None if math.isnan(value) else value for value in values]
        for side, values in zip(_SIDES, edit.values.tolist(), strict=True)
    }


def _switch_from_json(fields: dict[str, Any], sites: dict[str, Site]) -> Switch:
    def edit(site: str, neurons: list[int]) -> Edit:
        own = fields["values"][site]
        if "direction" in own:
            vectors = np.array([own["weights"], own["direction"]], np.float32)
            return Move(sites[site], vectors[0], vectors[1], own["gates"], own["targets"])
        values = np.array([own[side] for side in _SIDES], np.float32)
        return Patch(sites[site], np.array(neurons, np.intp), values)

    edits = tuple(edit(*pair) for pair in fields["neurons"].items())
    return Switch(fields["name"], fields["method"], fields["verdict"], edits, fields["baked"])


def _probe_to_json(probe: Probe) -> dict[str, Any]:
    layers = [{"weights": w.tolist(), "biases": b.tolist()} for w, b in probe.layers]
    return {"site": probe.site.name, "layers": layers, "last": probe.last}


def _probe_from_json(fields: dict[str, Any], sites: dict[str, Site]) -> Probe:
    layers = (
        (np.array(layer["weights"], np.float32), np.array(layer["biases"], np.float32))
        for layer in fields["layers"]
    )
    return Probe(sites[fields["site"]], tuple(layers), fields["last"])
