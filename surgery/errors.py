"""The one error that the library raises for a user's mistake."""

import difflib
from collections.abc import Iterable


class SurgeryError(Exception):
    """A refusal or a failure, with a message that names the cause and the cure."""


class NoGradientError(SurgeryError):
    """The model cannot be differentiated."""


def unknown(kind: str, name: str, known: Iterable[str], where: str = "") -> SurgeryError:
    """Build the error for a name that does not exist. It suggests, and never substitutes."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=3, cutoff=0)
    hint = f" Nearest: {listed(by_folded[match] for match in nearest)}." if nearest else ""
    return SurgeryError(f"There is no {kind} {name!r}{where and ' in ' + where}.{hint}")


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
