"""Seeded random graphs: idle is the original, on is overwriting by hand, and it all comes out."""

from dataclasses import replace

import numpy as np
import onnx
import onnx.reference
import pytest
from scipy.special import expit
from toys import bare, build

import surgery
from surgery.graph.edits import Move, Patch, Probe
from surgery.graph.record import Record, Switch, read_record, without_switches, write_switches
from surgery.runtime.survey import survey

STEPS, WIDTH = 4, 5
# How a layer lays out [N, STEPS, WIDTH]: an order of the axes, and whether the first two merge.
LAYOUTS = [
    ((0, 1, 2), False),
    ((1, 0, 2), False),
    ((1, 2, 0), False),
    ((0, 1, 2), True),
    ((1, 0, 2), True),
]
ACTIVATIONS = {"Relu": lambda x: np.maximum(x, 0), "Tanh": np.tanh, "Abs": np.abs}


class RandomGraph:
    def __init__(self, seed, folder):
        self.rng = rng = np.random.default_rng(seed)
        self.layers, lines, weights = [], ["t0 = Identity(x)"], {}
        for n in range(rng.integers(1, 4)):
            order, merged = LAYOUTS[rng.integers(len(LAYOUTS))]
            kind, skip = rng.choice(list(ACTIVATIONS)), rng.random() < 0.5
            weights[f"w{n}"] = rng.normal(0, 0.6, (WIDTH, WIDTH)).astype(np.float32)
            shape = np.array([-1, STEPS, WIDTH])[list(order)]
            weights[f"in{n}"], weights[f"out{n}"] = (
                np.array([-1, WIDTH]) if merged else shape,
                shape,
            )
            lines += [
                f"a{n} = MatMul(t{n}, w{n})",
                f"b{n} = Transpose<perm = {list(order)}>(a{n})",
                f"c{n} = Reshape(b{n}, in{n})",
                f"h{n} = {kind}(c{n})",
                f"d{n} = Reshape(h{n}, out{n})",
                f"e{n} = Transpose<perm = {np.argsort(order).tolist()}>(d{n})",
                f"t{n + 1} = Add(e{n}, t{n})" if skip else f"t{n + 1} = Identity(e{n})",
            ]
            self.layers.append((weights[f"w{n}"], ACTIVATIONS[kind], skip, merged, order))
        body = "\n".join([*lines, f"y = Identity(t{len(self.layers)})"])
        text = f"g (float[N, {STEPS}, {WIDTH}] x) => (float[N, {STEPS}, {WIDTH}] y) {{ {body} }}"
        self.model = build(folder / "random.onnx", text, opset=rng.choice([9, 13, 17]), **weights)
        self.x = rng.standard_normal((6, STEPS, WIDTH), np.float32)
        names = [f"h{n}" for n in range(len(self.layers))]
        samples = surgery.from_arrays(self.model, {"x": self.x})
        sites = survey(self.model, samples, ["y", *names]).sites
        # With the steps pooled, a site's neurons are its channels, as along tokens.
        self.vectors = [
            self.channels(sites[name], *own[3:])
            for name, own in zip(names, self.layers, strict=True)
        ]
        moving = rng.random(len(names)) < 0.5
        self.sites = [
            v if own else sites[n] for n, v, own in zip(names, self.vectors, moving, strict=True)
        ]
        self.switches = tuple(
            Switch(name, "neurons", "used", tuple(map(self.edit, self.sites)))
            for name in "ABC"[: rng.integers(1, 4)]
        )

    def channels(self, site, merged, order):
        if merged:
            return site
        steps = order.index(1)
        shape = tuple(1 if axis == steps else n for axis, n in enumerate(site.shape))
        return replace(site, shape=shape, pooled=(steps,))

    def edit(self, site):
        if site.channel is None or self.rng.random() < 0.4:
            return self.patch(site)
        weights, direction = self.rng.normal(0, 0.5, (2, WIDTH)).astype(np.float32)
        return Move(site, weights, direction, *self.rng.normal(0, 1, (2, 2)).tolist())

    def patch(self, site):
        values = self.rng.normal(0, 2, (2, 3)).astype(np.float32)
        values[self.rng.random((2, 3)) < 0.2] = np.nan
        return Patch(site, np.sort(self.rng.choice(site.size, 3, replace=False)), values)

    def written(self, switches=None):
        return write_switches(self.model, Record("0" * 64, switches or self.switches, ("x", 0)))

    def by_hand(self, x, positions):
        self.seen = []
        for layer, (weight, activation, skip, *_) in enumerate(self.layers):
            hidden, wanted = activation(x @ weight), {}
            unswitched = hidden.copy()
            for switch, position in zip(self.switches, positions, strict=True):
                edit, own = switch.edits[layer], int(position < 0)
                if isinstance(edit, Patch):
                    for neuron, value in zip(edit.neurons, edit.values[own], strict=True):
                        if position and not np.isnan(value):
                            wanted.setdefault(neuron, []).append(value)
                    continue
                for step, score in enumerate(unswitched @ edit.weights):
                    if position * score < position * edit.gates[own]:
                        hidden[step] += (edit.targets[own] - score) * edit.direction
            for neuron, values in wanted.items():
                across = self.sites[layer].size == WIDTH
                hidden[(slice(None), neuron) if across else divmod(neuron, WIDTH)] = np.mean(values)
            self.seen.append(hidden)
            x = hidden + x if skip else hidden
        return x


@pytest.fixture(params=range(25))
def graph(request, tmp_path):
    return RandomGraph(request.param, tmp_path)


def test_idle_is_the_original_bit_for_bit(graph):
    (expected,) = bare(graph.model.proto, optimise=False).run(None, {"x": graph.x})
    session = bare(graph.written().proto, optimise=False)
    for extra in ({}, {"switch_A": np.array([0])}, {"switch_A": np.zeros(6, np.int64)}):
        np.testing.assert_array_equal(session.run(None, {"x": graph.x, **extra})[0], expected)


def test_on_is_overwriting_by_hand_with_positions_mixed_in_a_batch(graph):
    proto = graph.written().proto
    onnx.checker.check_model(proto, full_check=True)
    positions = graph.rng.integers(-1, 2, (len(graph.switches), len(graph.x)))
    feeds = {"x": graph.x} | {s.input: p for s, p in zip(graph.switches, positions, strict=True)}
    expected = [graph.by_hand(x, own) for x, own in zip(graph.x, positions.T, strict=True)]
    for session in (bare(proto), onnx.reference.ReferenceEvaluator(proto)):
        np.testing.assert_allclose(session.run(None, feeds)[0], expected, atol=1e-4)


@pytest.mark.parametrize("last", [False, True])
def test_a_probe_reads_the_switched_site_and_comes_out_again(graph, last):
    site = graph.sites[-1] = graph.vectors[-1]
    graph.switches = tuple(
        replace(s, edits=tuple(map(graph.edit, graph.sites))) for s in graph.switches
    )
    shapes = [(WIDTH, 3), (3,), (3, 1), (1,)]
    first, inner, second, outer = (graph.rng.normal(0, 0.5, s).astype(np.float32) for s in shapes)
    probes = {"P": Probe(site, ((first, inner), (second, outer)), last)}
    written = write_switches(graph.model, Record("0" * 64, graph.switches, ("x", 0), probes=probes))
    onnx.checker.check_model(written.proto, full_check=True)
    _, found = bare(written.proto).run(None, {"x": graph.x, "switch_A": np.array([1])})
    for x, own in zip(graph.x, found, strict=True):
        graph.by_hand(x, [1, 0, 0][: len(graph.switches)])
        scores = np.maximum(graph.seen[-1] @ first + inner, 0) @ second + outer
        assert own == pytest.approx(expit(scores[-1, 0] if last else scores.mean()), abs=1e-5)
    assert without_switches(written).proto == graph.model.proto
    assert write_switches(graph.model, read_record(written)).proto == written.proto


def test_taking_switches_out_gives_the_original_and_the_record_writes_them_again(graph):
    written = graph.written()
    assert without_switches(written).proto == graph.model.proto
    assert write_switches(graph.model, read_record(written)).proto == written.proto
    assert graph.written(graph.switches[::-1]).proto == written.proto


@pytest.mark.parametrize(("samples", "values"), [(1, [1, 1, 1, 1]), (6, [1, 1]), (6, [])])
def test_a_wrong_number_of_switch_values_is_an_error(tmp_path, samples, values):
    graph = RandomGraph(0, tmp_path)
    feeds = {"x": graph.x[:samples], "switch_A": np.array(values, np.int64)}
    with pytest.raises(Exception, match="switch_A needs one value"):
        bare(graph.written().proto).run(None, feeds)


@pytest.mark.parametrize("value", [2, -2, -3, 100])
def test_a_value_that_is_no_position_is_an_error(tmp_path, value):
    graph = RandomGraph(0, tmp_path)
    with pytest.raises(Exception, match="must be 1, 0 or -1"):
        bare(graph.written().proto).run(None, {"x": graph.x, "switch_A": np.array([value])})
