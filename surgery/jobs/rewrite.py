"""Write a switched file again: with switches fixed, in another mode, or with none."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from surgery.files import PathLike
from surgery.graph.model import Model, check_destination, saving
from surgery.graph.record import read_record, without_switches, write_switches
from surgery.jobs.common import positions, require_switches
from surgery.runtime.session import Session


def bake(
    model: Model, path: PathLike, switches: Mapping[str, bool], *, required: bool | None = None
) -> Path:
    """Fix these switches at present (True) or absent (False), and take away their inputs.

    The others stay switches; `required` says whether callers must then give them.
    """
    require_switches(model)
    fixed = {
        switch.name: position
        for switch, position in positions(model, switches, baking=True).items()
    }
    record = read_record(model)
    record = replace(
        record,
        switches=tuple(replace(s, baked=fixed.get(s.name, s.baked)) for s in record.switches),
        required=record.required if required is None else required,
    )
    return _write(write_switches(without_switches(model), record), Path(path))


def strip(model: Model, path: PathLike) -> Path:
    """Write the model that the switches were put into."""
    require_switches(model)
    return _write(without_switches(model), Path(path))


def _write(model: Model, path: Path) -> Path:
    check_destination(model, path)
    with saving(model, path) as written:
        Session(written, optimise=False)
    return path
