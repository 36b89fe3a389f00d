"""Occlusion, LIME and Kernel SHAP beside Captum: do they agree, and which is faster?

    python benchmarks/perturbations.py FOLDER [MODEL]...

Our time is a whole `explain`, with decoding and loading the session. Captum gets decoded samples,
the classes, the same features, channels-last weights and its best batch size. It deletes words too,
and pads a batch to its longest text. An error is measured between the results of two seeds.
"""

import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from captum import attr
from captum._utils.models.linear_model import SkLearnLinearRegression
from common import report, seconds
from peers import TIMM, Pair

import surgery
from surgery.runtime.session import Session

EVALUATIONS, PATCH = 1024, 28
# Samples for occlusion, and for the methods that sample.
COUNTS = {"MobileNetV2": (12, 2), "ResNet-18": (6, 1), "DistilBERT": (60, 4)}


class Peer:
    def __init__(self, pair: Pair, samples: surgery.Samples, row: int) -> None:
        self.x = torch.from_numpy(next(iter(samples.take(np.array([row])).values())))
        self.network, self.text = pair.network, pair.text
        if pair.text:
            words = samples.inputs.words(row)
            self.words = torch.full(self.x.shape[1:], len(words))
            for number, word in enumerate(words):
                self.words[word.places] = number
            self.ids, self.x = self.x[0], torch.ones(1, len(words))
            self.features = torch.arange(len(words))[None]
        else:
            side = torch.arange(224) // PATCH
            self.features = (side[:, None] * (224 // PATCH) + side)[None, None]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not self.text:
            return self.network(x.contiguous(memory_format=torch.channels_last))
        kept = torch.nn.functional.pad(x, (0, 1), value=1)[:, self.words] > 0
        order = (~kept).byte().argsort(dim=1, stable=True)[:, : kept.sum(dim=1).max()]
        real = kept.gather(1, order)
        return self.network.network(self.ids[order], attention_mask=real.long()).logits

    def explain(self, method: str, target: int, size: int, evaluations: int) -> np.ndarray:
        settings = {"target": target, "feature_mask": self.features, "perturbations_per_eval": size}
        if method == "occlusion":
            values = attr.FeatureAblation(self.forward).attribute(self.x, **settings)
            return (
                values.numpy()[0] if self.text else values.numpy()[0, 0, ::PATCH, ::PATCH].ravel()
            )

        def nearness(_: object, __: object, mask: torch.Tensor, **___: object) -> float:
            return float(np.exp(-(((1 - mask.float().mean().sqrt().item()) / 0.25) ** 2) / 2))

        lime = attr.Lime(self.forward, SkLearnLinearRegression(), nearness)
        peer = lime if method == "lime" else attr.KernelShap(self.forward)
        return peer.attribute(
            self.x, n_samples=evaluations, return_input_shape=False, **settings
        ).numpy()[0]


def by_feature(result: surgery.Attribution, row: int) -> np.ndarray:
    if words := result.features(row):
        return np.array([value for _, value in words])
    (values,) = result.values.values()
    return values[row, 0, ::PATCH, ::PATCH].ravel() * 3 * PATCH**2


def timed(work: Callable[[int], np.ndarray], seeds: int) -> tuple[float, np.ndarray, float]:
    """The mean time, the first result, and the error."""
    found = []
    spent = np.mean([seconds(lambda seed=seed: found.append(work(seed))) for seed in range(seeds)])
    return spent, found[0], float(np.sqrt(np.square(found[0] - found[-1]).mean() / 2))


def measure(pair: Pair, method: str) -> tuple[float, float]:
    """How many times as fast we are: with as many evaluations, and at no larger an error."""
    sampled = method != "occlusion"
    samples, classes = pair.samples(COUNTS[pair.name][sampled], skip=20), []
    peers = [Peer(pair, samples, row) for row in range(len(samples))]

    def ours(seed: int, evaluations: int = EVALUATIONS) -> np.ndarray:
        settings = {"evaluations": evaluations} if sampled else {}
        result = surgery.explain(pair.model, samples, method, seed=seed, **settings)
        classes[:] = result.classes.tolist()
        return np.hstack([by_feature(result, row) for row in range(len(samples))])

    def theirs(seed: int) -> np.ndarray:
        torch.manual_seed(seed)
        each = zip(peers, classes, strict=True)
        return np.hstack([peer.explain(method, own, size, EVALUATIONS) for peer, own in each])

    spent, values, error = timed(ours, 1 + sampled)
    sizes = (8, 16, 64) if pair.text else (1, 2, 4, 8)
    trial = peers[0].explain
    trial(method, 0, 2, 64)
    size = min(sizes, key=lambda own: seconds(lambda: trial(method, 0, own, 64)))
    their_time, their_values, their_error = timed(theirs, 1 + sampled)
    difference = np.linalg.norm(values - their_values) / np.linalg.norm(values)
    report(f"  {method}: relative difference", difference, most=None if sampled else 1e-3)
    report(
        f"  {method}: {spent:.1f} s, x faster than Captum at {size}", their_time / spent, least=1
    )
    if not sampled:
        return their_time / spent, their_time / spent
    report(f"  {method}: Captum's error, x ours", their_error / error)
    # Errors fall with the root of the evaluations. Try somewhat more than that asks for.
    if (fewer := int(1.2 * EVALUATIONS * (error / their_error) ** 2)) < EVALUATIONS:
        fewer = max(fewer, EVALUATIONS // 4)
        less, _, new_error = timed(lambda seed: ours(seed + 2, fewer), 2)
        report(
            f"  {method}: Captum's error, x ours with {fewer} evaluations", their_error / new_error
        )
        if new_error <= their_error:
            report(f"  {method}: x faster with those", their_time / less)
            return their_time / spent, their_time / less
    return their_time / spent, their_time / spent


def outside(pair: Pair) -> None:
    """The share of the processor's time that is not spent in onnxruntime's runs."""
    run, inside = Session.run, []

    def counted(session: Session, feeds: dict) -> list:
        start, outputs = time.thread_time(), run(session, feeds)
        inside.append(time.thread_time() - start)
        return outputs

    samples, Session.run, start = (
        pair.samples(4 if pair.text else 1, skip=40),
        counted,
        time.process_time(),
    )
    surgery.explain(pair.model, samples, "kernel-shap")
    Session.run = run
    report(
        "  Outside onnxruntime, %", 100 - 100 * sum(inside) / (time.process_time() - start), most=10
    )


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    ratios = []
    for name in sys.argv[2:] or COUNTS:
        print(name)
        pair = Pair(name, Path(sys.argv[1]))
        if name in TIMM:
            pair.network.to(memory_format=torch.channels_last)
            for module in pair.network.modules():
                module.inplace = True
        ratios += (measure(pair, method) for method in ("occlusion", "lime", "kernel-shap"))
        outside(pair)
    same, fewer = np.exp(np.log(ratios).mean(axis=0))
    report("Geometric mean, with as many evaluations", same)
    report("Geometric mean, at no larger an error", fewer, least=2)


if __name__ == "__main__":
    main()
