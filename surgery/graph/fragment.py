"""Build nodes and put them into a graph, leaving everything else as it was."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Operand = str | np.ndarray
ORIGINAL = "original/"  # after the prefix, in the name of a tensor that was taken over


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def element_type(dtype: str | np.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Fragment:
    """Adds nodes and constants to a graph, all named with one prefix."""

    def __init__(self, graph: onnx.GraphProto, prefix: str) -> None:
        self._graph, self._prefix = graph, prefix
        self._position = len(graph.node)
        self._count = 0

    def at_start(self) -> None:
        self._position = 0

    def at_end(self) -> None:
        self._position = len(self._graph.node)

    def take_over(self, tensor: str) -> str:
        """Rename a tensor at its producer, and add nodes there from now on. Returns the new name.

        One of them must give the old name a value. Its readers, also those in subgraphs, then get
        that value without being touched.
        """
        place, node = next((i, n) for i, n in enumerate(self._graph.node) if tensor in n.output)
        renamed = f"{self._prefix}{ORIGINAL}{tensor}"
        node.output[list(node.output).index(tensor)] = renamed
        self._position = place + 1
        return renamed

    def add(
        self, op: str, *operands: Operand, output: str = "", label: str = "", **attributes: Any
    ) -> str:
        """Add a node, and return its output. `label` shows in the node's run-time errors."""
        names = [item if isinstance(item, str) else self._constant(item) for item in operands]
        name = self._name(label or op)
        node = helper.make_node(op, names, [output or name], name, **attributes)
        self._graph.node.insert(self._position, node)
        self._position += 1
        return output or name

    def _constant(self, value: np.ndarray) -> str:
        name = self._name("constant")
        self._graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def _name(self, stem: str) -> str:
        self._count += 1
        return f"{self._prefix}{self._count}/{stem}"


def remove(field: Any, unwanted: Sequence[bool]) -> None:
    """Delete the marked entries of a repeated field, without copying the rest."""
    for place in reversed(range(len(unwanted))):
        if unwanted[place]:
            del field[place]
