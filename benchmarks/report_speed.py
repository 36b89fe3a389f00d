"""How large is a report on 20 concepts and 10,000 samples, and what does it add to the audit?

Drawing is all that -o adds: importing the plotting library, every further run of the model, the
plots and writing. Each case runs in a process of its own, so that the imports count.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from cases import read_rows, written
from common import data_folder, report, seconds
from PIL import Image

import surgery
from surgery import trains

SAMPLES = 10_000
INCOME = [
    *(f"Age{n}=age>={n}" for n in (30, 45, 62)),
    *(f"Hours{n}=hours_per_week>={n}" for n in (35, 45)),
    *(f"School{n}=education_num>={n}" for n in (9, 13)),
    "Gain=capital_gain>0",
    "Loss=capital_loss>0",
    "Female=sex==Female",
    "Black=race==Black",
    "Married=marital_status==Married-civ-spouse",
    "Divorced=marital_status==Divorced",
    "Private=workclass==Private",
    "Sales=occupation==Sales",
    "Manager=occupation==Exec-managerial",
    "Crafts=occupation==Craft-repair",
    "Child=relationship==Own-child",
    "Wife=relationship==Wife",
    "Native=native_country==United-States",
]


def measure(name: str, model: surgery.Model, samples: surgery.Samples, out: Path) -> None:
    results = []
    auditing = seconds(lambda: results.append(surgery.audit(model, samples)))
    drawing = seconds(lambda: surgery.draw(results[0], out))
    report(f"{name}: audit of {len(samples.concepts)} on {len(samples)}, seconds", auditing)
    report("  drawing, x that", drawing / auditing, most=0.25)
    report("  the page, MB", out.stat().st_size / 1e6, most=5)


def pictures(folder: Path) -> None:
    """The trains have 15 concepts. The other five are two of them at once."""
    drawn, model = trains.generate(SAMPLES, 860), surgery.trains_model()
    labels = dict(drawn.labels)
    for one in ("PassengerCar", "FreightWagon", "EmptyWagon", "LongWagon", "OpenRoofCar"):
        labels[f"Reinforced{one}"] = labels[one] & labels["ReinforcedCar"]
    for number, picture in enumerate(drawn.pictures):
        Image.fromarray(np.asarray(picture)).save(folder / f"{number}.bmp")
    rows = ({"image": f"{n}.bmp"} | {k: v[n] for k, v in labels.items()} for n in range(SAMPLES))
    table = written(folder / "trains.csv", rows)
    samples = surgery.read_samples(model, table, list(labels), preprocess="unit")
    measure("Trains", model, samples, folder / "trains.html")


def rows(folder: Path) -> None:
    shared = data_folder()
    model = surgery.load(shared / "models/adult.onnx")
    table = written(folder / "income.csv", read_rows(shared / "data/adult/test.csv")[:SAMPLES])
    samples = surgery.read_samples(model, table, INCOME, label="income")
    measure("Income", model, samples, folder / "income.html")


def main() -> None:
    """A folder that is named keeps the pages."""
    with tempfile.TemporaryDirectory() as scratch:
        for case in (rows, pictures):
            with ProcessPoolExecutor(1) as process:
                process.submit(case, Path(sys.argv[1] if sys.argv[1:] else scratch)).result()


if __name__ == "__main__":
    main()
