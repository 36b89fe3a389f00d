"""Image files as model inputs. They are decoded when needed, so memory does not grow with them."""

import copy
import math
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from surgery.data.decoding import decode
from surgery.data.looks import Look
from surgery.data.marks import Mark
from surgery.data.preprocessing import Preprocessing, Size
from surgery.data.samples import Inputs
from surgery.errors import SurgeryError
from surgery.files import sha256
from surgery.graph import signature
from surgery.graph.model import Model

_CACHE_BYTES = 64_000_000  # of resized pictures: decoding a photograph can cost more than the model
_CHANNEL_COUNTS = (1, 3)


def is_image_name(name: str) -> bool:
    return Image.registered_extensions().get(Path(name).suffix.lower()) in Image.OPEN


class ImageInputs(Inputs):
    def __init__(self, model: Model, paths: Sequence[Path], preprocessing: Preprocessing) -> None:
        self._steps = preprocessing
        self.paths = paths
        (self._port,) = signature.inputs(model)
        _, *rest = self._port.shape or ()
        self._channels_last = rest[2] in _CHANNEL_COUNTS and rest[0] not in _CHANNEL_COUNTS
        channels, height, width = (rest[2], *rest[:2]) if self._channels_last else rest
        self._channels = 1 if channels == 1 else 3
        if missing := [path for path in paths if not path.is_file()]:
            more = f" {len(missing) - 1} more are missing too." if len(missing) > 1 else ""
            raise SurgeryError(f"There is no image file {missing[0]}.{more}")
        self._size = self._choose_size(height, width)
        self._check_steps()
        self._sample_bytes = math.prod(self._size) * self._channels
        self._cache: dict[int, np.ndarray] = {}
        self._mark: Mark | None = None  # on the second half of the rows
        self._checksums = np.empty(0, np.uint32)

    def marked(self, rows: np.ndarray, mark: Mark) -> "ImageInputs":
        """These images as they are, and then again with the mark."""
        other = copy.copy(self)
        other.paths, other._mark = [self.paths[row] for row in rows.tolist()] * 2, mark
        other._cache, other._checksums = {}, np.zeros(2 * len(rows), np.uint32)
        return other

    def differ(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.asarray(self._checksums[rows] != self._checksums[others])

    def _mark_of(self, row: int) -> Mark | None:
        return self._mark if row >= len(self.paths) // 2 else None

    def _choose_size(self, height: int | str, width: int | str) -> Size:
        asked = self._steps.size
        if isinstance(height, int) and isinstance(width, int):
            if asked and asked != (height, width):
                raise SurgeryError(
                    f"The preprocessing gives images of {asked[0]} x {asked[1]}, and the model "
                    f"takes {height} x {width}. Is it this model's preprocessing?"
                )
            return height, width
        if self._steps.letterbox:
            return asked or (640, 640)  # Ultralytics' default
        if asked or self._steps.crop_share:
            return asked or (224, 224)  # ImageNet's crop
        sizes = {decode(path).size[::-1] for path in self.paths}
        if len(sizes) > 1:
            raise SurgeryError(
                "The model does not fix a height and width, and the images differ in size. "
                "Give --preprocess a preprocessor_config.json that sets one."
            )
        return sizes.pop()

    def _check_steps(self) -> None:
        if max(len(self._steps.mean), len(self._steps.deviation)) not in (1, self._channels):
            raise SurgeryError(
                f"The preprocessing does not fit the model's {self._channels} colour channel(s)."
            )
        plain = (self._steps.scale, self._steps.mean, self._steps.deviation) == (1, (0,), (1,))
        if "float" not in self._port.dtype and not plain:
            raise SurgeryError(
                f"The model takes {self._port.dtype} pixels, which cannot hold scaled values. "
                "Give --preprocess raw."
            )

    @property
    def nbytes(self) -> int:
        return min(_CACHE_BYTES, len(self.paths) * self._sample_bytes)

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        pixels = np.stack([self._pixels(row) for row in rows.tolist()])
        values = self._steps.normalise(pixels.transpose(0, 3, 1, 2))
        values = values.transpose(0, 2, 3, 1) if self._channels_last else values
        return {self._port.name: values.astype(self._port.dtype, copy=False)}

    def look(self, row: int) -> Look:
        return Look(self._pixels(row))

    def recipe(self) -> dict[str, Any]:
        return {"image": self._steps.to_json()}

    def fingerprint(self, row: int) -> bytes:
        digest = sha256(self.paths[row], "read the image")
        return digest.encode() + b"marked" * bool(self._mark_of(row))

    def _pixels(self, row: int) -> np.ndarray:
        pixels = self._cache.get(row)
        if pixels is None:
            image, mark = decode(self.paths[row]), self._mark_of(row)
            image = mark.on(image, self._steps.margins(image, self._size)) if mark else image
            image = image.convert("L" if self._channels == 1 else "RGB")
            pixels = np.atleast_3d(np.asarray(self._steps.fit(image, self._size)))
            if self._mark:
                self._checksums[row] = zlib.crc32(np.ascontiguousarray(pixels).data)
            if (len(self._cache) + 1) * self._sample_bytes <= _CACHE_BYTES:
                self._cache[row] = pixels
        return pixels


def takes_images(ports: Sequence[signature.Port]) -> bool:
    shape = ports[0].shape if len(ports) == 1 else None
    if not shape or len(shape) != 4:
        return False
    ends = (shape[1], shape[3])
    return any(end in _CHANNEL_COUNTS for end in ends) or all(isinstance(e, str) for e in ends)
