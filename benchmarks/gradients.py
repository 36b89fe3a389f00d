"""The gradient methods beside PyTorch and Captum: do they agree, and which is faster?

    python benchmarks/gradients.py FOLDER [MODEL]...

FOLDER keeps the exported models. Our time is a whole `explain`, with decoding and building the
backward graph. Captum gets decoded samples, the classes, frozen weights and its best batch size.
"""

import copy
import sys
import tempfile
import warnings
from collections import deque
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from captum import attr
from common import report, seconds
from peers import HUB, TIMM, Batch, Pair

import surgery

STEPS, SIZES = 50, (1, 2, 4, 8, 16, 50)
# Samples for the methods of one pass, and for Integrated Gradients.
COUNTS = {"MobileNetV2": (192, 8), "ResNet-18": (192, 8), "ViT": (64, 2), "DistilBERT": (400, 12)}
Peer = Callable[[Batch, torch.Tensor, int], torch.Tensor]


def peers(network: torch.nn.Module, layer: torch.nn.Module, maps: bool) -> dict[str, Peer]:
    def grad_cam(batch: Batch, target: torch.Tensor, _: int) -> torch.Tensor:
        heat = attr.LayerGradCam(network, layer).attribute(batch.x, target, relu_attributions=True)
        return (
            attr.LayerAttribution.interpolate(heat, batch.x.shape[2:], "bilinear") if maps else heat
        )

    found: dict[str, Peer] = {
        "gradient": lambda b, t, _: attr.Saliency(network).attribute(b.x, t, abs=False),
        "integrated-gradients": lambda b, t, size: attr.IntegratedGradients(network).attribute(
            b.x, b.baseline, t, n_steps=STEPS, internal_batch_size=size
        ),
        "deeplift": lambda b, t, _: attr.DeepLift(network).attribute(b.x, b.baseline, t),
        "grad-cam": grad_cam,
    }
    if maps:
        found["guided-backprop"] = lambda b, t, _: attr.GuidedBackprop(network).attribute(b.x, t)
    return found


def ours(model: surgery.Model, samples: surgery.Samples, method: str) -> surgery.Attribution:
    return surgery.explain(model, samples, method, steps=STEPS if "integrated" in method else None)


def difference(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.linalg.norm(one - other) / np.linalg.norm(other))


def agreement(pair: Pair, method: str, peer: Peer) -> None:
    samples = pair.samples(2 if "integrated" in method and pair.name == "ViT" else 5)
    result, errors, gaps = ours(pair.model, samples, method), [], []
    for batch in pair.batches(samples, 1):
        (row,), (values,) = batch.rows, result.values.values()
        theirs = peer(batch, torch.tensor(result.classes[[row]]), 8)[0].detach().numpy()
        if result.gaps is not None:
            change = result.scores[row] - result.baseline_scores[row]
            gaps.append(np.abs([result.gaps[row] / change, theirs.sum() / change - 1]))
        if pair.text:
            theirs = np.linalg.norm(theirs, axis=1) if method == "gradient" else theirs.sum(axis=1)
            theirs[[0, -1]] = 0
        if method != "grad-cam" or pair.name in TIMM:  # Captum takes tokens for channels
            errors.append(difference(values[row][: len(theirs)], theirs))
    if gaps:
        own, theirs = np.max(gaps, axis=0)
        report(f"  {method}: our gap", own, most=1e-3 if method == "deeplift" else None)
        report(f"  {method}: Captum's gap", theirs)
    if errors:
        bound = 1e-3 if method in ("gradient", "integrated-gradients") else None
        report(f"  {method}: relative difference, median", np.median(errors), most=bound)
        report(f"  {method}: relative difference, worst", max(errors), most=bound)


def rounding(pair: Pair) -> None:
    """A ReLU at nearly 0 falls either way, so rounding alone moves a gradient by this much."""
    exact, errors = copy.deepcopy(pair.network).double(), []
    for batch in pair.batches(pair.samples(5), 1):
        target = pair.network(batch.x).argmax(dim=1)
        single, double = (
            attr.Saliency(network).attribute(x, target, abs=False).numpy()
            for network, x in ((pair.network, batch.x), (exact, batch.x.detach().double()))
        )
        errors.append(difference(single, double))
    report("  PyTorch's gradient in float32 against float64, median", np.median(errors))
    report("  and worst", max(errors))


def speed(pair: Pair, method: str, peer: Peer) -> float:
    stepping = method == "integrated-gradients"
    samples = pair.samples(COUNTS[pair.name][stepping], skip=2)
    results = []
    spent = seconds(lambda: results.append(ours(pair.model, samples, method)))
    targets = torch.tensor(results[0].classes)

    def timed(batches: list[Batch], size: int) -> float:
        """Keeping the results would keep PyTorch's graphs too, and slow it down."""
        return seconds(lambda: deque((peer(b, targets[b.rows], size) for b in batches), maxlen=0))

    def rate(size: int) -> float:
        """Seconds for a unit of work. A step of Integrated Gradients costs what a gradient does."""
        first = max(pair.batches(samples, 1 if stepping else size), key=lambda b: len(b.rows))
        rows = np.resize(first.rows, size) if stepping else first.rows
        x, baseline = (
            own.detach().expand(len(rows), *own.shape[1:]) for own in (first.x, first.baseline)
        )
        batch = Batch(rows, x.clone().requires_grad_(), baseline)
        trial = peers(pair.network, pair.layer, False)["gradient"] if stepping else peer
        return (
            min(seconds(lambda: trial(batch, targets[rows], size)) for _ in range(3))
            / batch.x.numel()
        )

    size = min(SIZES[: 3 if pair.name == "ViT" else 5 if pair.name in TIMM else None], key=rate)
    theirs = timed(list(pair.batches(samples, 1 if stepping else size)), size)
    report(
        f"  {method}: {spent:.1f} s on {len(samples)}, x faster than Captum at {size}",
        theirs / spent,
        least=1,
    )
    return theirs / spent


def plain_network() -> None:
    """Captum's DeepLIFT keeps its sum here: it knows every layer, and no ReLU feeds a pool."""
    torch.manual_seed(0)
    nn = torch.nn
    blocks = (
        m
        for n in (3, 16)
        for m in (nn.Conv2d(n, 16, 3), nn.MaxPool2d(2), nn.Conv2d(16, 16, 1), nn.ReLU())
    )
    network = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(576, 32), nn.Tanh(), nn.Linear(32, 4))
    x, baseline = torch.randn(2, 8, 3, 32, 32)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "m.onnx")
        torch.onnx.export(network.eval(), x, path, input_names=["x"], dynamo=False)
        model = surgery.load(path)
    samples, starts = (surgery.from_arrays(model, {"x": own.numpy()}) for own in (x, baseline))
    result = surgery.explain(model, samples, "deeplift", baseline=starts)
    theirs = attr.DeepLift(network).attribute(x, baseline, torch.tensor(result.classes))
    error = difference(result.values["x"], theirs.detach().numpy())
    report("DeepLIFT on a plain convolutional network: relative difference", error, most=1e-3)


def main() -> None:
    warnings.simplefilter("ignore")
    folder, ratios = Path(sys.argv[1]), []
    folder.mkdir(exist_ok=True)
    plain_network()
    for name in sys.argv[2:] or (*TIMM, *HUB):
        print(name)
        pair = Pair(name, folder)
        if name in TIMM:
            rounding(pair)
        for method, peer in peers(pair.network, pair.layer, name in TIMM).items():
            agreement(pair, method, peer)
            ratios.append(speed(pair, method, peer))
    report("Geometric mean, x faster than Captum", np.exp(np.log(ratios).mean()), least=2)


if __name__ == "__main__":
    main()
