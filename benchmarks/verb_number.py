"""Does a plural-subject switch in a language model set the number of the verb?

    python benchmarks/verb_number.py FOLDER

The folder is distilgpt2's, as models/export_hub.py wrote it. Each draw builds on four of the nine
sentence templates, and tests both positions of the switch on the other five.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from cases import DRAWS, read_rows, written
from common import bare, data_folder, report
from tokenizers import Tokenizer

import surgery

BUILT_ON, ITEMS = 4, 400


def forms(row: dict[str, str]) -> list[str]:
    """The plural verb, then the singular."""
    return sorted((row["verb_right"], row["verb_wrong"]), key=lambda verb: verb.endswith("s"))


def prefers_plural(path: Path, tokenizer: Tokenizer, rows: list[dict[str, str]]) -> np.ndarray:
    """(3, rows): idle, at present and at absent. "swims" is "swim" and one more token."""
    session, found = bare(path), np.zeros((3, len(rows)), bool)
    for column, row in enumerate(rows):
        plural, singular = (tokenizer.encode(f" {verb}").ids for verb in forms(row))
        ids = np.array([tokenizer.encode(row["prefix"]).ids + singular[:-1]])
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        for place, side in enumerate((0, 1, -1)):
            logits = session.run(None, feeds | {"switch_Plural": np.array([side])})[0][0, -1]
            rival = logits[plural[0]]
            if len(singular) > 1:
                rival = np.logaddexp.reduce(np.delete(logits, singular[-1]))
            found[place, column] = rival > logits[singular[-1]]
    return found


def main() -> None:
    model, rows = surgery.load(sys.argv[1]), read_rows(data_folder() / "data/text/agreement.csv")
    tokenizer = Tokenizer.from_file(str(model.beside("tokenizer.json")))
    shares = []
    for seed in range(DRAWS):
        rng = np.random.default_rng(seed)
        templates = rng.permutation(sorted({row["source"] for row in rows}))[:BUILT_ON]
        shuffled = [rows[place] for place in rng.permutation(len(rows))]
        built, test = (
            [row for row in shuffled if (row["source"] in templates) == own][:ITEMS]
            for own in (True, False)
        )
        with tempfile.TemporaryDirectory() as folder:
            table = ({"text": r["prefix"], "Plural": forms(r)[0] == r["verb_right"]} for r in built)
            samples = surgery.read_samples(model, written(Path(folder, "t.csv"), table), ["Plural"])
            result = surgery.inject(model, samples, Path(folder, "switched.onnx"), seed=seed)
            if not result.path:
                print(f"Draw {seed}: {result.concepts['Plural'].reason}")
                shares.append((np.nan, 0, 0))
                continue
            idle, present, absent = prefers_plural(result.path, tokenizer, test)
        single = np.array([len(tokenizer.encode(f" {forms(row)[1]}").ids) == 1 for row in test])
        right = (present.astype(int) + ~absent) / 2
        own = idle == [forms(row)[0] == row["verb_right"] for row in test]
        shares.append((own[single].mean(), right[single].mean(), right.mean()))
        report(
            f"  draw {seed}, strength {result.concepts['Plural'].probe.strength:g}",
            100 * shares[-1][1],
        )
    own, single, every = 100 * np.nanmean(shares, axis=0)
    report("The model's own agreement, on verbs of one token, %", own)
    report("The switch's verb number, on verbs of one token, %", single, least=90)
    report("The same on all items, %", every, least=90)


if __name__ == "__main__":
    main()
