"""Each gradient method as nodes, so that running it here and deploying it are the same."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from surgery.attribution.baselines import Baseline
from surgery.attribution.maps import grad_cam
from surgery.attribution.origins import Origin
from surgery.attribution.working import Working
from surgery.autodiff.builder import Value
from surgery.autodiff.elementwise import RECTIFIERS
from surgery.concepts.kinds import Explainer
from surgery.errors import SurgeryError
from surgery.graph import walk
from surgery.graph.fragment import element_type
from surgery.graph.layout import Site
from surgery.graph.sites import multiplies

CLASS, RIVAL = "explained_class", "explained_rival"  # inputs; see `Aim`
ALONG = "explained_step"  # for Integrated Gradients: from 0 at the baseline to 1 at the sample


def baseline_input(origin: str) -> str:
    return f"baseline_{origin}"


@dataclass(eq=False)
class Explaining:
    """Adds the nodes that explain one class of `rows`."""

    working: Working
    rows: Value  # (samples, classes)
    origins: Sequence[Origin]
    baseline: Baseline
    special_ids: Sequence[int]
    default_class: int
    layer: Site | None = None  # for Grad-CAM
    rivals: bool = False
    chosen: Value = field(init=False)

    def __post_init__(self) -> None:
        op, rows = self.working.op, self.rows
        asked = self._input(CLASS, "int64", np.array([self.default_class]))
        predicted = op.cast(op.ArgMax(rows, axis=1, keepdims=0), "int64")
        self.chosen = op.Where(op.Less(asked, 0), predicted, asked)
        self._rival = self._input(RIVAL, "int64") if self.rivals else None
        classes = op.Range(0, rows.dims[1], 1)

        def marked(own: Value) -> Value:
            # Gathering refuses a class that does not exist, where comparing would give zeros.
            return op.cast(
                op.Equal(classes, op.Unsqueeze(op.Gather(classes, own), [1])), rows.dtype
            )

        self._seed = self._contrast(marked)

    def score(self, rows: Value) -> Value:
        op = rows.op
        return self._contrast(
            lambda own: op.Reshape(op.GatherElements(rows, op.Unsqueeze(own, [1]), axis=1), [-1])
        )

    def _contrast(self, of_class: Callable[[Value], Value]) -> Value:
        own = of_class(self.chosen)
        return own - of_class(self._rival) if self._rival else own

    def attributions(self, method: Explainer) -> dict[Site, Value]:
        """For each input, shaped like it."""
        if method == "grad-cam":
            return self._without_special({self.origins[0].owner: self._grad_cam()})
        if method == "gradient":
            return self._without_special(self._lengths(self.gradients()))
        if method in ("guided-backprop", "guided-grad-cam"):
            found = self._without_special(self._lengths(self._guided()))
            if method == "guided-backprop":
                return found
            owner, op = self.origins[0].owner, self.working.op
            return {owner: op.cast(found[owner], "float32") * self._grad_cam()}
        if method == "deeplift":
            # Shrikumar, Greenside and Kundaje (2017), arXiv:1704.02685.
            self.working.op.compare(dict(zip(self._tensors, self._references, strict=True)))
        grads = self.gradients()
        if method == "integrated-gradients":
            self._move_along()
        return self._folded(list(map(Value.__mul__, grads, self._differences)))

    def gradients(self, tensors: Sequence[Value] = ()) -> list[Value]:
        return self.working.gradients(self.rows, self._seed, tensors or self._tensors)

    @property
    def _tensors(self) -> list[Value]:
        return [self.working.op.value(own.site.name) for own in self.origins]

    @functools.cached_property
    def _references(self) -> list[Value]:
        """The baseline, in which a special token and a missing value stay as they are.

        Where it is a constant, onnxruntime runs the model on it once, as it loads.
        """
        op, found = self.working.op, []
        for origin, x in zip(self.origins, self._tensors, strict=True):
            if self.baseline.paired:
                start = self._input(baseline_input(x.name), x.dtype)
            else:
                values = self.baseline.values.get(x.name, np.zeros((), x.dtype))
                start = op.cast(op.Expand(values, op.shape(x)), x.dtype)
            if origin.looked_up and self.special_ids:
                words = origin.first(self._words(origin.owner, x.dtype), origin.owner)
                start = x - origin.ungrouped(origin.grouped(x - start) * op.Unsqueeze(words, [-1]))
            found.append(op.Where(op.IsNaN(x), x, start) if self._imputes else start)
        return found

    @functools.cached_property
    def _differences(self) -> list[Value]:
        op, found = self.working.op, map(Value.__sub__, self._tensors, self._references)
        return [op.Where(op.IsNaN(own), 0.0, own) if self._imputes else own for own in found]

    @functools.cached_property
    def _imputes(self) -> bool:
        """Attention has an IsNaN too, but only on what comes after a layer."""
        graph, tensors = self.working.op.graph, {own.site.name for own in self.origins}
        behind = walk.downstream(graph, (n for x in graph.node if multiplies(x) for n in x.output))
        tested = {node.input[0] for node in graph.node if node.op_type == "IsNaN"} - behind
        imputer = any(node.op_type == "Imputer" for node in self.working.steps)
        return imputer or not tested.isdisjoint(walk.downstream(graph, tensors))

    def _move_along(self) -> None:
        """Let all the nodes so far read a point between the baseline and the sample."""
        op = self.working.op
        nodes = list(walk.all_nodes([*op.graph.node, *op.nodes]))
        back = 1.0 - self._input(ALONG, "float32")
        for origin, x, difference in zip(
            self.origins, self._tensors, self._differences, strict=True
        ):
            shape = [-1 if axis == (origin.site.sample_axis or 0) else 1 for axis in range(x.rank)]
            moved = x - difference * op.Reshape(op.cast(back, x.dtype), shape)
            for node in (node for node in nodes if x.name in node.input):
                node.input[:] = [moved.name if name == x.name else name for name in node.input]

    def _guided(self) -> list[Value]:
        if not any(node.op_type in RECTIFIERS for node in self.working.steps):
            raise SurgeryError(
                f"Guided backpropagation acts at each ReLU, and {self.working.model.path.name} has "
                "none. It would be --method gradient."
            )
        return self.working.gradients(self.rows, self._seed, self._tensors, RECTIFIERS)

    def _grad_cam(self) -> Value:
        assert self.layer
        layer = self.working.op.value(self.layer.name)
        return grad_cam(layer, self.gradients([layer])[0], self.layer, self.origins[0].owner)

    def _folded(self, values: Sequence[Value]) -> dict[Site, Value]:
        """A token or a category gets the sum over the vector that it is looked up as."""
        op, parts = self.working.op, dict[Site, list[Value]]()
        for origin, x in zip(self.origins, values, strict=True):
            if origin.looked_up:
                sums = op.ReduceSum(origin.grouped(x), [-1], keepdims=0)
                x = origin.first(sums, origin.owner, undo=True)
            parts.setdefault(origin.owner, []).append(x)
        return {owner: op.total(own) for owner, own in parts.items()}

    def _lengths(self, grads: Sequence[Value]) -> dict[Site, Value]:
        """Summing a gradient over such a vector would mean nothing, so it gets the length."""
        dims = self.working.op.trace.dims
        vectors = {
            own.owner
            for own in self.origins
            if np.prod(dims[own.site.name]) > np.prod(dims[own.owner.name])
        }
        squared = [
            g * g if own.owner in vectors else g for own, g in zip(self.origins, grads, strict=True)
        ]
        return {
            own: x.op.Sqrt(x) if own in vectors else x for own, x in self._folded(squared).items()
        }

    def _without_special(self, values: dict[Site, Value]) -> dict[Site, Value]:
        if not (self.special_ids and self.origins[0].looked_up):
            return values
        return {owner: x * self._words(owner, x.dtype) for owner, x in values.items()}

    def _words(self, owner: Site, dtype: np.dtype) -> Value:
        op = self.working.op
        ids = op.cast(op.value(owner.name), "int64")
        special = functools.reduce(op.Or, (op.Equal(ids, own) for own in self.special_ids))
        return op.cast(op.Not(special), dtype)

    def _input(self, name: str, dtype: str | np.dtype, default: np.ndarray | None = None) -> Value:
        graph: onnx.GraphProto = self.working.op.graph
        if name in walk.defined(graph):
            raise SurgeryError(f"The model already has a tensor {name!r}. Give the original file.")
        shape = None if default is None else [f"{name}_count"]
        graph.input.append(helper.make_tensor_value_info(name, element_type(dtype), shape))
        if default is not None:
            graph.initializer.append(numpy_helper.from_array(default, name))
        return Value(self.working.op, name, np.dtype(dtype))
