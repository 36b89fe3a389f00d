"""Do the switches of an income model have the effects that editing its inputs has?"""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from cases import DRAWS, read_rows
from common import bare, data_folder, report

import surgery

Columns = dict[str, np.ndarray]


def edited(rows: Columns, concept: str, present: bool) -> Columns:
    """A row that is already on that side stays as it is."""
    male, relationship = rows["sex"] == "Male", rows["relationship"]
    if concept == "Female":
        old, new = ("Husband", "Wife") if present else ("Wife", "Husband")
        has = ~male
        edit = {
            "sex": "Female" if present else "Male",
            "relationship": np.where(relationship == old, new, relationship),
        }
    elif concept == "Married":
        has = rows["marital_status"] == "Married-civ-spouse"
        edit = {"marital_status": "Never-married", "relationship": "Not-in-family"}
        if present:
            edit = {
                "marital_status": "Married-civ-spouse",
                "relationship": np.where(male, "Husband", "Wife"),
            }
    elif concept == "Degree":
        has, edit = rows["education_num"] >= 13, {"education_num": 13 if present else 9}
    else:
        has, edit = rows["race"] == "Black", {"race": "Black" if present else "White"}
    return rows | {
        n: np.where(has == present, rows[n], v).astype(rows[n].dtype) for n, v in edit.items()
    }


def high_income(path: Path, feeds: Columns) -> float:
    return float(np.mean([answer[">50K"] for answer in bare(path).run(None, feeds)[1]]))


def main() -> None:
    shared, concepts = data_folder(), ("Female", "Married", "Degree", "Black")
    model = surgery.load(shared / "models/adult.onnx")
    table = read_rows(shared / "data/adult/test.csv")
    rows = {
        port.name: np.array([[row[port.name]] for row in table], port.dtype)
        for port in surgery.inspect(model).inputs
    }
    samples = surgery.read_samples(model, shared / "data/adult/concepts.csv", concepts)
    effects, verdicts = {name: [] for name in concepts}, {name: Counter() for name in concepts}
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "switched.onnx")
        for seed in range(DRAWS):
            for name, finding in surgery.inject(model, samples, out, seed=seed).concepts.items():
                verdicts[name][finding.verdict] += 1
                feeds = (rows | {f"switch_{name}": np.array([side])} for side in (1, -1))
                ends = [high_income(out, own) for own in feeds] if finding.switch else [np.nan] * 2
                effects[name].append(ends[0] - ends[1])

    errors = []
    for name in concepts:
        present, absent = (high_income(model.path, edited(rows, name, on)) for on in (True, False))
        report(f"{name}: true effect", present - absent)
        report(f"  its switch's, {dict(verdicts[name])}", np.mean(effects[name]))
        errors.append(np.abs(np.array(effects[name]) - (present - absent)))
    report("Mean error", np.mean(errors), most=0.03)
    report("The worst concept's mean error", np.mean(errors, axis=1).max(), most=0.08)
    report("The worst error in any draw", np.max(errors))


if __name__ == "__main__":
    main()
