"""Where image preprocessing comes from: a preset, a config file, or the model's metadata."""

import ast
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from surgery.data.preprocessing import Preprocessing, Size
from surgery.errors import SurgeryError
from surgery.files import PathLike, read_json
from surgery.graph.model import Model
from surgery.graph.record import read_record

CONFIG_NAME = "preprocessor_config.json"
PRESETS = {
    "unit": Preprocessing(scale=1 / 255),
    "imagenet": Preprocessing(
        crop_share=0.875,
        resample=Image.Resampling.BICUBIC.value,
        scale=1 / 255,
        mean=(0.485, 0.456, 0.406),
        deviation=(0.229, 0.224, 0.225),
    ),
    "raw": Preprocessing(),
    "keras": Preprocessing(scale=1 / 127.5, mean=(1.0,)),
    "keras-bgr": Preprocessing(bgr=True, mean=(103.939, 116.779, 123.68)),
    "ultralytics": Preprocessing(letterbox=True, scale=1 / 255),
}


def choose_preprocessing(asked: PathLike | Preprocessing | None, model: Model) -> Preprocessing:
    """Take what was asked for, else what the model stores, else what lies beside it."""
    choices = f"--preprocess {'|'.join(PRESETS)}, or the path of a {CONFIG_NAME}"
    if isinstance(asked, Preprocessing):
        return asked
    if asked is not None:
        if str(asked) in PRESETS:
            return PRESETS[str(asked)]
        if not Path(asked).exists():
            raise SurgeryError(f"{str(asked)!r} is neither a preset nor a file. Give {choices}.")
        return _read_config(Path(asked))
    if stored := read_record(model).preprocessing.get("image"):
        return Preprocessing.from_json(stored)
    if model.metadata.get("author") == "Ultralytics" and "imgsz" in model.metadata:
        height, width = ast.literal_eval(model.metadata["imgsz"])
        steps = replace(PRESETS["ultralytics"], size=(height, width))
        classifies = model.metadata.get("task") == "classify"
        return replace(steps, letterbox=False, crop_share=1.0) if classifies else steps
    timm = model.beside("config.json") if "pretrained_cfg" in model.config() else None
    if path := model.beside(CONFIG_NAME) or timm:
        return _read_config(path)
    raise SurgeryError(
        f"{model.path.name} does not say how to preprocess images, and a wrong guess would give "
        f"wrong results. Give {choices}."
    )


def _read_config(path: Path) -> Preprocessing:
    config = read_json(path)
    try:
        timm = config.get("pretrained_cfg")
        return _from_timm(timm) if timm else _from_config(config)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise SurgeryError(f"Cannot take the preprocessing from {path}: {cause}.") from error


def _from_timm(config: dict[str, Any]) -> Preprocessing:
    _, height, width = config["input_size"]
    share, mode = config["crop_pct"], config.get("crop_mode", "center")
    if mode not in ("center", "squash") or height != width:
        raise ValueError("only a square crop in the mode 'center' or 'squash' is supported")
    return Preprocessing(
        size=(height, width),
        resize=(int(height / share), int(width / share)) if mode == "squash" else None,
        crop_share=share if mode == "center" else None,
        resample=Image.Resampling[config["interpolation"].upper()].value,
        scale=1 / 255,
        mean=tuple(config["mean"]),
        deviation=tuple(config["std"]),
    )


def _from_config(config: dict[str, Any]) -> Preprocessing:
    """Follow Hugging Face's image processors."""
    if steps := [step for step in ("do_pad", "do_flip_channel_order") if config.get(step)]:
        raise ValueError(f"{steps[0]} is not supported")
    size = config["size"]
    cropped = config.get("do_center_crop", False)
    if isinstance(size, int):  # older files; the meaning depends on whether a crop follows
        size = {"shortest_edge": size} if cropped or "crop_pct" in config else _square(size)
    if "longest_edge" in size or not config.get("do_resize", True):
        raise ValueError("it does not give images one fixed size")

    geometry: dict[str, Any]
    if "crop_pct" in config:  # ConvNeXt and ResNet, which stop cropping at 384 pixels
        side = size["shortest_edge"]
        shorter = int(side / (config["crop_pct"] or 0.875)) if side < 384 else None
        geometry = {"size": (side, side), "shorter_side": shorter}
    elif not cropped:
        geometry = {"size": _size(size)}
    elif "shortest_edge" in size:
        geometry = {"size": _size(config["crop_size"]), "shorter_side": int(size["shortest_edge"])}
    else:
        geometry = {"size": _size(config["crop_size"]), "resize": _size(size)}

    if config.get("do_normalize", True):
        for field, key in (("mean", "image_mean"), ("deviation", "image_std")):
            geometry[field] = tuple(np.array(config[key], float).ravel().tolist())
    scale = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
    resample = Image.Resampling(config.get("resample", Image.Resampling.BILINEAR))
    return Preprocessing(resample=resample.value, scale=float(scale), **geometry)


def _square(side: int) -> dict[str, int]:
    return {"height": side, "width": side}


def _size(size: int | dict[str, int]) -> Size:
    sides = _square(size) if isinstance(size, int) else size
    return int(sides["height"]), int(sides["width"])
