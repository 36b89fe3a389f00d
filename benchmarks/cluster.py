"""How jobs scale from one worker to two, what a task costs, and the memory of a long run.

Each worker is a process with one thread. Times include setting a job up, but not starting Dask.
"""

import itertools
import pickle
import tempfile
from pathlib import Path

import distributed
import numpy as np
from cases import read_rows, written
from common import command, data_folder, report, seconds

import surgery

IMAGES, TASKS = 1500, 400


def nothing() -> type:
    return int


def main() -> None:
    data, folder = data_folder().absolute(), Path(tempfile.mkdtemp())
    photographs = sorted(data.glob("data/dogs/other/*"))
    rows = (
        {"image": path, "odd": n % 2} for n, path in enumerate(itertools.cycle(photographs[:200]))
    )
    images = written(folder / "images.csv", itertools.islice(rows, IMAGES))
    tables = [written(folder / f"first{n}.csv", read_rows(images)[:n]) for n in (600, 200)]
    mobilenet, adult = (
        surgery.load(data / f"models/{name}.onnx") for name in ("mobilenetv2", "adult")
    )
    many, more, some = (
        surgery.read_samples(mobilenet, own, ["odd"], preprocess="imagenet")
        for own in (images, *tables)
    )
    header, *lines = (data / "data/adult/train.csv").read_text().splitlines(keepends=True)
    for count in (100_000, 1_000_000):
        with (table := folder / f"{count}.csv").open("w") as file:
            file.writelines([header, *itertools.islice(itertools.cycle(lines), count)])
        spent, peak = command("run", adult.path, "--samples", table, "-o", folder / "out.csv")
        report(f"`surgery run` on {count:,} rows, in {spent:.1f} s: peak memory, GB", peak)
    census = surgery.read_samples(
        adult, written(folder / "census.csv", read_rows(folder / "100000.csv")[:1000])
    )
    parts = surgery.read_parts(adult, folder / "1000000.csv")
    jobs = {
        f"run, MobileNetV2, {IMAGES} images": lambda own: surgery.run(mobilenet, many, cluster=own),
        "explain, MobileNetV2, 600 images, deeplift": lambda own: surgery.explain(
            mobilenet, more, "deeplift", cluster=own
        ),
        "explain, income, 1,000 rows, kernel-shap": lambda own: surgery.explain(
            adult, census, "kernel-shap", cluster=own
        ),
        "run, income, a million rows": lambda own: surgery.run(adult, parts, cluster=own),
        "scan, MobileNetV2, 200 images": lambda own: surgery.scan(mobilenet, some, cluster=own),
    }
    times = {}
    for count in (1, 2):
        settings = {
            "n_workers": count,
            "threads_per_worker": 1,
            "dashboard_address": None,
            "memory_limit": 0,
        }
        with (
            distributed.LocalCluster(**settings) as farm,
            surgery.Cluster(farm.scheduler_address) as cluster,
        ):
            surgery.scan(
                adult,
                surgery.read_samples(adult, folder / "census.csv", ["Old=age>50"]),
                cluster=cluster,
            )
            times[count] = {
                name: seconds(lambda job=job: job(cluster)) for name, job in jobs.items()
            }
            spent = seconds(lambda: list(cluster.map(nothing, range(TASKS), "")))
            report(f"An empty task with {count} worker(s), ms", 1000 * spent / TASKS)
    for name, one in times[1].items():
        report(f"{name}: {one:.1f} s; x faster with two", one / times[2][name], least=1.7)
    for name, result in (
        ("an image", surgery.run(mobilenet, some)),
        ("a row", surgery.run(adult, census)),
    ):
        report(
            f"Bytes that `run` sends back for {name}",
            np.sum([len(pickle.dumps(own)) for own in result.parts]) / len(result),
        )


if __name__ == "__main__":
    main()
