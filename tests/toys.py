"""Small models and samples that can be checked by hand."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import surgery


def build(path, text, opset=17, ir=8, **weights):
    """Save a graph written in ONNX text, and load it."""
    proto = onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["" : {opset}]> {text}')
    for name, value in weights.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        proto.graph.initializer.append(numpy_helper.from_array(array, name))
    onnx.save(proto, path)
    return surgery.load(path)


def bare(model, optimise=True):
    """onnxruntime alone, on a path or a proto."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def two_bits(path, batch="N", ending="logits = Identity(scores)"):
    """The class is A + 2B, where A is feature 0 > 0 and B is feature 1 > 0.

    Hidden neurons 0 to 3 are A, not A, B and not B. Neurons 4 and 5 show feature 2, which the
    head ignores. Feature 3 reaches no neuron.
    """
    first = np.zeros((4, 6))
    for feature in range(3):
        first[feature, 2 * feature : 2 * feature + 2] = 1, -1
    second = np.zeros((6, 4))
    second[:4] = [[0, 3, 0, 3], [3, 0, 3, 0], [0, 0, 3, 3], [3, 3, 0, 0]]
    text = f"""two_bits (float[{batch}, 4] x) => (float[{batch}, 4] logits) {{
        sums = MatMul(x, first)
        hidden = Relu(sums)
        scores = MatMul(hidden, second)
        {ending}
    }}"""
    return build(path, text, first=first, second=second)


def two_bits_data(count=160, seed=0):
    rng = np.random.default_rng(seed)
    x = (rng.choice([-1, 1], (count, 4)) * rng.uniform(1, 2, (count, 4))).astype(np.float32)
    return x, dict(zip(("A", "B", "Ignored", "Unseen"), x.T > 0, strict=True))


def two_bits_samples(model, *concepts, count=160):
    x, labels = two_bits_data(count)
    return surgery.from_arrays(model, {"x": x}, {name: labels[name] for name in concepts})


def picture_model(path, shape="N, 3, 4, 6"):
    """Returns its input, to show what preprocessing did."""
    return build(path, f"same (float[{shape}] image) => (float[{shape}] y) {{ y = Neg(image) }}")


def spread(path, weight):
    """P(yes) is the sigmoid of `weight` x feature 0 + 2 x feature 1, whatever the other four are.

    Two hidden layers hold the features, rotated, so that no neuron stands for any one.
    """
    rng = np.random.default_rng(0)
    one, two = (np.linalg.qr(rng.normal(size=(6, 6)))[0] for _ in range(2))
    split = np.hstack([np.eye(6), -np.eye(6)])
    head = split.T @ two.T @ one.T @ np.array([[weight, 2, 0, 0, 0, 0]]).T
    text = """spread (float[N, 6] x) => (float[N, 1] p) {
        sums = MatMul(x, first)
        early = Relu(sums)
        later = MatMul(early, second)
        late = Relu(later)
        logit = MatMul(late, head)
        p = Sigmoid(logit)
    }"""
    return build(path, text, first=one @ split, second=split.T @ two @ split, head=head)


def spread_data(count=400, seed=0):
    """Feature 0 is the concept, as 0.5 or -0.5. Feature 1 goes with it."""
    rng = np.random.default_rng(seed)
    x, present = rng.normal(0, 0.5, (count, 6)).astype(np.float32), rng.random(count) < 0.5
    x[:, 0] = present - 0.5
    x[:, 1] += 0.3 * x[:, 0]
    return x, present
