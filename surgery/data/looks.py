"""A sample as the model receives it, in a form that people can read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from surgery.graph.signature import shape_text

_MAX_LISTED = 64  # values of one array
_MIN_SIDE = 8  # of an array that is taken for a picture


@dataclass(frozen=True, eq=False)
class Look:
    picture: np.ndarray | None = None  # (height, width, 1 or 3) bytes
    texts: Sequence[str] = ()
    cells: Mapping[str, str] = field(default_factory=dict)


def as_text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, np.floating) else str(value)


def look_of_arrays(arrays: Mapping[str, np.ndarray]) -> Look:
    """Nothing says how a picture's values were scaled, so they are stretched over the range."""
    picture, cells = None, {}
    for name, array in arrays.items():
        if picture is None and (picture := _picture(array)) is not None:
            continue
        listed = array.size <= _MAX_LISTED
        cells[name] = ", ".join(map(as_text, array.flat)) if listed else shape_text(array.shape)
    return Look(picture, cells=cells)


def _picture(array: np.ndarray) -> np.ndarray | None:
    if array.ndim != 3 or array.dtype.kind not in "uf":
        return None
    pixels = np.moveaxis(array, 0, 2) if array.shape[0] in (1, 3) else array
    if pixels.shape[2] not in (1, 3) or min(pixels.shape[:2]) < _MIN_SIDE:
        return None
    if pixels.dtype == np.uint8:
        return pixels
    pixels = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
    return np.asarray(np.rint(255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)), np.uint8)
