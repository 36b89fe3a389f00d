"""Where an overlay can go. The command's --help lists these, so this imports nothing heavy."""

from typing import Literal

Place = Literal["top-left", "top-right", "centre", "bottom-left", "bottom-right"]
