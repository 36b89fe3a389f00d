"""Which charts each result has. A picture and a page show the same ones."""

from functools import singledispatch

from surgery.concepts.evidence import Effect
from surgery.concepts.relations import Relations
from surgery.jobs.audit import Audit
from surgery.jobs.evaluate import Evaluation
from surgery.jobs.inject import Injection
from surgery.jobs.scan import Scan
from surgery.jobs.sweep import Sweep
from surgery.report.canvas import Chart
from surgery.report.effect_plots import Bar, effects_chart, relations_chart, success_chart
from surgery.report.neuron_plots import depth_chart, steps_chart
from surgery.results import Result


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


def _bar(name: str, effect: Effect) -> Bar:
    return Bar(name, effect.on, effect.mean, effect.margin)
