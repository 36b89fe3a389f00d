"""The properties that Shapley values have.

The sum is checked on the user's model. The others need a model whose workings are known.
"""

from pathlib import Path

import numpy as np
import onnx

from surgery.attribution.parts import Aim
from surgery.checks.outcome import Checked, Explain, Explanations, Score
from surgery.data.arrays import from_arrays
from surgery.graph.model import Model

AXIOMS = ("sum", "absent", "unused", "symmetry", "monotonicity")
_GAP, _ROUNDING = 0.05, 0.01  # the first as a share of the change in the score

# Features 0 and 5 play the same part, 2 is unused, and 3 is absent from the sample. Feature 4 adds
# 2 to any coalition in the first class. In the second it adds 3, though that has levelled off.
_SAMPLE = [1, 1, 1, 0, 2, 1]
_KNOWN = """
    <ir_version: 8, opset_import: ["" : 18]>
    known (float[N, 6] x) => (float[N, 2] logits) <
        float[6, 4] first = {1,0,0,0, 1,0,0,0, 0,0,0,0, 0,1,0,0, 0,0,1,1, 1,0,0,0},
        float[4] biases = {-1.5, 1, 1, -1},
        float[4, 2] second = {1,1, 1,1, 1,3, 0,-3}
    > {
        sums = Gemm(x, first, biases)
        hidden = Relu(sums)
        logits = MatMul(hidden, second)
    }
"""


def axioms(explain: Explain, found: Explanations, changes: np.ndarray) -> Checked:
    """`changes` are from every feature hidden, for the methods that promise no sum."""
    proto = onnx.parser.parse_model(_KNOWN)
    model = Model(proto, Path(__file__).with_suffix(".onnx"), "", proto.ByteSize())
    samples = from_arrays(model, {"x": np.array([_SAMPLE] * 2, np.float32)})
    known, scores = explain(model, samples, np.arange(2), Aim(np.arange(2))), {}
    for method, explained in found.items():
        own = np.array([each.change for each in explained])
        own = np.where(np.isnan(own), changes, own)
        gaps = [each.features.sum() for each in explained] - own
        held = np.full(len(AXIOMS), np.nan)
        held[0] = np.abs(gaps).sum() <= _GAP * np.abs(own).sum()
        if method in known:
            first, second = (each.features for each in known[method])
            misses = abs(first[3]), abs(first[2]), abs(first[0] - first[5]), first[4] - second[4]
            held[1:] = np.array(misses) <= _ROUNDING
        passed = False if (held == 0).any() else True if method in known else None
        scores[method] = Score(float(np.nansum(held)), passed, curve=held.tolist())
    return Checked(len(changes), scores, AXIOMS)
