"""Boolean formulas over concepts, in three-valued logic. They are parsed, and never executed."""

import ast
import functools
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from surgery.errors import SurgeryError

_MAX_LENGTH = 2000  # characters; Python's parser runs out of stack on far longer ones
_MAX_DEPTH = 50


@dataclass(frozen=True)
class Formula:
    operator: Literal["name", "not", "and", "or"]
    parts: tuple["Formula", ...] = ()
    name: str = ""

    @property
    def names(self) -> list[str]:
        found = [name for part in self.parts for name in part.names] if self.parts else [self.name]
        return list(dict.fromkeys(found))

    def value(self, labels: Mapping[str, np.ndarray]) -> np.ndarray:
        """With absent < unknown < present, "and" is the least of its parts and "or" the most."""
        if self.operator == "name":
            return labels[self.name]
        values = (part.value(labels) for part in self.parts)
        if self.operator == "not":
            return np.asarray(-next(values))
        return functools.reduce(np.minimum if self.operator == "and" else np.maximum, values)


def parse_formula(text: object) -> Formula:
    """Names joined by and, or, not and brackets. A name that is not one word goes in quotes."""
    if not isinstance(text, str) or len(text) > _MAX_LENGTH:
        raise SurgeryError(f'a formula is text of up to {_MAX_LENGTH} characters, as in "A and B"')
    line = re.sub(r"\s", " ", text).strip()
    try:
        with warnings.catch_warnings(action="error"):
            tree = ast.parse(line, mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _unreadable(line) from None
    if "#" in line and not any("#" in name for name in _formula(tree.body, line).names):
        raise _unreadable(line)  # Python would take the rest for a comment
    return _formula(tree.body, line)


def _formula(node: ast.expr, text: str, depth: int = 0) -> Formula:
    if depth > _MAX_DEPTH:
        raise SurgeryError(f"the formula is nested more than {_MAX_DEPTH} deep")
    match node:
        case ast.Name():  # as it was typed: Python would normalise its letters
            return Formula("name", name=ast.get_source_segment(text, node) or node.id)
        case ast.Constant(value=str(name)):
            return Formula("name", name=name)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return Formula("not", (_formula(operand, text, depth + 1),))
        case ast.BoolOp(op=operator, values=values):
            parts = tuple(_formula(value, text, depth + 1) for value in values)
            return Formula("and" if isinstance(operator, ast.And) else "or", parts)
    raise _unreadable(text)


def _unreadable(text: str) -> SurgeryError:
    return SurgeryError(
        f"{text!r} is not a formula. Join names with and, or, not and brackets, and put a name "
        "that is not one word in single quotes"
    )
