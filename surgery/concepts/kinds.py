"""The kinds of output. The command's --help lists them, so this imports nothing heavy."""

from typing import Literal

Kind = Literal[
    "logits",
    "probabilities",
    "sigmoid",
    "multi-label",
    "next-token",
    "regression",
    "embedding",
    "detector",
]
EXCLUSIVE = ("logits", "probabilities", "next-token")  # one of the columns is the answer
INDEPENDENT = ("sigmoid", "multi-label", "detector")  # each column is a yes or a no
