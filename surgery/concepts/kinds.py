"""The choices that the command's --help lists, so this imports nothing heavy."""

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

MethodName = Literal["auto", "neurons", "probe", "paper"]
Metric = Literal["overlap", "spearman", "accuracy"]
ValueRule = Literal["median", "mode", "probe"]
FailOn = Literal["used", "gap"]
Explainer = Literal[
    "integrated-gradients",
    "deeplift",
    "gradient",
    "gradient-x-input",
    "grad-cam",
    "guided-backprop",
    "guided-grad-cam",
]
Swept = Literal["neurons", "samples"]
