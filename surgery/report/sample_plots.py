"""Charts of single samples: what in them mattered, and which show a concept."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from PIL import Image

from surgery.data.looks import Look
from surgery.report.canvas import GREY, INK, WIDTH, Chart, diverging
from surgery.report.text import printable, shortened

Features = Sequence[tuple[str, float]]

_BARS, _MAX_WORDS = 12, 400
_LINE, _LETTERS = 0.22, 48  # inches, and how many fill it
_CELLS = 56  # along a picture: single pixels are mostly noise, which cancels in a sum
_SATURATED = 99.5  # percentile: a few pixels are far larger than the rest
_THUMBNAIL = 160
_NO_MARGINS = (0.1, 0.1, 0.1, 0.05)


def heat_of(picture: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, int, float]:
    """Sums over small squares, their side, and the size at which colours saturate.

    `values` are shaped like the input, with the channels first or last.
    """
    heat = values.sum(axis=2 if values.shape == picture.shape else 0)
    side = -(-max(heat.shape) // _CELLS)
    for axis, length in enumerate(heat.shape):
        heat = np.add.reduceat(heat, np.arange(0, length, side), axis)
    return heat, side, float(np.percentile(np.abs(heat), _SATURATED) or np.abs(heat).max() or 1)


def heat_chart(title: str, picture: np.ndarray, values: np.ndarray) -> Chart:
    whole, (heat, side, limit) = picture.shape, heat_of(picture, values)

    def paint(axes: Axes) -> None:
        axes.imshow(picture.mean(axis=2), "gray", vmin=-150, vmax=255)
        alpha = 0.85 * np.sqrt(np.minimum(np.abs(heat) / limit, 1))
        extent = (-0.5, side * heat.shape[1] - 0.5, side * heat.shape[0] - 0.5, -0.5)
        style: dict[str, Any] = {"alpha": alpha, "extent": extent, "interpolation": "none"}
        shown = axes.imshow(heat, colorizer=diverging(limit), **style)
        axes.set(xlim=(-0.5, whole[1] - 0.5), ylim=(whole[0] - 0.5, -0.5))
        bar = axes.inset_axes((0, -0.07, 1, 0.035))
        axes.figure.colorbar(shown, bar, orientation="horizontal", alpha=1)
        bar.set_xticks((-limit, 0, limit), (f"{-limit:.2g}", "0", f"{limit:+.2g}"), size=8)
        axes.set_axis_off()

    row, column = np.unravel_index(heat.argmax(), heat.shape)
    height = float(np.clip(3 * heat.shape[0] / heat.shape[1], 1, 4)) + 0.55
    summary = f"The largest value is at row {side * row}, column {side * column}."
    return Chart(title, summary, paint, height, margins=(0.3, 0.5, 0.3, 0.05))


def shades(features: Features) -> list[str]:
    """Pale enough to read through."""
    values = np.array([value for _, value in features])
    colours = diverging(2 * float(np.abs(values).max(initial=0)) or 1).to_rgba(values, bytes=True)
    return [f"#{bytes(own[:3]).hex()}" for own in colours]


def words_chart(title: str, features: Features) -> Chart:
    words = [shortened(printable(word), _LETTERS) for word, _ in features[:_MAX_WORDS]]
    places, column, line = [], 0, 0
    for word in words:
        column, line = (0, line + 1) if column + len(word) > _LETTERS else (column, line)
        places.append((column, line))
        column += len(word) + 1

    def paint(axes: Axes) -> None:
        for word, place, shade in zip(words, places, shades(features), strict=False):
            box = {"facecolor": shade, "linewidth": 0, "pad": 1.5}
            axes.text(*place, word, family="monospace", size=8.4, va="center", bbox=box)
        axes.set(xlim=(0, _LETTERS), ylim=(line + 0.5, -0.5))
        axes.set_axis_off()

    return Chart(title, _largest(features), paint, _LINE * (line + 1) + 0.15, margins=_NO_MARGINS)


def bars_chart(title: str, features: Features, *, ranked: bool = True) -> Chart:
    shown = sorted(features, key=lambda own: -abs(own[1]))[:_BARS] if ranked else features
    values = np.array([value for _, value in shown])
    limit = 1.05 * float(np.abs(values).max()) or 1

    def paint(axes: Axes) -> None:
        colours = diverging(1.3 * limit).to_rgba(values)
        axes.barh(range(len(shown)), values, 0.7, color=colours, edgecolor=GREY, linewidth=0.5)
        axes.axvline(0, color=INK, linewidth=0.8)
        for place, (name, _) in enumerate(shown):
            name = shortened(printable(name), 24)
            axes.text(-1.03 * limit, place, name, ha="right", va="center", size=8)
        axes.set(xlim=(-limit, limit), ylim=(len(shown) - 0.4, -0.6), yticks=())
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.set_xlabel("effect on the score", size=8, labelpad=1)
        axes.spines["left"].set_visible(False)

    return Chart(
        title, _largest(features), paint, 0.2 * len(shown) + 0.55, margins=(1.75, 0.45, 0.1, 0.05)
    )


def examples_chart(title: str, looks: Sequence[Look]) -> Chart:
    """Three pictures to a row, or a line for each text or row."""
    pictures = [own.picture for own in looks if own.picture is not None]

    def paint(axes: Axes) -> None:
        for place, picture in enumerate(pictures):
            image = Image.fromarray(picture.repeat(3 // picture.shape[2], axis=2))
            image.thumbnail((_THUMBNAIL, _THUMBNAIL))
            (row, column), (width, height) = (
                divmod(place, 3),
                0.96 * np.divide(image.size, max(image.size)),
            )
            axes.imshow(image, extent=(column, column + width, row + height, row), aspect="auto")
        for place, own in enumerate(() if pictures else looks):
            text = " ".join(own.texts) or ", ".join(own.cells.values())
            axes.text(0, (place + 0.5) / len(looks) * 2, shortened(printable(text), 58), size=8)
        axes.set(xlim=(0, 3), ylim=(2, 0))
        axes.set_axis_off()

    height = 2 * (WIDTH - 0.2) / 3 if pictures else _LINE * len(looks)
    return Chart(title, "Its strongest samples.", paint, height + 0.15, margins=_NO_MARGINS)


def _largest(features: Features) -> str:
    top = sorted(features, key=lambda own: -abs(own[1]))[:3]
    return f"The largest: {', '.join(f'{name} ({value:+.2g})' for name, value in top)}."
