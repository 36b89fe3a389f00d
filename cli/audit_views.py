"""How the results of measuring switches, relations and corrections read, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from surgery.concepts import thresholds as limits
from surgery.errors import listed
from surgery.report.figures import counted, percent, readout_line, state, succeeded
from surgery.report.sentences import relation_text

from .fields import plain, readout_fields
from .finding_views import effect_text, wrapped
from .terminal import View, table

if TYPE_CHECKING:
    import surgery
    from surgery.concepts.corrections import Correction
    from surgery.concepts.expected import Success

_TURNED = (
    "Turned: samples from the concept's other side that would wrongly get the class, were the cure "
    f"applied to all. Of the cures that turn at most {limits.TURNED:.0%}, * mends most."
)
_EVERY = 8  # of a correction's strengths are printed


def relations(result: surgery.Relations) -> View:
    cells = {(own.cause, own.present, own.concept): own for own in result.tested}
    names = list(result.levers)

    def cell(cause: str, present: bool, concept: str) -> str:
        if not (own := cells.get((cause, present, concept))):
            return "" if cause == concept else "?"
        shares = (("+", own.added), ("-", own.removed))
        return " ".join(f"{sign}{share.share:.0%}" for sign, share in shares if share.total)

    def lines() -> Iterator[str]:
        yield "Each row switches a concept. In what share of the held-out samples does the model"
        yield "then start (+) or stop (-) perceiving each other one? A ? could not be tested."
        rows = (
            (cause, state(present), *(cell(cause, present, name) for name in names))
            for cause in names
            for present in (True, False)
        )
        yield from table(("switch", "set to", *names), rows)
        yield from ("", *found_relations(result), "")
        accuracies = {n: [r.accuracy for r in result.tested if r.concept == n] for n in names}
        least = {name: f"{min(own):.1%}" if own else "-" for name, own in accuracies.items()}
        yield from table(
            ("concept", "switched at", "neurons", "its own probe follows", "least probe accuracy"),
            (
                (name, own.site, own.neurons, counted(own.followed), least[name])
                for name, own in result.levers.items()
                if own
            ),
        )

    return View(lambda: relation_fields(result), lines)


def relation_fields(result: surgery.Relations) -> dict[str, Any]:
    count = len(result.tested)
    tested = [plain(own) | {"holds": own.holds(count)} for own in result.tested]
    return {"levers": plain(result.levers), "tested": tested}


def found_relations(result: surgery.Relations) -> Iterator[str]:
    count, found = len(result.tested), result.found
    yield f"Relations: {len(found)} of the {count} tested hold, allowing for that many tests."
    rows = [
        (
            f"{own.cause} {state(own.present)}",
            relation_text(own),
            counted(own.changed, count),
            "-" if own.correlation is None else f"{own.correlation:+.2f}",
            "shared neurons" if own.shared else "later layers",
        )
        for own in found
    ]
    yield from (
        table(("setting", "does", "in", "correlation in the samples", "through"), rows)
        if rows
        else ()
    )
    if failed := result.untried:
        yield from wrapped(
            f"Not tested as causes, as no narrow enough switch works: {listed(failed)}."
        )


def evaluation(result: surgery.Evaluation) -> View:
    def fields() -> dict[str, Any]:
        return {
            "samples": result.samples,
            "switches": [{"name": name} | plain(own) for name, own in result.switches.items()],
            "together": plain(result.together),
            "scores": readout_fields(result.readout),
        }

    def lines() -> Iterator[str]:
        yield readout_line(result.readout)
        for name, own in result.switches.items():
            yield from ("", f"{name}, on {result.samples} samples")
            yield from wrapped(effect_text(own.effect))
            if own.success:
                yield f"  Success, by the {own.source}: {succeeded(own.success)}"
                sets = iter(("S1", "S2", "S3", "S4"))
                rows = (
                    (next(sets), state(trial.setting[name]), verb, counted(share))
                    for trial in own.success.trials
                    for verb, share in (("keep", trial.kept), ("change", trial.changed))
                )
                yield from table(("set", "switch", "class should", "right"), rows, 4)
        if result.together:
            yield from ("", f"Together: {succeeded(result.together)}", *_joint(result.together))
        if not all(own.success for own in result.switches.values()):
            yield ""
            yield "Success needs expected classes: --rules with a [classes] table, --pair, or the"
            yield "columns NAME_if_present and NAME_if_absent."

    return View(fields, lines)


def _joint(success: Success) -> list[str]:
    """A combination that the rules forbid has no samples."""
    return table(
        (*success.trials[0].setting, "class should stay", "should change"),
        (
            (*map(state, t.setting.values()), counted(t.kept), counted(t.changed))
            for t in success.trials
        ),
    )


def sweep(result: surgery.Sweep) -> View:
    def fields() -> dict[str, Any]:
        concepts = [{"name": name, "steps": plain(own)} for name, own in result.concepts.items()]
        return {"over": result.over, "concepts": concepts, "scores": readout_fields(result.readout)}

    def lines() -> Iterator[str]:
        yield readout_line(result.readout)
        header = (
            "samples",
            "neurons",
            "success",
            "changed where it is not so",
            "where it already is",
        )
        first = int(result.over == "neurons")
        for name, steps in result.concepts.items():
            rows = (
                (
                    s.count,
                    s.neurons,
                    succeeded(s.success) if s.neurons else "refused",
                    counted(s.flipped),
                    counted(s.side_effect),
                )
                for s in steps
            )
            yield from ("", name, *table(header[first:], (row[first:] for row in rows)))

    return View(fields, lines)


def diagnosis(result: surgery.Diagnosis) -> View:
    def fields() -> dict[str, Any]:
        return {
            "errors": plain(result.errors),
            "left_out": result.left_out,
            "corrections": plain(result.corrections),
            "scores": readout_fields(result.readout),
        }

    def lines() -> Iterator[str]:
        yield readout_line(result.readout)
        kind = "held-out" if result.left_out is None else "test"
        errors = result.errors
        yield f"The model gets {errors.count} of the {errors.total} {kind} samples wrong."
        if result.left_out:
            yield f"{result.left_out} more test samples built the switches, and are left out."
        for correction in result.corrections:
            yield from ("", *_correction_lines(correction))
        if result.corrections:
            yield ""
            yield from wrapped(_TURNED)

    return View(fields, lines)


def _correction_lines(own: Correction) -> Iterator[str]:
    seen = (
        "No probe reads it."
        if not own.misperceived
        else f"Misperceived in {counted(own.misperceived)}."
    )
    errors = f"{own.bias.mended.total} missed {own.label!r}"
    yield f"{errors} with {own.concept} {state(own.present)}. {seen}"
    shown = [
        cure for n, cure in enumerate(own.ladder) if n % _EVERY == _EVERY - 1 or cure is own.best
    ]
    cures = [(f"best {cure.strength:g} neurons", cure) for cure in shown]
    cures += [("its switch", own.switch)] if own.switch else []
    cures.append((f"class bias of {own.bias.strength:.2f}", own.bias))
    yield from table(
        ("cure", "mended", "of the misperceived", "turned"),
        (
            (
                name + " *" * (c is own.best),
                counted(c.mended),
                percent(c.of_misperceived),
                counted(c.turned),
            )
            for name, c in cures
        ),
    )
