"""Charts of one concept's neurons."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from surgery.concepts.depth import Depth
from surgery.concepts.portrait import Density
from surgery.concepts.steps import Step
from surgery.report.canvas import BLUE, GREY, ORANGE, Chart
from surgery.report.text import printable, shortened

_MAX_MARKERS = 40


def depth_chart(name: str, depth: Depth) -> Chart:
    count, home = len(depth.sites), depth.home

    def paint(axes: Axes) -> None:
        layers = np.arange(1, count + 1)
        marker = "o" if count <= _MAX_MARKERS else ""
        axes.plot(layers, depth.best, color=BLUE, marker=marker, markersize=3, clip_on=False)
        keys = {"── best neuron": BLUE}
        if depth.chance is not None:
            dot = "_" if count == 1 else ""
            axes.plot(layers, depth.chance, color=GREY, linestyle="--", marker=dot)
            keys["- - by luck"] = GREY
        axes.set(xlim=(0.5, count + 0.5), ylim=(0, 1), xlabel="layer, from input to output")
        axes.set(xticks=np.unique(np.linspace(1, count, 4).round()), yticks=(0, 0.5, 1))
        axes.set_ylabel("score")
        _key(axes, keys)

    place = f"layer {home + 1} of {count} ({depth.sites[home]}): {depth.best[home]:.2f}"
    if depth.chance is None:
        return Chart(name, f"The highest score is in {place}.", paint)
    summary = f"The score does best against luck in {place}, against {depth.chance[home]:.2f}."
    return Chart(name, summary, paint)


def density_chart(name: str, densities: Sequence[Density]) -> Chart:
    """Present stands on each neuron's line and absent hangs from it, each scaled to its peak."""

    def paint(axes: Axes) -> None:
        for place, own in enumerate(densities):
            line, edges = -3.2 * place, np.linspace(0, 1, own.shares.shape[1] + 1)
            for shares, colour, sign in zip(own.shares, (BLUE, ORANGE), (1, -1), strict=True):
                heights = line + sign * shares.repeat(2) / (shares.max() or 1)
                axes.fill_between(edges.repeat(2)[1:-1], heights, line, facecolor=colour)
            site = shortened(printable(own.neuron.site), 22)
            span = "{:.3g} to {:.3g}".format(*own.span)
            axes.text(0, line + 1.15, f"neuron {own.neuron.index} of {site}", size=8)
            axes.text(1, line + 1.15, span, ha="right", size=8, color=GREY)
        axes.hlines(-3.2 * np.arange(len(densities)), 0, 1, GREY, linewidth=0.6)
        axes.set(xlim=(0, 1), ylim=(-7.5, 2))
        axes.set_axis_off()
        _key(axes, {"▲ present": BLUE, "▼ absent": ORANGE})

    scores = ", ".join(f"{own.neuron.score:.2f}" for own in densities)
    summary = f"Its best neurons in the last layers score {scores}."
    return Chart(name, summary, paint, margins=(0.12, 0.08, 0.12, 0.3))


def steps_chart(name: str, steps: Sequence[Step], over: str = "neurons") -> Chart:
    sound = [step for step in steps if step.neurons]
    ruled = bool(sound) and all(step.success for step in sound)
    good = "success" if ruled else "wanted changes"
    counts = [step.count for step in steps]
    wanted, unwanted = np.full((2, len(steps)), np.nan)
    for place, step in enumerate(steps):
        if (share := step.success if ruled else step.flipped) and step.side_effect:
            wanted[place], unwanted[place] = share.share, step.side_effect.share

    def paint(axes: Axes) -> None:
        places = np.log10(counts)
        axes.plot(places, wanted, "o-", color=BLUE, markersize=3, clip_on=False)
        axes.plot(places, unwanted, "s--", color=ORANGE, markersize=3, clip_on=False)
        ticks = sorted({counts[round(at)] for at in np.linspace(0, len(counts) - 1, 4)})
        axes.set_xticks(np.log10(ticks), [f"{count:,}" for count in ticks])
        axes.set_yticks((0, 0.5, 1), ("0", "50%", "100%"))
        axes.set(ylim=(0, 1), xlabel=over)
        _key(axes, {f"── {good}": BLUE, "- - side effects": ORANGE})

    summary = "No switch was sound."
    if sound:
        best = int(np.nanargmax(wanted - unwanted))
        summary = (
            f"At best, {counts[best]:,} {over.removesuffix('s' * (counts[best] == 1))}: "
            f"{wanted[best]:.0%} {good}, and {unwanted[best]:.0%} side effects."
        )
    return Chart(name, summary, paint)


def _key(axes: Axes, entries: dict[str, str]) -> None:
    """Above the plot, where it covers nothing. A legend takes longer to draw than the rest."""
    for place, (text, colour) in enumerate(entries.items()):
        side = "right" if place else "left"
        axes.text(place, 1.07, text, color=colour, ha=side, transform=axes.transAxes)
