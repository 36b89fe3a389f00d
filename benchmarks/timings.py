"""Every command's time, as a ratio to the runs of the model that it cannot avoid.

    python benchmarks/timings.py RESNET_50_FOLDER [COMMAND]...

The folder is microsoft/resnet-50's, as models/export_hub.py wrote it. A command's time has its
start-up, reading, decoding, plotting and writing. The library's is the same call in a process that
has made one before. A gradient counts as two runs. A command that needs no samples is set against
loading the model in onnxruntime.
"""

import contextlib
import io
import itertools
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cases import RIDGEBACK, read_rows, written
from common import bare, command, data_folder, decoded, plain, seconds

import surgery
from surgery.cli.main import surgery as commands

Job = tuple[str, list[object], float]  # its name, its words, and the runs that it takes


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    table: Path
    concepts: tuple[str, str]
    target: object
    preprocess: str | None = None
    explained: int = 2  # samples, by the methods that take many runs


def cases(resnet: Path, folder: Path) -> Iterator[Case]:
    data = data_folder().absolute()
    signs = [
        {**own, "image": data / "data/signs" / own["image"], "class": names.index(own["label"])}
        for names in [(data / "models/signs_classes.txt").read_text().split()]
        for own in read_rows(data / "data/signs/test.csv")
    ]
    table, model = written(folder / "signs.csv", signs), data / "models/signs_narrow.onnx"
    yield Case(
        f"signs, {len(signs)} images", model, table, ("BlackBand", "BlackSymbol"), 0, "unit", 20
    )
    dogs = [
        {
            "image": data / "data/dogs" / own["path"],
            "class": own["imagenet_index"],
            "Ridgeback": int(own["imagenet_index"]) == RIDGEBACK,
            "Dog": not own["path"].startswith("other/"),
        }
        for own in read_rows(data / "data/dogs/labels.csv")[::4]
    ]
    table = written(folder / "dogs.csv", dogs)
    yield Case(
        f"ResNet-50, {len(dogs)} photographs", resnet, table, ("Ridgeback", "Dog"), RIDGEBACK
    )


def jobs(case: Case, count: int, folder: Path) -> Iterator[Job]:
    rows = read_rows(case.table)
    reading = ["--preprocess", case.preprocess] if case.preprocess else []

    def first(count: int) -> list[object]:
        return ["--samples", written(folder / f"{count}.csv", rows[:count]), *reading]

    model, switched, page = case.model, folder / "switched.onnx", folder / "page.html"
    every, few, one = first(count), case.explained, ["--concept", case.concepts[0]]
    both = [*one, "--concept", case.concepts[1]]
    yield "run", [model, *every, "-o", folder / "scores.csv"], count
    yield "inject", [model, *every, *one, "-o", switched], count
    yield "audit", [model, *every, *both, "-o", page], count
    yield "evaluate", [switched, *every, "-o", page], count
    yield "sweep", [model, *every, *one, "-o", page], count
    yield "relate", [model, *every, *both, "-o", page], count
    yield "diagnose", [model, *every, *one, "--label", "class"], count
    yield "scan", [model, *every, *one], count
    yield "tcav", [model, *every, *one, "--target", case.target, "-o", page], count
    yield "discover", [model, *every, "-o", folder / "found.csv"], count
    drawn = ["-o", folder / "why.npz", "-o", folder / "why.png"]
    yield "explain", [model, *first(few), "--steps", 50, *drawn], 2 * 50 * few
    yield (
        "explain by occlusion",
        [model, *first(2 * few), "--method", "occlusion", *drawn],
        65 * 2 * few,
    )
    yield "explain by concept", [switched, *every, "--by-concept", "--global", "-o", page], count
    # Six explanations of each sample, and deletion in its order and four random ones.
    checking = ["--method", "gradient", "--count", min(8, 2 * few), "-o", page]
    yield "compare", [model, *every, *checking], min(8, 2 * few) * (6 * 2 + 5 * 9 + 1)
    yield "inspect", [model], 0
    yield "expose", [model, "-o", folder / "out.onnx"], 0
    yield "bake", [switched, "--set", f"{case.concepts[0]}=present", "-o", folder / "out.onnx"], 0
    yield "strip", [switched, "-o", folder / "out.onnx"], 0


def census(folder: Path) -> tuple[Case, list[Job]]:
    """Many rows and a tiny model, where reading and writing weigh most."""
    data, count = data_folder().absolute(), 500_000
    header, *lines = (data / "data/adult/test.csv").read_text().splitlines(keepends=True)
    (table := folder / "census.csv").write_text(
        header + "".join(itertools.islice(itertools.cycle(lines), count))
    )
    case = Case(f"income, {count:,} rows", data / "models/adult.onnx", table, ("", ""), 1)
    every = [case.model, "--samples", table]
    return case, [
        ("run", [*every, "-o", folder / "scores.csv"], count),
        (
            "audit of an edit",
            [*every, "--edit", "age=30,65", "-o", folder / "page.html"],
            2 * count,
        ),
        (
            "explain by deeplift",
            [*every, "--method", "deeplift", "-o", folder / "why.npz"],
            2 * count,
        ),
    ]


def in_process(words: list[object]) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        commands.main(list(map(str, words)), standalone_mode=False)


def measure(case: Case, listed: list[Job]) -> None:
    model = surgery.load(case.model)
    samples = surgery.read_samples(model, case.table, preprocess=case.preprocess)
    sizes = (1, 4, 16, 64) if len(samples) < 10_000 else (2048, 16_384)
    each = plain(model.path, decoded(samples), 1, sizes[-1], sizes) / len(samples)
    loading = min(seconds(lambda: bare(model.path)) for _ in range(2))
    print(f"\n{case.name}: a run takes {1000 * each:.3g} ms, and loading {1000 * loading:.0f} ms")
    print("| Job | Unavoidable, s | Command, x | Library, x | Peak, GB |\n|---|---|---|---|---|")
    for name, words, runs in listed:
        if sys.argv[2:] and name.split()[0] not in sys.argv[2:]:
            continue
        words, least = [name.split()[0], *words], runs * each or loading
        (spent, peak), inside = command(*words), seconds(lambda words=words: in_process(words))
        if inside < 3:  # then the first call's imports would count
            inside = seconds(lambda words=words: in_process(words))
        print(
            f"| {name} | {least:.3g} | {spent / least:.1f} | {inside / least:.1f} | {peak:.2f} |",
            flush=True,
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for case in cases(Path(sys.argv[1]), folder):
            measure(case, list(jobs(case, len(read_rows(case.table)), folder)))
        measure(*census(folder))


if __name__ == "__main__":
    main()
