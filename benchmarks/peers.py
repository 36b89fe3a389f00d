"""The same four models in PyTorch and in ONNX, with the same samples. Needs the `bench` extra."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from cases import read_rows, written
from common import data_folder

import surgery

TIMM = {"MobileNetV2": "mobilenetv2_100.ra_in1k", "ResNet-18": "resnet18.a1_in1k"}
HUB = {
    "ViT": "google/vit-base-patch16-224",
    "DistilBERT": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}


@dataclass(frozen=True)
class Batch:
    rows: np.ndarray
    x: torch.Tensor  # pixels, or word vectors
    baseline: torch.Tensor


class Logits(torch.nn.Module):
    def __init__(self, network: torch.nn.Module, port: str) -> None:
        super().__init__()
        self.network, self.port = network, port

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.network(**{self.port: x}).logits


class Pair:
    """`folder` keeps the exported models between runs."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder, self.text = name, folder, name == "DistilBERT"
        path = folder / name
        if name in TIMM:
            self.network = timm.create_model(TIMM[name], pretrained=True)
            self.layer = self.network.bn2 if name == "MobileNetV2" else self.network.layer4
            if not (path := path.with_suffix(".onnx")).exists():
                example, free = torch.zeros(2, 3, 224, 224), {"image": {0: "N"}}
                torch.onnx.export(
                    self.network.eval(),
                    example,
                    path,
                    input_names=["image"],
                    dynamic_axes=free,
                    dynamo=False,
                )
        else:
            kind = "Sequence" if self.text else "Image"
            own = getattr(transformers, f"AutoModelFor{kind}Classification").from_pretrained(
                HUB[name]
            )
            self.network = Logits(own, "inputs_embeds" if self.text else "pixel_values")
            norms = [m for m in own.modules() if isinstance(m, torch.nn.LayerNorm)]
            self.layer = norms[-3]  # what the last attention reads
            if not path.exists():
                recipe = Path(__file__).parent.parent / "models/export_hub.py"
                subprocess.run(
                    [sys.executable, recipe, HUB[name], path], check=True, capture_output=True
                )
        self.network.eval().requires_grad_(False)
        for module in self.network.modules():
            module.inplace = False  # Captum's hooks need that
        self.model = surgery.load(path)

    def samples(self, count: int, skip: int = 0) -> surgery.Samples:
        shared = data_folder().absolute()
        if self.text:
            rows = read_rows(shared / "data/text/sst2_test.csv")
        else:
            rows = [{"image": path} for path in sorted(shared.glob("data/dogs/other/*"))]
        table = written(self.folder / "samples.csv", rows[skip : skip + count])
        preset = "imagenet" if self.name in TIMM else None
        return surgery.read_samples(self.model, table, preprocess=preset)

    def batches(self, samples: surgery.Samples, size: int) -> Iterator[Batch]:
        """Texts go with others of their length, which is the fastest way for PyTorch too."""
        lengths = np.zeros(len(samples)) if samples.lengths is None else samples.lengths
        for group in (np.flatnonzero(lengths == own) for own in np.unique(lengths)):
            for rows in (group[at : at + size] for at in range(0, len(group), size)):
                x = torch.from_numpy(next(iter(samples.take(rows).values())))
                x = self.network.network.get_input_embeddings()(x) if self.text else x
                baseline = torch.zeros_like(x)
                if self.text:
                    baseline[:, [0, -1]] = x[:, [0, -1]]
                yield Batch(rows, x.requires_grad_(), baseline)
