"""Train the bundled TypeA model. Needs the `bench` extra.

    python models/train_trains.py models/trains.onnx

The model sees pictures and TypeA alone, never a concept label.
"""

import json
from pathlib import Path

import click
import numpy as np
import onnx
import torch
from torch import nn

from surgery import trains

BATCH = 48
FIRST_SEED = 1_000_000  # tests and benchmarks draw their trains from seeds below this


def network() -> nn.Sequential:
    def convolution(before: int, after: int, size: int = 3, stride: int = 1) -> list[nn.Module]:
        layer = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
        return [layer, nn.BatchNorm2d(after), nn.ReLU()]

    def dense(before: int, after: int) -> list[nn.Module]:
        return [nn.Linear(before, after), nn.ReLU()]

    layers = {
        "conv1": convolution(3, 16, size=5, stride=2),
        "conv2": [*convolution(16, 32), nn.MaxPool2d(2)],
        "conv3": [*convolution(32, 48), nn.MaxPool2d(2)],
        "conv4": convolution(48, 64),
        "conv5": convolution(64, 96),
        "pool": [nn.MaxPool2d(19), nn.Flatten()],
        "dense1": dense(96, 128),
        "dense2": dense(128, 64),
        "dense3": dense(64, 32),
        "head": [nn.Linear(32, 2)],
    }
    model = nn.Sequential()
    for name, modules in layers.items():
        model.add_module(name, nn.Sequential(*modules))
    return model


def train(model: nn.Module, steps: int, seed: int, shortcut: str | None, agreement: float) -> None:
    """Every batch is freshly drawn, so no picture is seen twice."""
    model.to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=steps)
    right = []
    for step in range(steps):
        batch = trains.generate(BATCH, FIRST_SEED + seed * steps + step)
        if shortcut:
            batch = batch.planted(shortcut, agreement, FIRST_SEED + seed * steps + step)
        images = torch.from_numpy(batch.inputs()).contiguous(memory_format=torch.channels_last)
        wanted = torch.from_numpy(batch.labels["TypeA"]).long()
        logits = model(images)
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, wanted).backward()
        optimiser.step()
        schedule.step()
        right.append((logits.argmax(1) == wanted).float().mean().item())
        if step % 100 == 99:
            print(f"step {step + 1}: accuracy {np.mean(right[-100:]):.4f}", flush=True)


def export(model: nn.Module, path: Path) -> None:
    torch.onnx.export(
        model.eval(),
        (torch.zeros(1, 3, 152, 152),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    proto = onnx.load(path)
    # "/conv1/conv1.2/Relu_output_0" reads better as "conv1/Relu".
    for node in proto.graph.node:
        for names in (node.input, node.output):
            for place, name in enumerate(names):
                if name.startswith("/"):
                    _, layer, _, operator = name.split("/")
                    names[place] = f"{layer}/{operator.removesuffix('_output_0')}"
    onnx.helper.set_model_props(proto, {"names": json.dumps(["other", "TypeA"])})
    onnx.checker.check_model(proto, full_check=True)
    onnx.save(proto, path)


@click.command()
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--steps", default=1500, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--shortcut", type=click.Choice(["Tint", "Mark"]), help="Plant it in the pictures.")
@click.option("--agreement", default=1.0, help="How often the shortcut goes with the class.")
def main(output: Path, steps: int, seed: int, shortcut: str | None, agreement: float) -> None:
    torch.manual_seed(seed)
    model = network()
    train(model, steps, seed, shortcut, agreement)
    export(model, output)


if __name__ == "__main__":
    main()
