"""Our preprocessing beside the models' own pipelines, on photographs. Needs the `bench` extra."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import timm.data
import transformers
from common import data_folder, report
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, save
from PIL import Image

import surgery

HUB = ("google/vit-base-patch16-224", "microsoft/resnet-50", "facebook/dinov2-small")
TIMM = "timm/resnet18.a1_in1k"
Pipeline = Callable[[Image.Image], np.ndarray]


def letterbox(image: Image.Image) -> np.ndarray:
    ratio = 224 / max(image.size)
    width, height = (round(side * ratio) for side in image.size)
    scaled = cv2.resize(np.asarray(image), (width, height), interpolation=cv2.INTER_LINEAR)
    margins = [((224 - side) // 2, (225 - side) // 2) for side in (height, width)]
    return np.pad(scaled, [*margins, (0, 0)], constant_values=114).transpose(2, 0, 1) / 255


def pipelines() -> Iterator[tuple[str, str, Pipeline]]:
    """A title, what to give as `preprocess`, and the reference."""
    for name in HUB:
        processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
        config = hf_hub_download(name, "preprocessor_config.json")
        yield name, config, lambda image, own=processor: own(image).pixel_values[0]
    config = timm.models.load_model_config_from_hf(TIMM)[0]
    transform = timm.data.create_transform(**timm.data.resolve_data_config(config))
    yield TIMM, hf_hub_download(TIMM, "config.json"), transform
    yield (
        "imagenet, beside timm",
        "imagenet",
        timm.data.create_transform(224, interpolation="bicubic"),
    )
    yield "ultralytics, beside OpenCV", "ultralytics", letterbox


def main() -> None:
    table = data_folder() / "data/dogs/concept.csv"
    ports = [
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, ["N", 3, 224, 224])] for n in "xy"
    ]
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "image", *ports)
    with tempfile.TemporaryDirectory() as folder:
        save(helper.make_model(graph), Path(folder, "model.onnx"))
        model = surgery.load(folder)
    for title, preprocess, theirs in pipelines():
        samples = surgery.read_samples(model, table, preprocess=preprocess)
        ours = samples.take(np.arange(100))["x"]
        images = (Image.open(table.parent / name).convert("RGB") for name in samples.names[:100])
        gap = np.abs(ours - np.stack([np.asarray(theirs(image)) for image in images]))
        report(f"{title}: largest difference", gap.max())


if __name__ == "__main__":
    main()
