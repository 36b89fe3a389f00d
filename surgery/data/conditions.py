"""Concepts from a table: a yes/no column, or a definition such as Older=age>=62."""

import operator
import re

import numpy as np

from surgery.data.labels import ABSENT, PRESENT, UNKNOWN, parse_labels, plain_word
from surgery.data.numbers import read_numbers
from surgery.data.table import Table
from surgery.errors import SurgeryError, unknown

_ORDERS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_COMPARISON = re.compile(r"\s*(.+?)\s*(>=|<=|==|!=|=|>|<)\s*(.+?)\s*")
# Only where another comparison follows, so that "Trinidad and Tobago" stays one value.
_AND = re.compile(r"\s+and\s+(?=(?:(?!\sand\s)[^<>=])+[<>=])")


def read_concept(table: Table, concept: str) -> tuple[str, np.ndarray]:
    """Give the concept's name and labels."""
    name, equals, condition = concept.partition("=")
    if not equals or concept in table.header:
        return concept, parse_labels(concept, table.column(concept, "concept"), table.places)
    parts = [_COMPARISON.fullmatch(part) for part in _AND.split(condition)]
    if not name.strip() or re.search("[<>!]", name) or not all(parts):
        raise SurgeryError(
            f"Cannot read the concept {concept!r}. Write a name and a condition, as in "
            "'Older=age>=62' or 'Wife=sex==Female and married==1'."
        )
    # With absent < unknown < present, "and" is the least of its parts.
    return name.strip(), np.min([_compare(table, *part.groups()) for part in parts if part], axis=0)


def defining_columns(table: Table, concept: str) -> list[str]:
    """Those that a definition compares. A concept that is a column has none."""
    parts = map(_COMPARISON.fullmatch, _AND.split(concept.partition("=")[2]))
    return [] if concept in table.header else [part[1] for part in parts if part]


def _compare(table: Table, column: str, sign: str, value: str) -> np.ndarray:
    cells = table.column(column, "column")
    try:
        number = float(value)
    except ValueError:
        if sign in _ORDERS:
            raise SurgeryError(f"{sign} compares numbers, and {value!r} is not one.") from None
        words, word = np.array([plain_word(cell) for cell in cells]), plain_word(value.strip("'\""))
        holds, known = words == word, words != ""
        if not holds.any():
            raise unknown("value", value, sorted(set(cells)), f"the column {column!r}") from None
    else:
        numbers = read_numbers(table, column)
        holds, known = _ORDERS.get(sign, operator.eq)(numbers, number), ~np.isnan(numbers)
    return np.where(known, np.where(holds ^ (sign == "!="), PRESENT, ABSENT), UNKNOWN).astype(
        np.int8
    )
