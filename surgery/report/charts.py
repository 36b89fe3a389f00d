"""Which charts each result has. A picture and a page show the same ones."""

import itertools
from functools import singledispatch

from surgery.concepts.evidence import Effect
from surgery.concepts.relations import Relations
from surgery.jobs.audit import Audit
from surgery.jobs.compare import Comparison
from surgery.jobs.discover import Discovery
from surgery.jobs.evaluate import Evaluation
from surgery.jobs.explain import Attribution
from surgery.jobs.inject import Injection
from surgery.jobs.overview import Overview
from surgery.jobs.scan import Scan
from surgery.jobs.sweep import Sweep
from surgery.jobs.tcav import Tcav
from surgery.report.canvas import Chart
from surgery.report.check_plots import check_charts
from surgery.report.effect_plots import (
    Bar,
    effects_chart,
    influence_chart,
    relations_chart,
    success_chart,
)
from surgery.report.explain_sentences import explained_text
from surgery.report.neuron_plots import depth_chart, steps_chart
from surgery.report.sample_plots import bars_chart, examples_chart, heat_chart, words_chart
from surgery.results import Result

SAMPLES, EXAMPLES = 12, 6  # that are drawn: of an attribution, and for each proposed concept
_COLUMNS = 8  # of a table, whose levels are drawn


@singledispatch
def charts(result: Result) -> list[Chart]:
    return []


@charts.register
def _audit(result: Audit) -> list[Chart]:
    bars = [Bar(a.name, a.effect.on, a.effect.mean, a.margin) for a in result.ranked if a.effect]
    return [effects_chart(bars)] if bars else []


@charts.register
def _injection(result: Injection) -> list[Chart]:
    written = (own for own in result.concepts.values() if own.switch)
    bars = [_bar(own.name, own.effect) for own in written if own.effect]
    return [effects_chart(bars)] if bars else []


@charts.register
def _evaluation(result: Evaluation) -> list[Chart]:
    bars = [_bar(name, own.effect) for name, own in result.switches.items()]
    successes = {name: own.success for name, own in result.switches.items() if own.success}
    successes |= {"(together)": result.together} if result.together else {}
    return [effects_chart(bars), *([success_chart(successes)] if successes else ())]


@charts.register
def _scan(result: Scan) -> list[Chart]:
    return [depth_chart(name, own.depth) for name, own in result.concepts.items()]


@charts.register
def _sweep(result: Sweep) -> list[Chart]:
    return [steps_chart(name, own, result.over) for name, own in result.concepts.items() if own]


@charts.register
def _relations(result: Relations) -> list[Chart]:
    return [relations_chart(result)] if result.tested else []


@charts.register
def _attribution(result: Attribution) -> list[Chart]:
    found = []
    for row in range(0 if result.about == "site" else min(len(result.samples), SAMPLES)):
        title, look = explained_text(result, row), result.samples.inputs.look(row)
        maps = [own[row] for own in result.values.values() if own.ndim == 4]
        if look.picture is not None and maps:
            found.append(heat_chart(title, look.picture, maps[0]))
        elif features := result.features(row):
            named = [
                (f"{name} = {look.cells[name]}" if name in look.cells else name, value)
                for name, value in features
            ]
            in_text = look.texts and result.about == "inputs"
            found.append(words_chart(title, features) if in_text else bars_chart(title, named))
    return found


@charts.register
def _overview(result: Overview) -> list[Chart]:
    columns, top = [own for own in result.features if own.levels], result.features[:SAMPLES]
    if not columns:
        return [bars_chart("Mean value", [(own.name, own.mean.value) for own in top])]
    found = [bars_chart("Mean size, whatever the sign", [(own.name, own.size) for own in top])]
    for column in columns[:_COLUMNS]:
        levels = [(own.name, own.mean.value) for own in column.levels]
        found.append(bars_chart(f"Mean value by {column.name}", levels, ranked=False))
    return found


@charts.register
def _comparison(result: Comparison) -> list[Chart]:
    return [
        own for n, check in result.checks.items() for own in check_charts(n, check, result.picture)
    ]


@charts.register
def _tcav(result: Tcav) -> list[Chart]:
    by_site = itertools.groupby(result.influences, lambda own: own.site)
    return [influence_chart(f"{result.target}, at {site}", list(own)) for site, own in by_site]


@charts.register
def _discovery(result: Discovery) -> list[Chart]:
    return [
        examples_chart(name, list(map(result.samples.inputs.look, own.strongest(EXAMPLES))))
        for name, own in result.concepts.items()
    ]


def _bar(name: str, effect: Effect) -> Bar:
    return Bar(name, effect.on, effect.mean, effect.margin)
