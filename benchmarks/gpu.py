"""MobileNetV2 on a GPU: the scan, the switch, idle switches, and two explanations beside Captum.

    python benchmarks/gpu.py FOLDER [DEVICE]

It needs the `gpu` and `bench` extras. FOLDER keeps the exported model. DEVICE is cuda by default.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from captum import attr
from common import best_batch, data_folder, decoded, outputs, report, seconds
from peers import Pair

import surgery
from surgery.runtime import cuda

SIDE, EXPLAINED, SIZES = 200, 8, (8, 32, 64, 128)


def main() -> None:
    folder, device = Path(sys.argv[1]), (*sys.argv[2:], "cuda")[0]
    pair, dogs = Pair("MobileNetV2", folder), data_folder() / "data/dogs"
    cpu, gpu = pair.model, surgery.on_device(pair.model, device)
    files = surgery.read_folders(
        cpu, dogs / "ridgeback", dogs / "other", "Dog", preprocess="imagenet"
    )
    labels = files.concepts["Dog"]
    rows = np.hstack([np.flatnonzero(labels == side)[:SIDE] for side in (1, -1)])
    feeds = files.take(rows)
    samples = surgery.from_arrays(cpu, feeds, {"Dog": labels[rows] > 0})

    def plain(path: Path) -> float:
        providers = [cuda.provider(gpu.gpu.index) if gpu.gpu else "CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(path, providers=providers)
        batch = best_batch(session, feeds, sizes=SIZES)
        return min(seconds(lambda: outputs(session, feeds, batch)) for _ in range(3))

    base = plain(cpu.path)
    here, there = (surgery.scan(own, samples).concepts["Dog"].scores for own in (cpu, gpu))
    report(
        "Scores, from the CPU's: mean difference",
        np.hstack([abs(here[n] - there[n]).ravel() for n in here]).mean(),
        most=0.01,
    )
    report("A whole scan, x plain", seconds(lambda: surgery.scan(gpu, samples)) / base, most=2)
    for own in (cpu, gpu):
        finding = surgery.inject(own, samples, folder / "switched.onnx").concepts["Dog"]
        report(
            f"On {own.device}, {finding.verdict}: the held-out effect", finding.effect.mean.value
        )
    report("Idle switches, x plain", plain(folder / "switched.onnx") / plain(cpu.path), most=1.02)

    torch.backends.cudnn.allow_tf32 = False
    few, network = pair.samples(EXPLAINED), pair.network.to(gpu.device)
    x = torch.from_numpy(decoded(few)["image"]).to(gpu.device)
    target, window = network(x).argmax(dim=1), (3, 28, 28)
    peers = {
        "integrated-gradients": lambda n: attr.IntegratedGradients(network).attribute(
            x, target=target, internal_batch_size=n
        ),
        "occlusion": lambda n: attr.Occlusion(network).attribute(
            x, window, window, target=target, perturbations_per_eval=n // EXPLAINED
        ),
    }
    for method, peer in peers.items():
        theirs = min(seconds(lambda n=n, peer=peer: peer(n).cpu()) for n in SIZES)
        steps = {} if method == "occlusion" else {"steps": 50}
        ours = seconds(
            lambda method=method, steps=steps: surgery.explain(gpu, few, method, **steps)
        )
        report(f"{method}: x faster than Captum", theirs / ours)


if __name__ == "__main__":
    main()
