"""Read a rules file, and refuse one that cannot be right."""

import graphlib
import itertools
import re
import tomllib
from pathlib import Path
from typing import Any

import numpy as np

from surgery.concepts.formulas import Formula, parse_formula
from surgery.concepts.rules import Rule, Rules, breaks
from surgery.data.labels import PRESENT
from surgery.errors import SurgeryError, unknown
from surgery.files import PathLike, read_text

MAX_BASIC = 20  # every combination of them is tried
MAX_RULES = 200
_SECTIONS = ("define", "implies", "classes")
_IGNORE = "ignore"


def read_rules(path: PathLike) -> Rules:
    """Read TOML with the tables [define], [implies] and [classes], and the list `ignore`."""
    path = Path(path)
    text = read_text(path)
    try:
        content = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SurgeryError(f"{path} is not valid TOML: {error}.") from error
    file = _File(path, text.split("\n"), content)
    for key in (key for key in content if key not in (*_SECTIONS, _IGNORE)):
        raise SurgeryError(f"{file.place(key)}: {unknown('section', key, (*_SECTIONS, _IGNORE))}")
    definitions, implications, classes = map(file.section, _SECTIONS)
    rules = Rules(path, _in_order(definitions), implications, classes, file.ignored())
    if not (rules.mentions or rules.ignored):
        raise SurgeryError(f"{path} has no rules.")
    if len(rules.basic) > MAX_BASIC:
        raise SurgeryError(
            f"The rules in {path} rest on {len(rules.basic)} concepts that they do not define, "
            f"and the limit is {MAX_BASIC}. Split the file."
        )
    _refuse_contradictions(rules)
    return rules


class _File:
    def __init__(self, path: Path, lines: list[str], content: dict[str, Any]) -> None:
        self._path, self._lines, self._content = path, lines, content

    def place(self, *keys: str) -> str:
        """The line of a key, or of one inside another. tomllib keeps no positions."""
        line = 0
        for key in keys:
            pattern = re.compile(rf"""(^|[\[.{{,])\s*["']?{re.escape(key)}["']?\s*[]=.]""")
            later = range(line, len(self._lines))
            line = next((n for n in later if pattern.search(self._lines[n].split("#")[0])), line)
        return f"Line {line + 1} of {self._path}"

    def section(self, title: str) -> tuple[Rule, ...]:
        entries = self._content.get(title, {})
        if not isinstance(entries, dict) or len(entries) > MAX_RULES:
            raise SurgeryError(
                f"{self.place(title)}: write [{title}] on a line of its own, and under it up to "
                f'{MAX_RULES} lines like Name = "formula".'
            )
        rules = []
        for name, text in entries.items():
            place = self.place(title, name)
            try:
                rules.append(Rule(name, parse_formula(text), place))
            except SurgeryError as error:
                hint = f". Put {_IGNORE} above the first [section]" * (name == _IGNORE)
                raise SurgeryError(f"{place}: {error}{hint}.") from None
        return tuple(rules)

    def ignored(self) -> tuple[Rule, ...]:
        names, place = self._content.get(_IGNORE, []), self.place(_IGNORE)
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise SurgeryError(f'{place}: list the names, as in {_IGNORE} = ["A", "B"].')
        return tuple(Rule(name, Formula("name", name=name), place) for name in names)


def _in_order(definitions: tuple[Rule, ...]) -> tuple[Rule, ...]:
    by_name = {rule.name: rule for rule in definitions}
    sorter = graphlib.TopologicalSorter({rule.name: rule.formula.names for rule in definitions})
    try:
        return tuple(by_name[name] for name in sorter.static_order() if name in by_name)
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        chain = " needs ".join(map(repr, cycle))
        raise by_name[cycle[0]].error(f"the definitions form a cycle: {chain}") from None


def _refuse_contradictions(rules: Rules) -> None:
    """Add the implications one by one, to name the one that leaves a concept no choice."""
    labels = rules.combinations()
    allowed = np.ones(2 ** len(rules.basic), bool)

    def check(rule: Rule, name: str, values: np.ndarray) -> None:
        for state, holds in (("present", values == PRESENT), ("absent", values != PRESENT)):
            if not (holds & allowed).any():
                raise rule.error(f"a contradiction: by the rules {name!r} can never be {state}")

    for rule in rules.definitions:
        check(rule, rule.name, labels[rule.name])
    for rule in rules.implications:
        allowed &= ~breaks(rule, labels)
        for name in (rule.name, *labels):
            check(rule, name, labels[name])

    for rule, named in itertools.product(rules.ignored, rules.classes):
        if rule.name in rules.needed(named.formula.names):
            raise rule.error(
                f"a contradiction: {rule.name!r} is to be ignored, and the class {named.name!r} "
                "depends on it"
            )

    holding = {rule: rule.formula.value(rules.worlds) == PRESENT for rule in rules.classes}
    for rule in (rule for rule, holds in holding.items() if not holds.any()):
        raise rule.error(f"a contradiction: by the rules nothing is of the class {rule.name!r}")
    for one, other in itertools.combinations(holding, 2):
        if (both := holding[one] & holding[other]).any():
            names = dict.fromkeys((*one.formula.names, *other.formula.names))
            case = (("" if rules.worlds[n][both.argmax()] > 0 else "not ") + n for n in names)
            raise other.error(
                f"a contradiction: a sample with {' and '.join(case)} would be of both classes, "
                f"{one.name!r} and {other.name!r}"
            )
