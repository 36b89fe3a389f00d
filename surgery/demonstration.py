"""The whole job on the bundled trains model."""

import shutil
from collections import deque
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path

from PIL import Image

from surgery import trains
from surgery.concepts.rules import Rules
from surgery.concepts.rules_file import read_rules
from surgery.data.arrays import from_arrays
from surgery.data.readers import read_samples
from surgery.data.table import write_table
from surgery.errors import SurgeryError
from surgery.files import PathLike, explained, staged
from surgery.graph.model import Model, load
from surgery.jobs.audit import audit
from surgery.jobs.evaluate import evaluate
from surgery.jobs.inject import Injection, inject
from surgery.report.drawing import draw
from surgery.results import Result
from surgery.runtime.workers import Progress, in_parallel, silent

SAMPLES, FRESH_SAMPLES = 400, 50
CONCEPTS = (*trains.RELEVANT, "OpenRoofCar")  # the last has no bearing on the class
MODEL, TABLE, PICTURES, SWITCHED = "trains.onnx", "trains.csv", "trains", "trains.switched.onnx"
RULES, REPORT = "trains.toml", "report.html"


@dataclass(frozen=True, eq=False)
class Demo(Result):
    folder: Path
    injection: Injection
    # For each switch, the share of fresh trains that get the class that the rules give.
    agreement: dict[str, float]

    @property
    def report(self) -> Path:
        return self.folder / REPORT


def trains_model() -> Model:
    """The bundled classifier of TypeA trains. It takes `Trains.inputs()` as "image"."""
    with resources.as_file(resources.files("surgery.models") / MODEL) as path:
        return load(path)


def trains_rules() -> Rules:
    """How the trains' concepts bear on each other, and on that model's class."""
    with resources.as_file(resources.files("surgery.models") / RULES) as path:
        return read_rules(path)


def demo(folder: PathLike, *, seed: int = 0, progress: Progress = silent) -> Demo:
    """Draw labelled trains, inject switches, try those on fresh trains, and write a report.

    The folder gets the model, samples, rules and switched file, for the other commands to use.
    """
    folder = Path(folder)
    with explained("write in", folder):
        folder.mkdir(parents=True, exist_ok=True)
    written = (folder / name for name in (MODEL, TABLE, PICTURES, RULES, REPORT))
    taken = [path for path in written if path.exists()]
    if taken and not (folder / SWITCHED).exists():
        raise SurgeryError(f"The demo would overwrite {taken[0]}. Choose another folder.")

    with staged(folder / SWITCHED) as draft:
        model = load(shutil.copyfile(trains_model().path, draft.with_name(MODEL)))
        rules = read_rules(shutil.copyfile(trains_rules().path, draft.with_name(RULES)))
        progress("Drawing trains", 0)
        _write_samples(trains.generate(SAMPLES, 2 * seed), draft.with_name(TABLE))
        progress("Drawing trains", 1)
        samples = read_samples(model, draft.with_name(TABLE), CONCEPTS, preprocess="unit")
        injection = inject(model, samples, draft, rules=rules, seed=seed, progress=progress)
        agreement = _try_out(load(draft), rules, trains.generate(FRESH_SAMPLES, 2 * seed + 1))
        result = audit(model, samples, rules=rules, seed=seed, progress=progress)
        draw(result, draft.with_name(REPORT), command=_audit_command(seed))
    return Demo(folder, replace(injection, path=folder / SWITCHED), agreement)


def _audit_command(seed: int) -> list[str]:
    concepts = " ".join(f"--concept {name}" for name in CONCEPTS)
    return (
        f"surgery audit {MODEL} --samples {TABLE} --preprocess unit {concepts} --rules {RULES} "
        f"--seed {seed} -o {REPORT}"
    ).split()


def _write_samples(drawn: trains.Trains, table: Path) -> None:
    table.with_name(PICTURES).mkdir()
    names = [f"{PICTURES}/{row:03}.png" for row in range(len(drawn.trains))]

    def save(row: int) -> None:
        Image.fromarray(drawn.pictures[row]).save(table.parent / names[row], compress_level=1)

    deque(in_parallel(save, range(len(names))), maxlen=0)
    columns = (values.astype(int) for values in drawn.labels.values())
    write_table(table, ["image", *drawn.labels], zip(names, *columns, strict=True))


def _try_out(switched: Model, rules: Rules, fresh: trains.Trains) -> dict[str, float]:
    samples = from_arrays(switched, {"image": fresh.inputs()}, fresh.labels)
    found = evaluate(switched, samples, rules=rules).switches
    sets = {name: own.success.sets for name, own in found.items() if own.success}
    return {n: sum(s.count for s in own) / sum(s.total for s in own) for n, own in sets.items()}
