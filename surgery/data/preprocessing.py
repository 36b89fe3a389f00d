"""The steps from a picture to a model's input, and where to learn them."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from surgery.errors import SurgeryError
from surgery.files import PathLike, explained

CONFIG_NAME = "preprocessor_config.json"
Size = tuple[int, int]  # height, width


@dataclass(frozen=True)
class Preprocessing:
    """Resize, crop the centre, scale, subtract the mean and divide by the deviation."""

    size: Size | None = None  # what the model receives; None for its declared size
    resize: Size | None = None  # stretch to this before cropping, or
    shorter_side: int | None = None  # scale until the shorter side has this length, or
    crop_share: float | None = None  # until the crop is this share of it; else stretch to `size`
    resample: int = Image.Resampling.BILINEAR.value
    scale: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[float, ...] = (1.0,)

    def fit(self, image: Image.Image, size: Size) -> Image.Image:
        height, width = self.resize or size
        if side := self.shorter_side or (self.crop_share and int(min(size) / self.crop_share)):
            shorter = min(image.size)
            height, width = side * image.height // shorter, side * image.width // shorter
        image = image.resize((width, height), self.resample)
        # torchvision rounds the margins and transformers truncates them.
        whole = round if self.crop_share else np.floor
        top, left = int(whole((height - size[0]) / 2)), int(whole((width - size[1]) / 2))
        return image.crop((left, top, left + size[1], top + size[0]))

    def normalise(self, pixels: np.ndarray) -> np.ndarray:
        """Take and give (samples, channels, height, width)."""
        mean, deviation = (np.array(v, "f4").reshape(-1, 1, 1) for v in (self.mean, self.deviation))
        values: np.ndarray = np.divide(pixels, np.float32(1 / self.scale), order="C")
        values -= mean
        values /= deviation
        return values

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Preprocessing":
        steps: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()
        }
        return cls(**steps)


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
}


def choose_preprocessing(
    asked: PathLike | Preprocessing | None, stored: Preprocessing | None, model_path: Path
) -> Preprocessing:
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
    if stored:
        return stored
    if model_path.with_name(CONFIG_NAME).exists():
        return _read_config(model_path.with_name(CONFIG_NAME))
    raise SurgeryError(
        f"{model_path.name} does not say how to preprocess images, and a wrong guess would give "
        f"wrong results. Give {choices}."
    )


def _read_config(path: Path) -> Preprocessing:
    with explained("read", path):
        content = path.read_bytes()
    try:
        return _from_config(json.loads(content))
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise SurgeryError(f"Cannot use {path} as a {CONFIG_NAME}: {cause}.") from error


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
