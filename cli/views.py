"""How each result reads, as text and as JSON."""

from __future__ import annotations

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surgery.errors import listed

from .terminal import View, table

if TYPE_CHECKING:
    import surgery
    from surgery.concepts.evidence import Response, Share
    from surgery.concepts.readout import Readout

_MOVES_SHOWN = 3


def injection(result: surgery.Injection) -> View:
    def fields() -> dict[str, Any]:
        return {
            "concepts": [_finding_fields(finding) for finding in result.concepts.values()],
            "scores": _readout_fields(result.readout),
            "file": result.path and str(result.path),
        }

    def lines() -> Iterator[str]:
        yield _readout_line(result.readout)
        for finding in result.concepts.values():
            yield ""
            yield from _finding_lines(finding)
        if result.path:
            inputs = (f.switch.input for f in result.concepts.values() if f.switch)
            yield from ("", f"{_wrote(result.path)}, with the new inputs {listed(inputs)}.")

    return View(fields, lines)


def refusal(result: surgery.Injection) -> str:
    refused = (f"{name!r} ({result.concepts[name].verdict})" for name in result.refused)
    rest = f"{result.path} has the others." if result.path else "Nothing was written."
    return f"No switch for {', '.join(refused)}. {rest}"


def _finding_fields(finding: surgery.Finding) -> dict[str, Any]:
    def response(own: Response) -> dict[str, Any]:
        shares = {"effect": own.effect, "side_effect": own.side_effect}
        counted = {name: asdict(s) | {"interval": s.interval} for name, s in shares.items()}
        return counted | {"shift": own.shift, "moves": [asdict(move) for move in own.moves]}

    return {
        "name": finding.name,
        "verdict": finding.verdict,
        "reason": finding.reason,
        "neurons": sum(finding.layers.values()),
        "layers": finding.layers,
        "fitted": finding.fitted,
        "held_out": finding.held_out,
        "p_value": finding.p_value,
        "present": finding.present and response(finding.present),
        "absent": finding.absent and response(finding.absent),
    }


def _finding_lines(finding: surgery.Finding) -> Iterator[str]:
    yield f"{finding.name}: {finding.verdict}"
    yield from textwrap.wrap(finding.reason, 98, initial_indent="  ", subsequent_indent="  ")
    if finding.switch and finding.present and finding.absent:
        layers = ", ".join(f"{count} in {site}" for site, count in finding.layers.items())
        yield f"  {finding.switch.neurons} neurons, from {finding.fitted} samples: {layers}"
        yield f"  Decisions changed on {finding.held_out} held-out samples (95% intervals):"
        yield from table(
            ("set to", "where it is not so", "where it already is", "shift", "commonest changes"),
            (
                (state, _share(own.effect), _share(own.side_effect), own.shift, _moves(own))
                for state, own in (("present", finding.present), ("absent", finding.absent))
            ),
            indent=4,
        )


def _share(share: Share) -> str:
    low, high = share.interval
    return f"{share.changed} of {share.total} ({100 * low:.0f}-{high:.0%})"


def _moves(response: Response) -> str:
    return ", ".join(f"{m.before} -> {m.after} ({m.count})" for m in response.moves[:_MOVES_SHOWN])


def _readout_fields(readout: Readout) -> dict[str, Any]:
    return {"output": readout.output, "kind": readout.kind, "cutoff": readout.cutoff}


def _readout_line(readout: Readout) -> str:
    cutoff = "" if readout.cutoff is None else f", with the cutoff {readout.cutoff:g}"
    return f"Reading the output {readout.output!r} as {readout.kind} ({readout.source}){cutoff}."


def demo(result: surgery.Demo) -> View:
    from surgery.jobs.demo import FRESH_SAMPLES, SWITCHED, TABLE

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

    return View(lambda: inner.fields() | {"agreement": result.agreement}, lines)


def predictions(result: surgery.Predictions, path: Path | None) -> View:
    classes = [result.readout.classes[index] for index in result.predicted]
    rows = list(zip(result.samples, classes, result.headline.tolist(), strict=True))
    header = ("sample", "class", "score")

    def fields() -> dict[str, Any]:
        return {
            "scores": _readout_fields(result.readout),
            "switches": {
                name: "present" if on else "absent" for name, on in result.switches.items()
            },
            "predictions": [dict(zip(header, row, strict=True)) for row in rows],
            "file": path and str(path),
        }

    def lines() -> Iterator[str]:
        yield _readout_line(result.readout)
        yield from [f"Wrote {path}."] if path else table(header, rows)
        yield from ("", *table(("class", "samples"), Counter(classes).most_common(10)))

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
        return {"neurons": neurons, "concepts": concepts}

    def lines() -> Iterator[str]:
        yield f"Scored {neurons:,} neurons in {len(result.sites)} sites by overlap."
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
    switches = [(s.name, s.input, modes[s.baked], s.verdict, s.neurons) for s in result.switches]
    columns = ("name", "input", "mode", "verdict", "neurons")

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
