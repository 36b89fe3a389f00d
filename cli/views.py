"""How each result reads, as text and as JSON."""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surgery.errors import listed
from surgery.report.figures import readout_line

from .fields import readout_fields
from .finding_views import finding_fields, finding_lines
from .terminal import View, table

if TYPE_CHECKING:
    import surgery

_PAGE = 10_000  # rows that are aligned together, under one header


def injection(result: surgery.Injection) -> View:
    def fields() -> dict[str, Any]:
        return {
            "concepts": [finding_fields(finding) for finding in result.concepts.values()],
            "scores": readout_fields(result.readout),
            "probes": result.probes,
            "file": result.path and str(result.path),
        }

    def lines() -> Iterator[str]:
        yield readout_line(result.readout)
        for finding in result.concepts.values():
            yield ""
            yield from finding_lines(finding)
        if result.path:
            inputs = (f.switch.input for f in result.concepts.values() if f.switch)
            yield from ("", f"{_wrote(result.path)}, with the new inputs {listed(inputs)}.")
        if result.probes:
            rows = ((f"sees_{name}", f"{share:.1%}") for name, share in result.probes.items())
            yield from table(("new output", "right on held-out samples"), rows)

    return View(fields, lines)


def refusal(result: surgery.Injection) -> str:
    refused = (f"{name!r} ({result.concepts[name].verdict})" for name in result.refused)
    rest = f"{result.path} has the others." if result.path else "Nothing was written."
    return f"No switch for {', '.join(refused)}. {rest}"


def demo(result: surgery.Demo) -> View:
    from surgery.demonstration import FRESH_SAMPLES, SWITCHED, TABLE

    inner = injection(result.injection)

    def lines() -> Iterator[str]:
        yield "The model tells TypeA trains from others. A train is TypeA if all its wagons are"
        yield "empty, or if it is a war train: it has a reinforced car and a passenger car."
        yield from inner.lines()
        yield from ("", f"On {FRESH_SAMPLES} fresh trains, with each switch set both ways:")
        rows = ((name, f"{share:.0%}") for name, share in result.agreement.items())
        yield from table(("switch", "gives the class that the rules do"), rows)
        files = (shlex.quote(str(result.folder / name)) for name in (SWITCHED, TABLE))
        yield from ("", "Next, ask what the model would say if every train had a passenger car:")
        yield "  surgery run {} --samples {} --set PassengerCar=present".format(*files)
        yield from (
            "",
            f"Open {result.report} in a browser to read the audit and try the switches.",
        )

    own = {"agreement": result.agreement, "report": str(result.report)}
    return View(lambda: inner.fields() | own, lines)


def predictions(result: surgery.Predictions, path: Path | None) -> View:
    header = ("sample", "class", "score", *(f"sees_{name}" for name in result.probes))

    def fields() -> dict[str, Any]:
        return {
            "scores": readout_fields(result.readout),
            "switches": {
                name: "present" if on else "absent" for name, on in result.switches.items()
            },
            "predictions": (dict(zip(header, row, strict=True)) for row in result.rows()),
            "file": path and str(path),
        }

    def lines() -> Iterator[str]:
        yield readout_line(result.readout)
        rows = iter(()) if path else result.rows()
        while page := list(itertools.islice(rows, _PAGE)):
            yield from table(header, page)
        yield from [f"Wrote {path}."] if path else ()
        yield from ("", *table(("class", "samples"), list(result.counts().items())[:10]))

    return View(fields, lines)


def scan(result: surgery.Scan, count: int) -> View:
    neurons = sum(site.size for site in result.sites.values())

    def fields() -> dict[str, Any]:
        concepts = [
            {
                "name": concept.name,
                "present": concept.present,
                "absent": concept.absent,
                "top": [asdict(neuron) for neuron in concept.top(count)],
                "best_by_site": {site: float(s.max()) for site, s in concept.scores.items()},
            }
            for concept in result.concepts.values()
        ]
        return {"metric": result.metric, "neurons": neurons, "concepts": concepts}

    def lines() -> Iterator[str]:
        yield f"Scored {neurons:,} neurons in {len(result.sites)} sites by {result.metric}."
        yield "Among many neurons some score well by luck; `surgery inject` tests for that."
        for concept in result.concepts.values():
            yield ""
            yield f"{concept.name}: {concept.present} samples present, {concept.absent} absent"
            top = ((neuron.score, neuron.index, neuron.site) for neuron in concept.top(count))
            yield from table(("score", "neuron", "site"), top)

    return View(fields, lines)


def inspection(result: surgery.Inspection) -> View:
    sites = [(name, site and site.size) for name, site in result.sites.items()]
    modes = {
        0: "required" if result.required else "optional",
        1: "baked present",
        -1: "baked absent",
    }
    switches = [
        (s.name, s.input, modes[s.baked], s.method, s.verdict, s.neurons) for s in result.switches
    ]
    columns = ("name", "input", "mode", "method", "verdict", "neurons")

    def fields() -> dict[str, Any]:
        return {
            "sha256": result.sha256,
            "inputs": [asdict(port) for port in result.inputs],
            "outputs": [asdict(port) for port in result.outputs],
            "sites": [{"name": name, "neurons": size} for name, size in sites],
            "switches": [dict(zip(columns, row, strict=True)) for row in switches],
        }

    def lines() -> Iterator[str]:
        yield f"SHA-256 {result.sha256}"
        for title, ports in (("input", result.inputs), ("output", result.outputs)):
            yield from ("", *table((title, "type"), ((port.name, port) for port in ports), 0))
        sized = ((name, size or "?") for name, size in sites)
        yield from (
            "",
            *(table(("site", "neurons"), sized, 0) if sites else ["No hidden neurons."]),
        )
        yield from (
            "",
            *(table(("switch", *columns[1:]), switches, 0) if switches else ["No switches."]),
        )

    return View(fields, lines)


def exposure(names: list[str], path: Path) -> View:
    return View(
        lambda: {"outputs": names, "file": str(path)},
        lambda: [f"{_wrote(path)}, with these new outputs:", *(f"  {name}" for name in names)],
    )


def written(path: Path) -> View:
    return View(lambda: {"file": str(path)}, lambda: [f"{_wrote(path)}."])


def _wrote(path: Path) -> str:
    from surgery.graph.model import data_path, owns_data

    return f"Wrote {path}" + (f" and {data_path(path)}" if owns_data(path) else "")
