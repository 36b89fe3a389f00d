"""Which charts each result has. A picture and a page show the same ones."""

from functools import singledispatch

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
    bars = [Bar(own.name, own.effect.on, own.effect.mean) for own in result.ranked if own.effect]
    return [effects_chart(bars)] if bars else []


@charts.register
def _injection(result: Injection) -> list[Chart]:
    written = (own for own in result.concepts.values() if own.switch)
    bars = [Bar(own.name, own.effect.on, own.effect.mean) for own in written if own.effect]
    return [effects_chart(bars)] if bars else []


@charts.register
def _evaluation(result: Evaluation) -> list[Chart]:
    bars = [Bar(name, own.effect.on, own.effect.mean) for name, own in result.switches.items()]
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
    return [relations_chart(result)] if result.levers else []
