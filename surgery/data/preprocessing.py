"""The steps from a picture to a model's input."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from PIL import Image

Size = tuple[int, int]  # height, width
_LETTERBOX_GREY = 114


@dataclass(frozen=True)
class Preprocessing:
    """Resize, crop the centre, scale, subtract the mean and divide by the deviation."""

    size: Size | None = None  # what the model receives; None for its declared size
    resize: Size | None = None  # stretch to this before cropping, or
    shorter_side: int | None = None  # scale until the shorter side has this length, or
    crop_share: float | None = None  # until the crop is this share of it; else stretch to `size`
    letterbox: bool = False  # in place of all those: scale to fit, and pad with grey
    bgr: bool = False  # `mean` and `deviation` are then in that order too
    resample: int = Image.Resampling.BILINEAR.value
    scale: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[float, ...] = (1.0,)

    def fit(self, image: Image.Image, size: Size) -> Image.Image:
        if self.letterbox:
            return _letterbox(image, size)
        height, width = self._resized(image, size)
        image = image.resize((width, height), self.resample)
        # torchvision rounds the margins and transformers truncates them.
        whole = round if self.crop_share else np.floor
        top, left = int(whole((height - size[0]) / 2)), int(whole((width - size[1]) / 2))
        return image.crop((left, top, left + size[1], top + size[0]))

    def margins(self, image: Image.Image, size: Size) -> Size:
        """Of the picture's own pixels, how many the crop takes off the top and off the left."""
        resized = size if self.letterbox else self._resized(image, size)
        lengths = zip(image.size[::-1], resized, size, strict=True)
        down, across = (
            math.ceil(own * max(1 - kept / whole, 0) / 2) for own, whole, kept in lengths
        )
        return down, across

    def _resized(self, image: Image.Image, size: Size) -> Size:
        if side := self.shorter_side or (self.crop_share and int(min(size) / self.crop_share)):
            shorter = min(image.size)
            return side * image.height // shorter, side * image.width // shorter
        return self.resize or size

    def normalise(self, pixels: np.ndarray) -> np.ndarray:
        """Take and give (samples, channels, height, width)."""
        mean, deviation = (np.array(v, "f4").reshape(-1, 1, 1) for v in (self.mean, self.deviation))
        pixels = pixels[:, ::-1] if self.bgr else pixels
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


def _letterbox(image: Image.Image, size: Size) -> Image.Image:
    ratio = min(size[0] / image.height, size[1] / image.width)
    width, height = (max(1, round(side * ratio)) for side in image.size)
    # Unlike `resize`, a transform does not smooth first, and neither does OpenCV.
    whole = (0, 0, *image.size)
    scaled = image.transform(
        (width, height), Image.Transform.EXTENT, whole, Image.Resampling.BILINEAR
    )
    boxed = Image.new(image.mode, size[::-1], (_LETTERBOX_GREY,) * len(image.getbands()))
    boxed.paste(scaled, ((size[1] - width) // 2, (size[0] - height) // 2))
    return boxed
