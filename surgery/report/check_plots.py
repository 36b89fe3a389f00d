"""A chart for each check on the explanation methods."""

import itertools
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from surgery.checks.outcome import Checked
from surgery.checks.similarity import ALIKE
from surgery.concepts.kinds import Check
from surgery.report.canvas import BLUE, GREY, INK, ORANGE, WIDTH, Chart, diverging
from surgery.report.explain_sentences import CHECK_TITLES, check_summary
from surgery.report.sample_plots import heat_of

_COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00")  # Okabe and Ito's
_ROW, _NAMES = 0.2, 1.45  # inches


def check_charts(name: Check, checked: Checked, picture: np.ndarray | None) -> Iterator[Chart]:
    title, summary = CHECK_TITLES[name], check_summary(name, checked)
    if name == "randomisation":
        yield _curves(title, summary, checked, "layers randomised, from the output", "similarity")
    elif name == "deletion":
        yield _curves(
            title, summary, checked, "features hidden, the top ones first", "change in the score"
        )
    elif name == "axioms":
        yield _ticks(title, summary, checked)
    elif name == "class":
        yield _bars(title, summary, checked, "similarity", (-1, 1), {"fails from here": ALIKE})
    else:
        marks = {own: score.value for own, score in checked.references.items()}
        yield _bars(title, summary, checked, "share of top words that are right", (0, 1), marks)
    examples = next(iter(checked.scores.values())).examples if checked.scores else ()
    if picture is not None and examples and examples[0].ndim == 3:
        yield _maps(f"{title}: one sample", summary, checked, picture)


def _curves(title: str, summary: str, checked: Checked, across: str, up: str) -> Chart:
    legend = 0.17 * ((len(checked.scores) + len(checked.references) + 1) // 2) + 0.1

    def paint(axes: Axes) -> None:
        styles = itertools.product(("-", "--", "-."), _COLOURS)
        for (name, score), (dashes, colour) in zip(checked.scores.items(), styles, strict=False):
            axes.plot(score.curve, dashes, color=colour, label=name, linewidth=1.3)
        for reference, score in checked.references.items():
            axes.plot(score.curve, ":", color=INK, label=reference)
        step = 1 + len(checked.stages) // 6
        axes.set_xticks(range(len(checked.stages))[::step], checked.stages[::step])
        axes.set(xlabel=across, ylabel=up)
        axes.legend(
            loc="upper center", bbox_to_anchor=(0.42, -0.24), ncols=2, frameon=False, fontsize=8
        )

    return Chart(title, summary, paint, 2.4 + legend, margins=(0.65, 0.5 + legend, 0.15, 0.1))


def _bars(
    title: str,
    summary: str,
    checked: Checked,
    label: str,
    span: tuple[float, float],
    marks: dict[str, float],
) -> Chart:
    def paint(axes: Axes) -> None:
        for place, score in enumerate(checked.scores.values()):
            colour = {True: BLUE, False: ORANGE, None: GREY}[score.passed]
            axes.barh(place, score.value, 0.6, color=colour)
            axes.hlines(place, *np.clip(score.interval or (0, 0), *span), color=INK)
        for (name, value), dashes in zip(marks.items(), (":", "--"), strict=False):
            axes.axvline(value, color=INK, linestyle=dashes, linewidth=1, label=name)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize=8)
        axes.set(xlim=span, xlabel=label)
        _names(axes, checked)

    return Chart(
        title, summary, paint, _ROW * len(checked.scores) + 0.85, margins=(_NAMES, 0.5, 0.2, 0.35)
    )


def _ticks(title: str, summary: str, checked: Checked) -> Chart:
    def paint(axes: Axes) -> None:
        for row, score in enumerate(checked.scores.values()):
            for column, held in enumerate(score.curve):
                word, colour = {1.0: ("yes", BLUE), 0.0: ("no", ORANGE)}.get(held, ("-", GREY))
                axes.text(column, row, word, color=colour, ha="center", va="center", size=8)
        axes.set_xticks(range(len(checked.stages)), checked.stages, rotation=40, ha="right", size=8)
        axes.set(xlim=(-0.5, len(checked.stages) - 0.5))
        _names(axes, checked)

    return Chart(
        title, summary, paint, _ROW * len(checked.scores) + 0.7, margins=(_NAMES, 0.65, 0.1, 0.05)
    )


def _maps(title: str, summary: str, checked: Checked, picture: np.ndarray) -> Chart:
    """Each map has its own scale."""

    def paint(axes: Axes) -> None:
        for row, score in enumerate(checked.scores.values()):
            for column, values in enumerate(score.examples):
                heat, _, limit = heat_of(picture, np.nan_to_num(values))
                extent = (column - 0.47, column + 0.47, row + 0.47, row - 0.47)
                axes.imshow(
                    heat,
                    colorizer=diverging(limit),
                    extent=extent,
                    aspect="auto",
                    interpolation="none",
                )
        axes.set_xticks(range(len(checked.stages)), checked.stages, size=8)
        axes.set(xlim=(-0.5, len(checked.stages) - 0.5))
        _names(axes, checked)

    side = min(0.6, (WIDTH - _NAMES - 0.1) / len(checked.stages))
    margins = (_NAMES, 0.3, WIDTH - _NAMES - side * len(checked.stages), 0.05)
    return Chart(title, summary, paint, side * len(checked.scores) + 0.35, margins=margins)


def _names(axes: Axes, checked: Checked) -> None:
    axes.set_yticks(range(len(checked.scores)), list(checked.scores), size=8, color=INK)
    axes.set_ylim(len(checked.scores) - 0.5, -0.5)
