"""Charts that set several concepts side by side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from surgery.attribution.vectors import Influence
from surgery.concepts.evidence import Mean
from surgery.concepts.expected import Success
from surgery.concepts.relations import Relations
from surgery.report.canvas import BLUE, GREY, INK, WIDTH, Chart, diverging
from surgery.report.figures import signed, state, succeeded
from surgery.report.text import printable, shortened

_ROW, _CELL, _LETTER = 0.42, (0.46, 0.2), 0.075  # inches
_NAME = 24  # characters


@dataclass(frozen=True)
class Bar:
    name: str
    on: str
    mean: Mean
    margin: float  # the axis reaches at least this far, so that a small effect looks small


def effects_chart(bars: Sequence[Bar]) -> Chart:
    ends = np.array([bar.mean.interval for bar in bars])
    values = np.array([bar.mean.value for bar in bars])
    ends = np.where(np.isfinite(ends), ends, values[:, np.newaxis])
    limit = 1.05 * max(float(np.abs(ends).max()), *(bar.margin for bar in bars)) or 1

    def paint(axes: Axes) -> None:
        places, colours = -np.arange(len(bars)), diverging(1.3 * limit).to_rgba(values)
        axes.vlines(np.zeros(len(bars)), places - 0.3, places + 0.22, color=GREY, linewidth=0.8)
        axes.barh(places, values, 0.36, color=colours, edgecolor=GREY, linewidth=0.5)
        axes.hlines(places, *ends.T, color=INK)
        _rows(axes, [(bar.name, f"on {bar.on}") for bar in bars], (-limit, limit))
        axes.set_xlabel("change in the output, with its 95% interval")

    summary = " ".join(f"{bar.name}: {signed(bar.mean)}." for bar in bars)
    return _list_chart("Effects", summary, paint, len(bars))


def success_chart(successes: Mapping[str, Success]) -> Chart:
    def paint(axes: Axes) -> None:
        places = -np.arange(len(successes))
        axes.barh(places, [100 * own.share for own in successes.values()], 0.36, color=BLUE)
        axes.hlines(places, *100 * np.array([o.interval for o in successes.values()]).T, color=INK)
        _rows(axes, [(name, f"{own.share:.1%}") for name, own in successes.items()], (0, 100))
        axes.set_xlabel("% with the expected class, and its 95% interval")

    summary = " ".join(f"{name}: {succeeded(own)}." for name, own in successes.items())
    return _list_chart("Success", summary, paint, len(successes))


def influence_chart(title: str, influences: Sequence[Influence]) -> Chart:
    rows = [(own.concept, own.scores, own.significant) for own in influences]
    rows.append(("(random)", influences[0].random_scores, False))

    def paint(axes: Axes) -> None:
        for place, (_, scores, significant) in enumerate(rows):
            # A half is no influence, so the bars start there.
            colour = diverging(0.7).to_rgba(scores.mean() - 0.5) if significant else "#d1d5db"
            axes.barh(-place, scores.mean() - 0.5, 0.36, left=0.5, color=colour)
            axes.plot(scores, np.full(len(scores), -place), ".", color=INK, markersize=3, alpha=0.5)
        _rows(axes, [(name, "significant" * own) for name, _, own in rows], (-0.02, 1.02))
        axes.set_xticks((0, 0.5, 1))
        axes.set_xlabel("share of samples whose score rises")

    summary = " ".join(f"{name}: {scores.mean():.2f}." for name, scores, _ in rows)
    return _list_chart(title, summary, paint, len(rows))


def relations_chart(relations: Relations) -> Chart:
    """A cell has the surer of two shares: of samples that gain the concept, or that lose it.

    Where that could be luck it is left white: one sample of one would look like a strong relation.
    """
    tested = {name for own in relations.tested for name in (own.cause, own.concept)}
    names, count = [name for name in relations.levers if name in tested], len(relations.tested)
    shares = np.full((2 * len(names), len(names)), np.nan)
    holds = np.zeros(shares.shape, bool)
    for own in relations.tested:
        cell = 2 * names.index(own.cause) + (not own.present), names.index(own.concept)
        holds[cell] = own.holds(count)
        shares[cell] = holds[cell] * own.changed.share * (1 if own.adds else -1)
    labels = [shortened(printable(name), _NAME) for name in names]
    longest, wide = _LETTER * max(map(len, labels)), max(_CELL[0], 1.4 / len(names))

    def paint(axes: Axes) -> None:
        edges = (np.arange(size + 1) - 0.5 for size in shares.shape[::-1])
        cells = axes.pcolormesh(*edges, shares, colorizer=diverging(1), rasterized=count > 200)
        axes.hlines(np.arange(len(names) + 1) * 2 - 0.5, -0.5, len(names) - 0.5, GREY, lw=0.5)
        centred = {"ha": "center", "va": "center", "size": 7.5}
        for row, column in np.argwhere(holds):
            share = shares[row, column]
            axes.text(column, row, f"{share:+.0%}", centred, color="w" if abs(share) > 0.6 else INK)
        for place, label in enumerate(labels):
            axes.text(place, -0.9, label, rotation=60, rotation_mode="anchor", size=8)
            axes.text(-0.5 - 0.56 / wide, 2 * place + 0.5, label, ha="right", va="center", size=8)
            for row, side in enumerate((True, False), start=2 * place):
                axes.text(
                    -0.5 - 0.05 / wide,
                    row,
                    state(side),
                    ha="right",
                    va="center",
                    size=7.5,
                    color=GREY,
                )
        axes.set(xticks=(), yticks=(), ylim=(len(shares) - 0.5, -0.5), facecolor="#d1d5db")
        bar = axes.inset_axes((0, len(shares) + 0.3, 1, 0.5), transform=axes.get_yaxis_transform())
        axes.figure.colorbar(cells, bar, orientation="horizontal")
        bar.set_xticks((-1, 0, 1), ("all lose it", "", "all gain it"), size=8)

    margins = (longest + 0.7, 0.6, max(0.5 * longest, 0.4), 0.87 * longest + 0.25)
    width = wide * len(names) + margins[0] + margins[2]
    height = _CELL[1] * len(shares) + margins[1] + margins[3]
    summary = f"{holds.sum()} of the {count} relations that were tested hold."
    return Chart("Relations (grey: not tested)", summary, paint, height, width, margins)


def _rows(axes: Axes, labels: Sequence[tuple[str, str]], span: tuple[float, float]) -> None:
    """Names go above their bars, which leaves a phone's whole width to those."""
    for place, (name, note) in enumerate(labels):
        axes.text(span[0], 0.32 - place, shortened(printable(name), 28))
        note = shortened(printable(note), 17)
        axes.text(span[1], 0.32 - place, note, ha="right", size=8, color=GREY)
    axes.set(xlim=span, ylim=(0.6 - len(labels), 0.7), yticks=())
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.spines["left"].set_visible(False)


def _list_chart(title: str, summary: str, paint: Callable[[Axes], None], rows: int) -> Chart:
    return Chart(title, summary, paint, _ROW * rows + 0.6, WIDTH, (0.2, 0.5, 0.2, 0.05))
