"""Draw a train: side on, shifted and rotated, on a varied background."""

import math

import numpy as np
from PIL import Image, ImageDraw

from surgery.trains.rules import Train, Wagon

SIZE = 152
_LOCOMOTIVE, _SHORT, _LONG, _GAP = 18, 20, 29, 2  # widths; the longest train is 142 pixels
_ROOF, _FLOOR, _HEIGHT = 3, 20, 27
_MAX_DEGREES = 20

Colour = tuple[int, ...]


def draw(train: Train, rng: np.random.Generator) -> np.ndarray:
    """Return a SIZE x SIZE x 3 array of bytes."""
    strip = _strip(train, rng)
    turned = strip.rotate(
        rng.uniform(-_MAX_DEGREES, _MAX_DEGREES), Image.Resampling.BILINEAR, expand=True
    )
    image = _background(rng)
    corner = [math.floor(rng.random() * (SIZE - extent)) for extent in turned.size]
    image.paste(turned, (corner[0], corner[1]), turned)
    return np.asarray(image)


def _colour(rng: np.random.Generator, low: int, high: int) -> Colour:
    return tuple(rng.integers(low, high, 3).tolist())


def _background(rng: np.random.Generator) -> Image.Image:
    cells = int(rng.integers(2, 9))
    patches = Image.fromarray(rng.integers(110, 256, (cells, cells, 3), dtype=np.uint8))
    image = patches.resize((SIZE, SIZE), Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(image)
    for _ in range(rng.integers(0, 5)):
        pen.line(rng.integers(0, SIZE, 4).tolist(), _colour(rng, 90, 256), int(rng.integers(1, 6)))
    return image


def _strip(train: Train, rng: np.random.Generator) -> Image.Image:
    widths = [_LONG if wagon.long else _SHORT for wagon in train]
    strip = Image.new("RGBA", (_LOCOMOTIVE + sum(widths) + _GAP * len(train) + 2, _HEIGHT))
    pen = ImageDraw.Draw(strip)
    ink = _colour(rng, 0, 60)
    pen.line((2, _FLOOR, strip.width - 3, _FLOOR), ink)  # the couplings
    _locomotive(pen, ink)
    left = 1 + _LOCOMOTIVE + _GAP
    for wagon, width in zip(train, widths, strict=True):
        _wagon(pen, wagon, left, left + width - 1, ink, rng)
        left += width + _GAP
    return strip.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else strip


def _locomotive(pen: ImageDraw.ImageDraw, ink: Colour) -> None:
    pen.rectangle((1, 11, _LOCOMOTIVE, _FLOOR), ink)
    pen.rectangle((_LOCOMOTIVE - 6, _ROOF, _LOCOMOTIVE, 11), ink)
    pen.rectangle((3, 5, 5, 11), ink)
    _wheels(pen, 1, _LOCOMOTIVE, ink)


def _wheels(pen: ImageDraw.ImageDraw, left: int, right: int, ink: Colour) -> None:
    for x in (left + 2, right - 6):
        pen.ellipse((x, _FLOOR + 1, x + 4, _FLOOR + 5), ink)


def _wagon(
    pen: ImageDraw.ImageDraw,
    wagon: Wagon,
    left: int,
    right: int,
    ink: Colour,
    rng: np.random.Generator,
) -> None:
    pen.rectangle((left, _ROOF, right, _FLOOR), _colour(rng, 170, 256))
    for inset in (0, 3) if wagon.reinforced else (0,):
        x0, x1, floor = left + inset, right - inset, _FLOOR - inset
        pen.line((x0, _ROOF, x0, floor, x1, floor, x1, _ROOF), ink)
    if not wagon.open_roof:
        pen.rectangle((left, _ROOF - 1, right, _ROOF), ink)
    _wheels(pen, left, right, ink)

    middle, paint = (left + right) // 2, _colour(rng, 0, 110)
    if wagon.load == "passenger":
        for offset in (-8, -2, 4) if wagon.long else (-4, 2):
            pen.rectangle((middle + offset, 6, middle + offset + 3, 10), paint)
    elif wagon.load == "freight":
        corners = int(rng.choice([3, 4, 12]))  # a triangle, a square or a disc
        pen.regular_polygon((middle + 0.5, 11, 5), corners, fill=paint)
