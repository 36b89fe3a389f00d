"""The checks on explanations, on real models.

    python benchmarks/checks.py images RESNET_18.onnx
    python benchmarks/checks.py hybrid DISTILBERT_FOLDER
    python benchmarks/checks.py agreement DISTILGPT2_FOLDER

The slow methods get the first of the same documents, and fewer evaluations than by default.
"""

import sys

from common import data_folder, report

import surgery

FAST = ("gradient", "gradient-x-input", "deeplift", "grad-cam", "limsse", "c-shapley")
SLOW = ("integrated-gradients", "occlusion", "lime", "kernel-shap", "l-shapley")


def main() -> None:
    task, model, data = sys.argv[1], surgery.load(sys.argv[2]), data_folder() / "data"
    if task == "images":
        samples = surgery.read_samples(model, data / "dogs/other", preprocess="imagenet")
        methods = ["gradient", "deeplift", "grad-cam", "guided-backprop", "guided-grad-cam"]
        results = [
            surgery.compare(
                model, samples, methods, ["randomisation", "class", "deletion"], count=12
            )
        ]
    elif task == "hybrid":
        samples = surgery.read_samples(model, data / "text/sst2_dev.csv")
        results = [
            surgery.compare(model, samples, methods, [task], count=count, evaluations=384)
            for methods, count in ((FAST, 60), (SLOW, 30))
        ]
    else:
        samples = surgery.read_samples(model, data / "text/agreement.csv")
        results = [surgery.compare(model, samples, (*FAST, *SLOW, "shapley"), [task], count=100)]
    for name, checked in (own for result in results for own in result.checks.items()):
        print(f"{name}, on {checked.samples}")
        for method, score in (checked.scores | dict(checked.references)).items():
            interval = "{:.2f} to {:.2f}".format(*score.interval) if score.interval else ""
            report(f"  {method}: {interval}, passed: {score.passed}", score.value)


if __name__ == "__main__":
    main()
