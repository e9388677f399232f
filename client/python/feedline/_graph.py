"""Tracing: calls of fn.* make operators that refer to their inputs, and so form a graph."""

from __future__ import annotations

import contextvars
import itertools
import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias, Union

import numpy as np
import numpy.typing as npt

from feedline import _values
from feedline.errors import GraphError
from feedline.v1 import graph_pb2

Array: TypeAlias = npt.NDArray[Any]
Input: TypeAlias = Union["DataNode", npt.ArrayLike]

_DEVICES = {
    None: graph_pb2.DEVICE_UNSPECIFIED,
    "cpu": graph_pb2.DEVICE_CPU,
    "mixed": graph_pb2.DEVICE_MIXED,
    "gpu": graph_pb2.DEVICE_GPU,
}
_PACKAGE = os.path.dirname(__file__) + os.sep
_creation_order = itertools.count()


class Scope:
    """Names one pipeline's operators, so that the same code always gives the same names."""

    def __init__(self, tag: str = "") -> None:
        self._tag = tag
        self._numbers = itertools.count()
        self.preserved: list[Operator] = []

    def next_name(self, kind: str) -> str:
        return f"__{kind}_{self._tag}{next(self._numbers)}"


_detached = Scope("detached_")
current_scope: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("scope", default=None)


def _callers_line() -> str:
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Operator:
    """One call of an operator. Arguments that are None count as not given."""

    def __init__(
        self,
        kind: str,
        inputs: Iterable[Input],
        arguments: Mapping[str, object],
        device: str | None = None,
        name: str | None = None,
    ) -> None:
        if device not in _DEVICES:
            raise GraphError(f"{kind}: device must be 'cpu', 'mixed' or 'gpu', got {device!r}")
        nodes = [as_node(value, f"an input of {kind}", device) for value in inputs]
        scope = current_scope.get()
        self.name = name or (scope or _detached).next_name(kind)
        self.source = _callers_line()
        self.order = next(_creation_order)
        self.producers = [node.operator for node in nodes]
        self.on_gpu: bool = kind != "to_cpu" and (
            device in ("mixed", "gpu")
            or kind == "to_gpu"
            or any(producer.on_gpu for producer in self.producers)
        )
        self.message = graph_pb2.Operator(
            name=self.name, type=kind, device=_DEVICES[device], inputs=[n.edge() for n in nodes]
        )
        for key, value in arguments.items():
            if value is not None:
                self._add_argument(key, value)
        if scope is not None and arguments.get("preserve"):
            scope.preserved.append(self)

    def _add_argument(self, key: str, value: object) -> None:
        if isinstance(value, DataNode):
            self.producers.append(value.operator)
            self.message.arguments.add(name=key, input=value.edge())
            return
        try:
            self.message.arguments.add(name=key, value=_values.encode(value))
        except (TypeError, ValueError) as error:
            message = f'{self.message.type}: argument "{key}": {error}'
            raise GraphError(message, self.name, key) from None


class DataNode:
    """An output of an operator. It stands for data that exists only in the daemon."""

    def __init__(self, operator: Operator, output: int = 0) -> None:
        self.operator = operator
        self.output = output

    @property
    def name(self) -> str:
        return self.operator.name + (f"[{self.output}]" if self.output else "")

    @property
    def device(self) -> str:
        return "gpu" if self.operator.on_gpu else "cpu"

    def gpu(self) -> DataNode:
        return self.to("gpu")

    def cpu(self) -> DataNode:
        return self.to("cpu")

    def to(self, device: str) -> DataNode:
        if device not in ("cpu", "gpu"):
            raise GraphError(f"data is on 'cpu' or 'gpu', not {device!r}")
        return self if device == self.device else DataNode(Operator(f"to_{device}", [self], {}))

    def edge(self) -> graph_pb2.Edge:
        return graph_pb2.Edge(producer=self.operator.name, output=self.output)

    def __bool__(self) -> NoReturn:
        raise GraphError(f"{self!r} has no value while the pipeline is being defined")

    def __repr__(self) -> str:
        return f"DataNode(name={self.name!r}, device={self.device!r})"


def constant(
    value: object,
    dtype: object = None,
    shape: Sequence[int] | None = None,
    layout: str | None = None,
    name: str | None = None,
    role: str = "a constant",
) -> DataNode:
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise GraphError(f"{role} must be one operator's output or numbers, got {value!r:.200}")
    if dtype is None:
        dtype = array.dtype
        if array.dtype.itemsize == 8:
            narrow = np.dtype(f"{array.dtype.kind}4")
            if narrow.kind == "f" or np.array_equal(array.astype(narrow), array):
                dtype = narrow
    arguments = {
        "fdata" if array.dtype.kind == "f" else "idata": array,
        "dtype": dtype,
        "shape": array.shape if shape is None else shape,
        "layout": layout,
    }
    return DataNode(Operator("constant", [], arguments, name=name))


def as_node(value: object, role: str, device: str | None = None) -> DataNode:
    """Numbers become a constant, placed where an operator on `device` needs it."""
    if isinstance(value, DataNode):
        return value
    return constant(value, role=role).to("gpu" if device == "gpu" else "cpu")


def _ancestors(roots: Iterable[Operator]) -> set[Operator]:
    found: set[Operator] = set()
    pending = list(roots)
    while pending:
        if (operator := pending.pop()) not in found:
            found.add(operator)
            pending += operator.producers
    return found


def write_graph(
    outputs: Sequence[DataNode], preserved: Iterable[Operator], message: graph_pb2.Pipeline
) -> dict[str, str]:
    """Replaces the graph in `message`. Returns the line that made each operator, by name."""
    needed = _ancestors(node.operator for node in outputs)
    # Operators that no output needs are numbered last, so that they change no draw.
    operators = sorted(needed | _ancestors(preserved), key=lambda op: (op not in needed, op.order))
    del message.operators[:]
    del message.outputs[:]
    counts: Counter[str] = Counter()
    for operator in operators:
        message.operators.append(operator.message)
        message.operators[-1].ordinal = counts[operator.message.type]
        counts[operator.message.type] += 1
    message.outputs.extend(node.edge() for node in outputs)
    return {operator.name: operator.source for operator in operators}
