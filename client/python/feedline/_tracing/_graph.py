"""Tracing: calls of fn.* make operators that refer to their inputs, and so form a graph."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, Union, cast

import numpy as np
import numpy.typing as npt

from feedline import data_node
from feedline._tracing import _scope, _values
from feedline.errors import GraphError
from feedline.v1 import graph_pb2

if TYPE_CHECKING:
    from feedline._tracing._sources import Source
    from feedline.data_node import DataNode

Array: TypeAlias = npt.NDArray[Any]
Input: TypeAlias = Union["DataNode", npt.ArrayLike]

_DEVICES = {
    None: graph_pb2.DEVICE_UNSPECIFIED,
    "cpu": graph_pb2.DEVICE_CPU,
    "mixed": graph_pb2.DEVICE_MIXED,
    "gpu": graph_pb2.DEVICE_GPU,
}
_creation_order = itertools.count()


class Undefined:
    """What a conditional left where its branches could not be merged. Only using it is an error."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def fail(self, *_args: object) -> NoReturn:
        raise GraphError(f"{self._reason}; it is used at {_scope.callers_line()}")

    __getattr__ = __getitem__ = __call__ = __bool__ = __iter__ = __str__ = __neg__ = __len__ = fail
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __hash__ = fail
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = fail


class Operator:
    """One operator of a graph: its `name`, its `type`, and the `source` line that made it.

    Its inputs must already be in the branch that it runs in. Arguments that are None are not given.
    """

    def __init__(
        self,
        kind: str,
        inputs: Sequence[DataNode],
        arguments: Mapping[str, object],
        device: str | None = None,
        name: str | None = None,
    ) -> None:
        if device not in _DEVICES:
            raise GraphError(f"{kind}: device must be 'cpu', 'mixed' or 'gpu', got {device!r}")
        scope = _scope.current.get()
        self.type = kind
        self.name = name or scope.next_name(kind)
        self.source = _scope.callers_line()
        self.made_in = scope.label
        self.order = next(_creation_order)
        self.draws_like = self.order  # Operators made from one list of inputs draw alike.
        self.feeds_from: Source | None = None
        self.producers = [node.operator for node in inputs]
        self.on_gpu: bool = kind != "to_cpu" and (
            device in ("mixed", "gpu")
            or kind == "to_gpu"
            or any(producer.on_gpu for producer in self.producers)
        )
        self.message = graph_pb2.Operator(
            name=self.name, type=kind, device=_DEVICES[device], inputs=[n.edge() for n in inputs]
        )
        for key, value in arguments.items():
            if value is not None:
                self._add_argument(key, value)
        if arguments.get("preserve") is True and scope is not _scope.DETACHED:
            scope.preserved.append(self)

    def _add_argument(self, key: str, value: object) -> None:
        if isinstance(value, data_node.DataNode):
            self.producers.append(value.operator)
            self.message.arguments.add(name=key, input=value.edge())
            return
        if isinstance(value, Undefined):
            value.fail()
        try:
            self.message.arguments.add(name=key, value=_values.encode(value))
        except (TypeError, ValueError) as error:
            message = f'{self.type}: argument "{key}": {error} ({self.source})'
            raise GraphError(message, self.name, key) from None


def enter(node: DataNode, branch: _scope.Branch) -> DataNode:
    """The node as it is inside `branch`, through one split for each condition on the way."""
    if node.branch is branch:
        return node
    if branch.fork is None:
        raise GraphError(
            f"{node.name} (made at {node.operator.source}) exists in only one branch of a "
            f"conditional, but is used outside it at {_scope.callers_line()}; "
            "assign it to a variable in both branches"
        )
    fork = branch.fork
    outer = enter(node, fork.parent)
    key = (outer.operator, outer.output)
    if key not in branch.entered:
        if key not in fork.splits:
            fork.splits[key] = Operator("conditional.split", [outer], {"predicate": fork.predicate})
            fork.splits[key].source = fork.line
        branch.entered[key] = data_node.DataNode(fork.splits[key], int(not branch.side), branch)
    return branch.entered[key]


def _call_once(
    kind: str,
    inputs: Sequence[object],
    arguments: Mapping[str, object],
    device: str | None,
    name: str | None,
    outputs: int,
) -> list[DataNode]:
    branch = _scope.current.get().branch
    nodes = [enter(as_node(value, f"an input of {kind}", device), branch) for value in inputs]
    per_sample = {
        key: enter(value, branch)
        for key, value in arguments.items()
        if isinstance(value, data_node.DataNode)
    }
    operator = Operator(kind, nodes, {**arguments, **per_sample}, device, name)
    home = branch if nodes or per_sample else _scope.ROOT
    return [data_node.DataNode(operator, index, home) for index in range(outputs)]


def call(
    kind: str,
    inputs: Sequence[object] = (),
    arguments: Mapping[str, object] | None = None,
    device: str | None = None,
    name: str | None = None,
    outputs: int = 1,
) -> Any:
    """Returns a node for each output, or a list of nodes for each if an input is a list of them."""
    lists = {
        index: value
        for index, value in enumerate(inputs)
        if isinstance(value, list) and any(isinstance(item, data_node.DataNode) for item in value)
    }
    results: list[Any]
    if not lists:
        results = _call_once(kind, inputs, arguments or {}, device, name, outputs)
    elif len(lengths := {len(value) for value in lists.values()}) > 1:
        raise GraphError(f"{kind}: the lists of inputs differ in length: {sorted(lengths)}")
    else:
        members = []
        for i in range(lengths.pop()):
            own = [lists[at][i] if at in lists else value for at, value in enumerate(inputs)]
            own_name = name and f"{name}[{i}]"
            members.append(_call_once(kind, own, arguments or {}, device, own_name, outputs))
            members[i][0].operator.draws_like = members[0][0].operator.order
        results = [list(nodes) for nodes in zip(*members, strict=True)]
    return results[0] if outputs == 1 else tuple(results)


def constant(
    value: object,
    dtype: object = None,
    shape: Sequence[int] | None = None,
    layout: str | None = None,
    name: str | None = None,
    role: str = "a constant",
) -> DataNode:
    if isinstance(value, Undefined):
        value.fail()
    if _values.is_torch_bfloat16(value):
        value, dtype = cast(Any, value).float(), "bfloat16" if dtype is None else dtype
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        array = np.asarray(None)
    if not _values.holds_numbers(array):
        raise GraphError(f"{role} must be one operator's output or numbers, got {value!r:.200}")
    if dtype is None:
        dtype = array.dtype
        if array.dtype.itemsize == 8 and not isinstance(value, np.generic):
            narrow = np.dtype(f"{array.dtype.kind}4")
            if narrow.kind == "f" or np.array_equal(array.astype(narrow), array):
                dtype = narrow
    arguments = {
        "idata" if array.dtype.kind in "biu" else "fdata": array,
        "dtype": dtype,
        "shape": array.shape if shape is None else shape,
        "layout": layout,
    }
    return data_node.DataNode(Operator("constant", [], arguments, name=name))


def as_node(value: object, role: str, device: str | None = None) -> DataNode:
    """Numbers become a constant, placed where an operator on `device` needs it."""
    if isinstance(value, data_node.DataNode):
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
) -> dict[str, Operator]:
    """Replaces the graph in `message`, and returns its operators by name."""
    needed = _ancestors(node.operator for node in outputs)
    # Operators that no output needs are numbered last, so that they change no draw.
    operators = sorted(needed | _ancestors(preserved), key=lambda op: (op not in needed, op.order))
    by_name: dict[str, Operator] = {}
    for operator in operators:
        if (twin := by_name.setdefault(operator.name, operator)) is not operator:
            raise GraphError(
                f"two operators are named {operator.name!r}: one of {twin.made_in} "
                f"({twin.source}) and one of {operator.made_in} ({operator.source})",
                operator.name,
            )
    del message.operators[:]
    del message.outputs[:]
    counts: Counter[str] = Counter()
    ordinals: dict[int, int] = {}
    for operator in operators:
        if operator.draws_like not in ordinals:
            ordinals[operator.draws_like] = counts[operator.type]
            counts[operator.type] += 1
        message.operators.append(operator.message)
        message.operators[-1].ordinal = ordinals[operator.draws_like]
    message.outputs.extend(node.edge() for node in outputs)
    return by_name
