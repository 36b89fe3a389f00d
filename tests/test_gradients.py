"""Every gradient rule against finite differences, and DeepLIFT's against the change in output."""

import itertools
import re

import numpy as np
import onnx
import pytest
from toys import bare, build

import surgery
from surgery.attribution.working import Working, flattened
from surgery.autodiff import engine
from surgery.graph import walk
from surgery.graph.cut import cut
from surgery.runtime import tracing

CASES = []


def case(body, opset=18, *, sums=True, **inputs):
    """An input is a shape if it is differentiated, and otherwise its values."""
    body = body if "=" in body.split("<")[0].split("(")[0] else f"y = {body}"
    shapes = " ".join(
        str(own).replace(" ", "") for own in inputs.values() if isinstance(own, tuple)
    )
    CASES.append(pytest.param(body, opset, inputs, sums, id=f"{body} {shapes} {opset}"))


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


for name in (
    *("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "Mish", "Erf", "Exp", "Abs", "Sin", "Cos"),
    *("Neg", "Identity", "Dropout", "HardSwish", "HardSigmoid", "LeakyRelu", "Elu", "Selu", "Celu"),
    *("LeakyRelu<alpha=0.3>", "Elu<alpha=0.4>", "Celu<alpha=2.0>", "Selu<alpha=2.0, gamma=0.5>"),
    *("HardSigmoid<alpha=0.7, beta=0.2>", "ThresholdedRelu<alpha=0.3>", "com.microsoft.Gelu"),
):
    case(f"{name}(x)", x=(3, 7))
for name in ("Log", "Sqrt", "Reciprocal"):
    case(f"e = Exp(x)\ny = {name}(e)", x=(3, 4))
case("Gelu(x)", 20, x=(3, 7))
case('Gelu<approximate="tanh">(x)', 20, x=(3, 7))
case("Swish<alpha=1.7>(x)", 24, x=(3, 7))
case("Dropout<ratio=0.5>(x)", 9, x=(3, 4))
case("PRelu(x, s)", x=(2, 3, 4), s=normal(3, 1))
case("Clip(x, a, b)", x=(4, 9), a=-0.3, b=0.7)
case("Clip(x, , b)", x=(4, 9), b=0.0)
case("Clip(x)", x=(4, 9))
case("Clip<min=0.0, max=1.0>(x)", 9, x=(4, 9))
case("Pow(x, p)", x=(3, 4), p=3.0)
case("Pow(x, p)", x=(3, 1), p=[[2, 3]])
case("d = Cast<to=11>(x)\ne = Mul(d, d)\ny = CastLike(e, x)", x=(3, 4))

for name, (a, b) in itertools.product(
    ("Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean"),
    [((2, 3), (2, 3)), ((2, 1, 4), (3, 1)), ((), (2, 3))],
):
    case(f"{name}(a, b)", a=a, b=b)
case("e = Exp(b)\ny = Div(a, e)", a=(2, 1, 4), b=(3, 1))
case("Max(a, b, c)", a=(2, 3), b=(3,), c=(2, 1))
case("Mul(x, x)", x=(2, 3))
case("Where(c, a, b)", c=normal(2, 3, 1) > 0, a=(3, 4), b=(2, 1, 1))
case("Expand(x, s)", x=(3, 1), s=[2, 1, 4])
for a, b in [
    ((3, 4), (4, 2)),
    ((2, 3, 4), (4, 5)),
    ((2, 1, 3, 4), (3, 4, 2)),
    ((3, 4), (2, 4, 5)),
    ((4,), (4,)),
    ((4,), (2, 4, 3)),
    ((2, 3, 4), (4,)),
]:
    case("MatMul(a, b)", a=a, b=b)
for one, two in itertools.product((0, 1), repeat=2):
    shapes = {"a": (3, 4)[:: 1 - 2 * one], "b": (4, 2)[:: 1 - 2 * two], "c": (2,)}
    case(f"Gemm<transA={one}, transB={two}, alpha=0.5, beta=2.0>(a, b, c)", **shapes)
case("Gemm(a, b)", a=(3, 4), b=(4, 2))
case('Einsum<equation="bhid,bhjd->bhij">(a, b)', a=(2, 2, 3, 4), b=(2, 2, 5, 4))
case('Einsum<equation="...i,ij->...j">(a, b)', a=(2, 3, 4), b=normal(4, 5))
case("ai.onnx.ml.Scaler<offset=[1.0, 2.0], scale=[0.5, 3.0]>(x)", x=(3, 2))
case("ai.onnx.ml.Imputer<imputed_value_floats=[1.0], replaced_value_float=nan>(x)", x=(3, 2))
case("ai.onnx.ml.ArrayFeatureExtractor(x, i)", x=(3, 4), i=[3, 0, 3])

case("Reshape(x, s)", x=(2, 3, 4), s=[0, -1, 2])
case("Flatten<axis=-1>(x)", x=(2, 3, 4))
case("Squeeze(x)", x=(2, 1, 4))
case("Unsqueeze<axes=[0, -1]>(x)", 11, x=(2, 3))
case("Transpose(x)", x=(2, 3, 4))
case("Transpose<perm=[1, 2, 0]>(x)", x=(2, 3, 4))
case("Concat<axis=-1>(a, k, b, a)", a=(2, 3), b=(2, 1), k=normal(2, 2))
case("a, b, c = Split<axis=-1>(x, s)\ny = Mul(a, c)", x=(2, 7), s=[2, 3, 2])
case("a, y = Split<axis=1, split=[1, 3]>(x)", 11, x=(2, 4))
case("Slice(x, a, b)", x=(4, 5), a=[1, -3], b=[99, -1])
case("Slice(x, a, b, c)", x=(4, 5), a=[-99], b=[2], c=[-1])
case("Slice(x, a, b, c, d)", x=(4, 7), a=[-1, 1], b=[-99, 7], c=[1, 0], d=[-3, 2])
case("Slice<starts=[1], ends=[3], axes=[1]>(x)", 9, x=(2, 4))
for mode in ("constant", "reflect", "edge"):
    case(f'Pad<mode="{mode}">(x, p)', x=(2, 3, 4), p=[0, 1, 2, 0, 2, 0])
    case(f'Pad<mode="{mode}", pads=[0, 2, 0, 1]>(x)', 9, x=(2, 4))
case("Pad(x, p, v, a)", x=(2, 5), p=[-1, 2], v=3.0, a=[-1])
case("Trilu<upper=0>(x, k)", x=(2, 3, 4), k=1)
case("y, i = TopK<axis=-1>(x, k)", sums=False, x=(2, 6), k=[3])
case("Gather<axis=1>(x, i)", x=(2, 4, 3), i=[[0, -1], [0, 2]])
case("Gather<axis=-2>(x, i)", x=(2, 4, 3), i=0)
case("GatherElements<axis=1>(x, i)", x=(2, 4), i=[[0, 0, 3], [2, -1, 1]])
case("GatherND<batch_dims=1>(x, i)", x=(2, 4, 3), i=[[1], [3]])
case("Tile(x, r)", x=(2, 3), r=[2, 3])
case('DepthToSpace<blocksize=2, mode="CRD">(x)', x=(2, 8, 2, 3))
case("SpaceToDepth<blocksize=2>(x)", x=(2, 2, 4, 2))
case("ReverseSequence(x, n)", x=(4, 2, 3), n=[2, 4])
case("Compress<axis=1>(x, c)", x=(2, 3), c=[True, False, True])
for mode, grid in itertools.product(
    ("nearest", "linear", "cubic"), ("half_pixel", "align_corners")
):
    start = f'Resize<mode="{mode}", coordinate_transformation_mode="{grid}">'
    case(f"{start}(x, , s)", x=(2, 2, 4, 5), s=[1.0, 1, 2, 1.5])
    case(f"{start}(x, , , s)", x=(2, 2, 4, 5), s=[2, 2, 3, 8])
case('Upsample<mode="nearest">(x, s)', 9, x=(2, 2, 2, 3), s=[1.0, 1, 2, 2])

for name in ("Sum", "Mean", "Max", "Min", "SumSquare", "L1", "L2", "LogSumExp"):
    case(f"Reduce{name}<keepdims=0>(x, a)", x=(2, 3, 4), a=[-1, 0])
    case(f"Reduce{name}<axes=[1]>(x)", 11, x=(2, 3, 4))
    case(f"Reduce{name}(x)", x=(2, 3))
case("GlobalAveragePool(x)", x=(2, 3, 4, 2))
case("GlobalMaxPool(x)", x=(2, 3, 4))
case("CumSum<exclusive=1, reverse=1>(x, a)", x=(2, 5), a=-1)
for name, opset in itertools.product(("Softmax", "LogSoftmax"), (11, 18)):
    case(f"{name}<axis=1>(x)", opset, x=(2, 3, 4))
case("m = Add(x, k)\ny = Softmax(m)", x=(2, 4), k=[0, 0, -np.inf, 0])
for ending in ("Identity(f)", "Add(f, m)"):  # only the first can be narrowed to one token
    body = """a = MatMul(x, w)
        b = Tanh(a)
        c = Add(b, x)
        d = LayerNormalization(c, s)
        f = Gather<axis=1>(d, i)
        m = ReduceMean<keepdims=0>(b, one)"""
    case(f"{body}\ny = {ending}", x=(2, 3, 4), w=normal(4, 4), s=normal(4), i=0, one=[1])

scales = {"s": normal(4), "b": normal(1, 4)[0]}
case("BatchNormalization(x, s, b, b, v)", x=(2, 4, 3), v=1 + normal(4) ** 2, **scales)
case("LayerNormalization<epsilon=0.1>(x, s, b)", 17, x=(2, 3, 4), **scales)
case("LayerNormalization<axis=1>(x, s)", x=(2, 3, 4), s=normal(3, 4))
case("RMSNormalization(x, s)", 23, x=(2, 3, 4), s=normal(4))
case("SimplifiedLayerNormalization<axis=-1, epsilon=0.01>(x, s)", x=(2, 3, 4), s=normal(4))
case("InstanceNormalization(x, s, b)", x=(2, 4, 3, 2), **scales)
case("GroupNormalization<num_groups=2>(x, s, b)", 21, x=(2, 4, 3), **scales)
case("LpNormalization<axis=1>(x)", x=(2, 4, 3))

WINDOWS = (
    "",
    "pads=[1, 0, 2, 1]",
    "strides=[2, 2], pads=[1, 1, 1, 1]",
    "strides=[3, 2], pads=[0, 1, 1, 0]",
    "strides=[4, 4]",
    'auto_pad="SAME_UPPER"',
    'auto_pad="SAME_LOWER", strides=[2, 2]',
    'auto_pad="SAME_UPPER", strides=[2, 3]',
    'auto_pad="VALID", strides=[2, 1]',
)
DILATED = ("dilations=[2, 3], pads=[2, 1, 0, 3]", "dilations=[2, 3], strides=[2, 2]")
for window, groups in itertools.product((*WINDOWS, *DILATED, "pads=[3, 3, 3, 3]"), (1, 2, 4)):
    settings = ", ".join(filter(None, [window, f"group={groups}"]))
    case(f"Conv<{settings}>(x, w, b)", x=(2, 4, 8, 7), w=normal(8, 4 // groups, 3, 2), b=normal(8))
case("Conv<strides=[3, 3]>(x, w)", x=(2, 3, 7, 6), w=normal(4, 3, 3, 3))
case("Conv<strides=[2, 2]>(x, w)", 9, x=(2, 3, 6, 5), w=normal(4, 3, 1, 1))
case("Conv<strides=[2], pads=[2, 0]>(x, w)", x=(2, 3, 9), w=normal(4, 3, 3))
case("Conv<strides=[1, 2, 2]>(x, w)", x=(2, 2, 3, 5, 4), w=normal(3, 2, 2, 3, 2))
for window in ("group=2", "strides=[2, 3], pads=[1, 0, 0, 1], output_padding=[1, 2]", DILATED[1]):
    case(f"ConvTranspose<{window}>(x, w)", x=(2, 4, 3, 4), w=normal(4, 2, 3, 2))
for window in (*WINDOWS[:4], *WINDOWS[5:], "strides=[2, 2], ceil_mode=1", DILATED[1]):
    settings = ", ".join(filter(None, [window, "kernel_shape=[3, 2]"]))
    case(f"MaxPool<{settings}>(x)", x=(2, 3, 8, 7))
    for counted in (0, 1):
        case(f"AveragePool<{settings}, count_include_pad={counted}>(x)", 19, x=(2, 3, 8, 7))

for (name, gates), direction in itertools.product(
    (("LSTM", 4), ("GRU", 3), ("RNN", 1)), ("forward", "reverse", "bidirectional")
):
    sides = 1 + (direction == "bidirectional")
    layer = {"w": normal(sides, 3 * gates, 4), "r": normal(sides, 3 * gates, 3) / 2, "x": (5, 2, 4)}
    start = f'{name}<hidden_size=3, direction="{direction}">'
    case(f"s, y = {start}(x, w, r)", 9, **layer)
    layer |= {"b": normal(sides, 6 * gates), "n": np.array([5, 3], np.int32), "h": (sides, 2, 3)}
    case(f"s, t = {start}(x, w, r, b, n, h)\ny = Mul(s, t)", **layer)
    if name == "GRU":
        case(f"{start[:-1]}, linear_before_reset=1>(x, w, r, b)", **layer | {"h": 0.0})
    if name == "LSTM":
        layer |= {"c": (sides, 2, 3), "p": normal(sides, 9)}
        case(f"s, t, u = {start}(x, w, r, b, n, h, c, p)\ny = Add(s, u)", **layer)
case(
    'RNN<hidden_size=3, activations=["Relu"]>(x, w, r)',
    x=(4, 2, 4),
    w=normal(1, 3, 4),
    r=normal(1, 3, 3),
)


def graph(path, body, opset, inputs):
    shapes = {name: own for name, own in inputs.items() if isinstance(own, tuple)}
    ports = ", ".join(f"float{list(own) or ''} {name}" for name, own in shapes.items())
    constants = {name: own for name, own in inputs.items() if name not in shapes}
    proto = build(path, f"g ({ports}) => (float y) {{ {body} }}", opset, 11, **constants).proto
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    for domain in ("com.microsoft", "ai.onnx.ml"):
        proto.opset_import.extend([onnx.helper.make_opsetid(domain, 1)] * (domain in body))
    onnx.save(proto, path)
    return surgery.load(path), shapes


def differentiated(model, feeds, seed, references=None, free=False):
    model = flattened(model)
    types = tracing.dtypes(model, walk.defined(model.proto.graph))
    working = Working.traced(model, types, list(feeds), "y", [feeds], free=free)
    op, sources = working.op, list(map(working.op.value, feeds))
    if references:
        op.compare({own: op.constant(references[own.name]) for own in sources})
    grads = working.gradients(op.value("y"), op.constant(seed), sources)
    return bare(cut(working.finished(grads), [own.name for own in grads]).proto)


def run(session, feeds):
    return session.run(None, {own.name: feeds[own.name] for own in session.get_inputs()})


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize(("body", "opset", "inputs", "sums"), CASES)
def test_a_rule(tmp_path, body, opset, inputs, sums, free):
    model, shapes = graph(tmp_path / "m.onnx", body, opset, inputs)
    rng, plain = np.random.default_rng(0), bare(model.path, optimise=False)

    def drawn():
        return {name: np.array(rng.normal(size=own), "f4") for name, own in shapes.items()}

    def score(feeds):
        return np.sum(run(plain, feeds)[0].astype(np.float64) * seed)

    def along(grads, direction):
        terms = [grad * direction[name] for name, grad in zip(shapes, grads, strict=True)]
        assert [grad.shape for grad in grads] == list(shapes.values())
        return sum(own.sum() for own in terms), sum(np.abs(own).sum() for own in terms)

    x, reference = drawn(), drawn()
    seed = np.array(rng.normal(size=run(plain, x)[0].shape), "f4")
    grads, errors = run(differentiated(model, x, seed, free=free), x), []
    for direction in (drawn() for _ in range(5)):
        up, down = ({n: np.array(x[n] + h * direction[n]) for n in x} for h in (1e-3, -1e-3))
        slope, size = along(grads, direction)
        errors.append(abs(slope - (score(up) - score(down)) / 2e-3) / size)
    assert sorted(errors)[1] < 1e-3  # some steps cross a kink

    if sums:
        multipliers = run(differentiated(model, x, seed, reference, free), x)
        total, size = along(multipliers, {name: x[name] - reference[name] for name in x})
        assert total == pytest.approx(score(x) - score(reference), abs=1e-5 * float(size))


def test_every_rule_has_a_case():
    tested = set(re.findall(r"= ([\w.]+)[<(]", " ".join(own.values[0] for own in CASES)))
    assert engine.RULES.keys() - tested == {"QuantizeLinear", "DequantizeLinear"}


def test_every_missing_rule_on_the_path_is_named_and_no_other(tmp_path):
    body = """a = Floor(x)
        w = Reshape(x, s)
        b = Conv(a, w)
        c = Cast<to=7>(b)
        d = Cast<to=1>(c)
        e = Ceil(k)
        f = Add(x, e)
        y = Add(d, f)"""
    model, _ = graph(tmp_path / "m.onnx", body, 18, {"x": (1, 1, 3), "k": 1.0, "s": [1, 1, 3]})
    named = "Cast to or from whole numbers; Conv whose input 1 depends on the data; Floor. These"
    with pytest.raises(surgery.SurgeryError, match=f"no gradient rule for {named}"):
        differentiated(model, {"x": np.ones((1, 1, 3), "f4")}, np.ones((1, 1, 3), "f4"))
