"""The values of a pipeline function. docs/graphs.md gives the rules of arithmetic and indexing."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from feedline._tracing import _graph, _scope
from feedline.errors import GraphError
from feedline.v1 import graph_pb2


@dataclasses.dataclass(frozen=True)
class NewAxis:
    """In an index, `newaxis` adds an axis, and `newaxis("C")` one with that letter."""

    letter: str | None = None

    def __call__(self, letter: str) -> NewAxis:
        return NewAxis(letter)


newaxis = NewAxis()


def _math(function: str, *operands: object) -> DataNode:
    kind = f"math.{function}"
    node: DataNode = _graph.call(
        kind, [_graph.as_node(x, f"an operand of {kind}") for x in operands]
    )
    return node


def _forward(function: str) -> Callable[[DataNode, _graph.Input], DataNode]:
    return lambda self, other: _math(function, self, other)


def _reflected(function: str) -> Callable[[DataNode, _graph.Input], DataNode]:
    return lambda self, other: _math(function, other, self)


class DataNode:
    """An output of an operator. It stands for data that exists only in the daemon."""

    __array_ufunc__ = None  # So that numpy leaves `array * node` to us.

    def __init__(
        self, op: _graph.Operator, output: int = 0, branch: _scope.Branch = _scope.ROOT
    ) -> None:
        self.operator = op
        self.output = output
        self.branch = branch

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
        node: DataNode = self if device == self.device else _graph.call(f"to_{device}", [self])
        return node

    def shape(self, *, dtype: object = None, device: str = "cpu") -> DataNode:
        """Each sample's extents, by default as int64."""
        extents: DataNode = _graph.call("shapes", [self], {"dtype": dtype})
        return extents.to(device)

    def edge(self) -> graph_pb2.Edge:
        return graph_pb2.Edge(producer=self.operator.name, output=self.output)

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _forward("mod"), _reflected("mod")
    __pow__, __rpow__ = _forward("pow"), _reflected("pow")
    __and__, __rand__ = _forward("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _forward("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _forward("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _forward("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _forward("right_shift"), _reflected("right_shift")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> DataNode:  # type: ignore[override]
        return _math("equal", self, other)

    def __ne__(self, other: object) -> DataNode:  # type: ignore[override]
        return _math("not_equal", self, other)

    def __pos__(self) -> DataNode:
        return self

    def __neg__(self) -> DataNode:
        return _math("negate", self)

    def __abs__(self) -> DataNode:
        return _math("abs", self)

    def __invert__(self) -> DataNode:
        return _math("invert", self)

    def __getitem__(self, index: object) -> DataNode:
        inputs = [self]

        def bound(value: Any) -> str:
            if isinstance(value, DataNode):
                inputs.append(value)
                return f"${len(inputs) - 1}"
            if (
                isinstance(value, bool)
                or getattr(value, "ndim", None)
                or not hasattr(value, "__index__")
            ):
                raise GraphError(
                    f"an index is made of integers, slices, None and ..., got {value!r:.200}"
                )
            return str(min(max(operator.index(value), -(2**62)), 2**62))

        def item(value: object) -> str:
            if isinstance(value, slice):
                parts = (value.start, value.stop, value.step)
                return ":".join("" if part is None else bound(part) for part in parts)
            if isinstance(value, NewAxis):
                return f"+{value.letter}" if value.letter else "None"
            return "..." if value is ... else "None" if value is None else bound(value)

        text = ",".join(map(item, index if isinstance(index, tuple) else [index]))
        node: DataNode = _graph.call("subscript", inputs, {"index": text or "..."})
        return node

    def __iter__(self) -> NoReturn:
        raise GraphError(f"{self!r} is one output, and cannot be unpacked or looped over")

    def __bool__(self) -> NoReturn:
        advice = (
            "conditions work on it only in a function that pipeline_def or define_graph calls and "
            "whose source can be read, and not in `while`, generators, comprehensions' filters or "
            "beside `:=`; use feedline.cond"
            if _scope.current.get().conditionals
            else "to branch on it for each sample, give pipeline_def enable_conditionals=True"
        )
        raise GraphError(f"{self!r} has no value while the pipeline is being defined: {advice}")

    def __repr__(self) -> str:
        return f"DataNode(name={self.name!r}, device={self.device!r})"
