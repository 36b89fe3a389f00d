"""Does `audit` find a planted shortcut, and only where it was planted?

    alias train="python models/train_trains.py"
    train planted.onnx --steps 500 --seed 3 --shortcut Tint --agreement 0.85
    train clean.onnx --steps 500 --seed 3 --shortcut Tint --agreement 0.5
    python benchmarks/shortcut.py planted.onnx clean.onnx

In the audited samples the tint has nothing to do with the class.
"""

import sys
from collections import Counter

from cases import DRAWS, train_samples
from common import report

import surgery
from surgery import trains


def main() -> None:
    for path, planted in zip(sys.argv[1:], (True, False), strict=True):
        model, verdicts = surgery.load(path), Counter()
        for draw in range(DRAWS):
            drawn = trains.generate(400, 800 + draw).planted("Tint", 0.5, draw)
            finding = surgery.audit(model, train_samples(model, drawn, ["Tint"])).concepts["Tint"]
            verdicts[finding.verdict] += 1
        target = {"least": DRAWS} if planted else {"most": 0}
        report(f"{model.path.name}, {dict(verdicts)}: used", verdicts["used"], **target)


if __name__ == "__main__":
    main()
