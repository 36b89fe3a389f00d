"""Turn charts into SVG or PNG, in one style, whatever the user's matplotlib settings are."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colorizer import Colorizer
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text

from surgery.report.text import escaped, printable, shortened

# Okabe and Ito's blue and vermilion, which every kind of colour vision tells apart.
BLUE, ORANGE, GREY, INK = "#0072b2", "#d55e00", "#6b7280", "#1f2937"
WIDTH = 3.6  # inches: a phone shows that at full size

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "svg.hashsalt": "surgery",
}
_FONT, _LAST_RESORT = "DejaVu Sans", "Last Resort"
_TITLE, _COLUMNS, _DPI, _MAX_PIXELS = 0.4, 3, 200, 8000


@dataclass(frozen=True, eq=False)
class Chart:
    """Sizes are in inches, and fixed: fitting a layout to its labels takes longer than drawing."""

    title: str
    summary: str  # for those who cannot see it
    paint: Callable[[Axes], None]
    height: float = 2.2
    width: float = WIDTH
    margins: tuple[float, float, float, float] = (0.55, 0.5, 0.12, 0.3)  # left, bottom, right, top


def diverging(limit: float) -> Colorizer:
    """For signed values: red below zero, white at it and blue above (ColorBrewer's RdBu)."""
    return Colorizer("RdBu", CenteredNorm(0, limit))


def svg(chart: Chart) -> bytes:
    file = io.BytesIO()
    with _styled():
        figure = Figure((chart.width, chart.height))
        _place(figure, chart, 0, 0)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return file.getvalue()


def png(charts: Sequence[Chart], path: Path) -> None:
    """In rows, each under its title."""
    rows = [charts[start : start + _COLUMNS] for start in range(0, len(charts), _COLUMNS)]
    heights = [max(chart.height for chart in row) + _TITLE for row in rows]
    width = max(sum(chart.width for chart in row) for row in rows)
    with _styled():
        figure = Figure((width, sum(heights)))
        for number, row in enumerate(rows):
            left, top = 0.0, sum(heights[number:]) - _TITLE
            for chart in row:
                _place(figure, chart, left, top - chart.height)
                title, inches = shortened(printable(chart.title), 40), figure.dpi_scale_trans
                figure.text(left + 0.1, top + 0.1, title, size=10.5, transform=inches)
                left += chart.width
        for text in figure.findobj(Text):
            _find_fonts(text)
        figure.savefig(path, format="png", dpi=min(_DPI, _MAX_PIXELS / max(width, sum(heights))))


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        yield


def _place(figure: Figure, chart: Chart, x: float, y: float) -> None:
    (left, bottom, right, top), (width, height) = chart.margins, figure.get_size_inches()
    corner = (x + left) / width, (y + bottom) / height
    size = (chart.width - left - right) / width, (chart.height - bottom - top) / height
    chart.paint(figure.add_axes((*corner, *size)))


def _find_fonts(text: Text) -> None:
    """A character that no installed font has is spelled out, so that names stay distinct."""
    if text.get_text().isascii():
        return
    fonts = (f for f in font_manager.fontManager.ttflist if (f.weight, f.style) == (400, "normal"))
    names = sorted({font.name for font in fonts if not font.name.startswith(_LAST_RESORT)})
    missing, families = set(map(ord, text.get_text())), list[str]()
    for name in (_FONT, *names):
        font = font_manager.get_font(font_manager.findfont(FontProperties(family=[name])))
        if found := missing & font.get_charmap().keys():
            missing, families = missing - found, [*families, name]
        if not missing:
            break
    text.set_text(text.get_text().translate({code: escaped(chr(code)) for code in missing}))
    text.set_fontfamily([*text.get_fontfamily(), *families])
