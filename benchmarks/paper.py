"""Rerun each experiment of de Sousa Ribeiro and Leite (2025), and print ours beside theirs.

    python benchmarks/paper.py [DRAWS]

The trains and their model are this project's own, drawn to the paper's description.
"""

import itertools
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from cases import DRAWS, OTHERS, RIDGEBACK, other_dogs, read_rows, train_samples, written
from common import data_folder
from corrections import false_negatives

import surgery
from surgery import Method, trains

METRICS, VALUES = ("overlap", "spearman", "accuracy"), ("median", "mode", "probe")
SENSITIVE = 0.8  # the overlap score from which a neuron is counted as such
MODEL, RULES = surgery.trains_model(), surgery.trains_rules()
Lines = Iterator[str]


def building(concepts: tuple[str, ...], draw: int, count: int = 900) -> surgery.Samples:
    return train_samples(MODEL, trains.generate(count, 900 + draw), concepts, 200)


def testing(draw: int) -> surgery.Samples:
    return train_samples(MODEL, trains.generate(400, 950 + draw))


def sensitivity(draws: int, _: Path) -> Lines:
    yield "relevant concepts have 10 to 40 sensitive neurons, mostly in the dense layers, and the"
    yield "others none. The top 20 score high for the former (EmptyTrain: 99% accuracy) only."
    yield ""
    yield f"{'':<18}overlap >= {SENSITIVE}: all, dense    top 20: {', '.join(METRICS)}"
    for name in (*trains.RELEVANT, *OTHERS):
        figures = []
        for draw in range(draws):
            samples = train_samples(MODEL, trains.balanced(name, 200, 900 + draw), [name])
            scans = [surgery.scan(MODEL, samples, metric=m).concepts[name] for m in METRICS]
            counts = {site: (own >= SENSITIVE).sum() for site, own in scans[0].scores.items()}
            dense = sum(count for site, count in counts.items() if site.startswith("dense"))
            tops = (np.mean([neuron.score for neuron in scan.top(20)]) for scan in scans)
            figures.append((sum(counts.values()), dense, *tops))
        every, dense, *tops = np.mean(figures, axis=0)
        yield f"{name:<18}{every:>19.0f} {dense:>6.0f}    " + "".join(
            f"{top:>10.2f}" for top in tops
        )


def metrics_and_values(draws: int, folder: Path) -> Lines:
    yield "overlap with the median has the best success, and uses the fewest neurons."
    yield ""
    figures, out = defaultdict(list), folder / "switched.onnx"
    for draw in range(draws):
        samples, test = building(trains.RELEVANT, draw), testing(draw)
        for metric, value in itertools.product(METRICS, VALUES):
            method = Method("paper", metric=metric, value=value)
            found = surgery.inject(MODEL, samples, out, method=method, rules=RULES).concepts
            for name, own in surgery.evaluate(
                surgery.load(out), test, rules=RULES
            ).switches.items():
                figures[metric, value].append((own.success.share, found[name].switch.neurons))
    for (metric, value), own in figures.items():
        success, neurons = np.mean(own, axis=0)
        yield f"{metric:<10}{value:<8}{success:>7.1%} with {neurons:.0f} neurons"


def sweeps(draws: int, _: Path) -> Lines:
    yield "too few neurons leave the output alone and too many corrupt it; EmptyTrain is best at 13"
    yield "to 26. Success is above 90% with 60 samples in all, and flat from 300."
    yield ""
    for over, counts in (
        ("neurons", (1, 4, 13, 26, 50, 100, 200, 400)),
        ("samples", (30, 60, 120, 300, 400)),
    ):
        figures = defaultdict(list)
        for draw in range(draws):
            samples = building(trains.RELEVANT, draw, 1100)
            how = {"test": testing(draw), "method": Method("paper"), "rules": RULES}
            for name, steps in surgery.sweep(
                MODEL, samples, over, counts=counts, **how
            ).concepts.items():
                figures[name].append([step.success.share for step in steps])
        yield f"{over:<18}" + "".join(f"{count:>7}" for count in counts)
        for name, own in figures.items():
            yield f"  {name:<16}" + "".join(f"{share:>7.1%}" for share in np.mean(own, axis=0))


def relations(draws: int, _: Path) -> Lines:
    yield "probes are 99% accurate. EmptyTrain present removes PassengerCar in 95.6%, and"
    yield "PassengerCar present removes EmptyTrain in 2%."
    yield ""
    tested = [
        r for d in range(draws) for r in surgery.relate(MODEL, building(trains.RELEVANT, d)).tested
    ]
    accuracies = [own.accuracy for own in tested]
    yield f"{len(tested) / draws:g} of the 24 relations tested in a draw"
    yield f"probes {np.mean(accuracies):.1%} accurate, the worst {min(accuracies):.1%}"
    for cause, concept in itertools.permutations(("EmptyTrain", "PassengerCar")):
        own = [
            r.removed.share
            for r in tested
            if (r.cause, r.present, r.concept) == (cause, True, concept)
        ]
        yield f"{cause} present removes {concept} in {np.mean(own):.1%}"


def mending(draws: int, _: Path) -> Lines:
    yield "of the false negatives that misperceive it, ReinforcedCar mends 96.1% and PassengerCar"
    yield "98.7%."
    yield ""
    for name, (mended, missed) in false_negatives(draws).items():
        yield (
            f"{name}: {mended / missed:.1%} of {missed:g}" if missed else f"{name}: no such errors"
        )


def signs(draws: int, folder: Path) -> Lines:
    yield "the black symbol and the black band both work; the symbol takes more neurons."
    yield ""
    shared, concepts, out = data_folder(), ("BlackSymbol", "BlackBand"), folder / "switched.onnx"
    model = surgery.load(shared / "models/signs.onnx")
    samples, test = (
        surgery.read_samples(model, shared / f"data/signs/{name}.csv", concepts, preprocess="unit")
        for name in ("train", "test")
    )
    (folder / "signs.toml").write_text(
        '[classes]\n1 = "BlackSymbol and not BlackBand"\n2 = "BlackBand and not BlackSymbol"\n'
        '3 = "BlackSymbol and BlackBand"'
    )
    rules, figures = surgery.read_rules(folder / "signs.toml"), defaultdict(list)
    for seed in range(draws):
        found = surgery.inject(model, samples, out, method=Method("paper"), rules=rules, seed=seed)
        for name, own in surgery.evaluate(surgery.load(out), test, rules=rules).switches.items():
            figures[name].append((own.success.share, found.concepts[name].switch.neurons))
    for name, own in figures.items():
        yield "{}: {:.1%} with {:.0f} neurons".format(name, *np.mean(own, axis=0))


def ridgebacks(draws: int, folder: Path) -> Lines:
    yield "109 neurons from 98 images mend 48% of top-1 and 71.1% of top-5 false negatives, and"
    yield "restore images whose faces were censored."
    yield ""
    shared, out = data_folder(), folder / "switched.onnx"
    model, dogs = surgery.load(shared / "models/mobilenetv2.onnx"), shared / "data/dogs"
    test = other_dogs(model, dogs, folder)
    having = test.concepts["Ridgeback"] > 0
    images = test.take(np.flatnonzero(having))["image"]
    images[:, :, 24:152, 48:176] = 0  # no faces are marked, and most are in the upper middle
    censored = surgery.from_arrays(model, {"image": images})

    def ranks(own: surgery.Model, samples: surgery.Samples, **switches: bool) -> np.ndarray:
        values = surgery.run(own, samples, switches).values
        return (values > values[:, RIDGEBACK, np.newaxis]).sum(axis=1)

    before, figures = ranks(model, test), []
    missed = [having & (before >= top) for top in (1, 5)]
    lost = (before[having] == 0) & (ranks(model, censored) > 0)
    rows = [
        row | {"image": (dogs / row["image"]).absolute()} for row in read_rows(dogs / "concept.csv")
    ]
    for seed in range(draws):
        shuffled = [rows[place] for place in np.random.default_rng(seed).permutation(len(rows))]
        drawn = [
            row for side in "10" for row in [r for r in shuffled if r["Ridgeback"] == side][:98]
        ]
        table = written(folder / "drawn.csv", drawn)
        samples = surgery.read_samples(model, table, ["Ridgeback"], preprocess="imagenet")
        switched = surgery.load(
            surgery.inject(model, samples, out, method=Method("paper", 109)).path
        )
        after, restored = (ranks(switched, own, Ridgeback=True) for own in (test, censored))
        turned = after[~having & (before > 0)] == 0
        shares = after[missed[0]] < 1, after[missed[1]] < 5, restored[lost] == 0, turned
        figures.append([share.mean() for share in shares])
    first, fifth, restored, turned = np.mean(figures, axis=0)
    yield f"mends {first:.1%} of {missed[0].sum()} top-1 and {fifth:.1%} of {missed[1].sum()} top-5"
    yield f"restores {restored:.1%} of the {lost.sum()} that an occluded square loses"
    yield f"turns {turned:.1%} of other dogs into ridgebacks"


def main() -> None:
    draws = int(sys.argv[1]) if sys.argv[1:] else DRAWS
    for experiment in (
        sensitivity,
        metrics_and_values,
        sweeps,
        relations,
        mending,
        signs,
        ridgebacks,
    ):
        with tempfile.TemporaryDirectory() as folder:
            lines = experiment(draws, Path(folder))
            print(f"\n{experiment.__name__.replace('_', ' ').capitalize()}")
            for title, part in (("Theirs:", iter(lines.__next__, "")), ("Ours:", lines)):
                for number, line in enumerate(part):
                    print(f"  {'' if number else title:<8}{line}", flush=True)


if __name__ == "__main__":
    main()
