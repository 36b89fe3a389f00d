"""The choices that the command's --help lists, so this imports nothing heavy."""

from typing import Literal, get_args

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
_ByGradient = Literal[
    "integrated-gradients",
    "deeplift",
    "gradient",
    "gradient-x-input",
    "grad-cam",
    "guided-backprop",
    "guided-grad-cam",
]
_ByPerturbation = Literal[
    "occlusion", "lime", "limsse", "shapley", "kernel-shap", "l-shapley", "c-shapley"
]
Explainer = Literal[_ByGradient, _ByPerturbation]
BY_GRADIENT, BY_PERTURBATION = get_args(_ByGradient), get_args(_ByPerturbation)
Fill = Literal["reference", "average", "draws"]
Check = Literal["randomisation", "class", "deletion", "axioms", "hybrid", "agreement"]
Swept = Literal["neurons", "samples"]
