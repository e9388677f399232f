"""Calls an operator as its schema says: with dictionaries, rows, or a varying number of outputs."""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline._tracing import _graph, _scope
from feedline.errors import GraphError
from feedline.tfrecord import Feature
from feedline.v1.schema_pb2 import ArgumentSchema, ExtraOutputs, OperatorSchema


def call(
    schema: OperatorSchema,
    inputs: Sequence[object],
    arguments: dict[str, Any],
    device: str | None,
    name: str | None,
) -> Any:
    """Adds the operator and returns its outputs.

    If an argument is a dict with an entry for each output, the result is a dict with the same keys.
    """
    if schema.kind == OperatorSchema.SOURCE and _scope.current.get().branch is not _scope.ROOT:
        raise GraphError(f"a reader cannot be inside a conditional ({_scope.callers_line()})")
    per_value = {
        argument
        for extra in schema.extra_outputs
        if extra.rule == ExtraOutputs.PER_VALUE
        for argument in extra.arguments
    }
    keys = None
    for argument in schema.arguments:
        value = arguments.get(argument.name)
        if argument.mapping_keys and argument.name in per_value:
            keys = _output_names(argument, value)
        if argument.mapping_keys and isinstance(value, Mapping):
            values = [item.text if isinstance(item, Feature) else item for item in value.values()]
            arguments |= {argument.mapping_keys: list(value), argument.mapping_values: values}
        if argument.row_length and isinstance(value, list | tuple | np.ndarray) and len(value):
            arguments[argument.name] = _keep_exact(_flatten(argument, value, arguments))
    extras = sum(_count(extra, inputs, arguments) for extra in schema.extra_outputs)
    outputs = max(schema.base_outputs + extras, 1)
    nodes = _graph.call(schema.name, inputs, arguments, device, name, outputs)
    if keys is None:
        return nodes
    return dict(zip(keys, nodes if outputs > 1 else [nodes], strict=True))


def _count(extra: ExtraOutputs, inputs: Sequence[object], arguments: Mapping[str, Any]) -> int:
    """Returns how many outputs the rule adds."""
    values: list[Any] = [arguments.get(name) for name in extra.arguments]
    if extra.rule == ExtraOutputs.IF_ANY_IS_TRUE:
        return extra.count * any(values)
    if extra.rule == ExtraOutputs.UNLESS_WORD:
        return 0 if values[0] == extra.word else extra.count
    if extra.rule == ExtraOutputs.PER_INPUT:
        return extra.count * len(inputs)
    is_one = isinstance(values[0], str | bytes | os.PathLike) or not np.iterable(values[0])
    return extra.count * (1 if is_one else len(values[0]))


def _output_names(argument: ArgumentSchema, value: object) -> list[str]:
    if isinstance(value, Mapping) and value and all(isinstance(v, Feature) for v in value.values()):
        return list(value)
    raise GraphError(
        f"{argument.name} must be a dict of tfrecord.FixedLenFeature and VarLenFeature",
        "",
        argument.name,
    )


def _flatten(argument: ArgumentSchema, rows: Any, arguments: dict[str, Any]) -> Any:
    """Returns rows as one list, and sets the argument that gives their length."""
    if np.ndim(rows[0]) == 0:
        return rows
    if len({np.shape(row) for row in rows}) > 1:
        raise GraphError(
            f"every file needs as many {argument.name}; for any number, use a file_list",
            "",
            argument.name,
        )
    if arguments.get(argument.row_length) is None:
        arguments[argument.row_length] = np.size(rows[0])
    return [item for row in rows for item in np.ravel(_as_objects(row))]


def _as_objects(row: Any) -> Any:
    """Keeps a list's items as objects. In a typed array, a float would round large integers."""
    return np.asarray(row, dtype=object if isinstance(row, list | tuple) else None)


def _keep_exact(values: Any) -> Any:
    """Turns the numbers into text if one is an integer that float64 might round.

    Otherwise a list travels to the daemon as int64 or as float64, and it might fit neither.
    """
    items = [x.item() if isinstance(x, np.generic) else x for x in values]
    if not any(isinstance(item, int) and abs(item) > 2**53 for item in items):
        return items
    return [str(item) if isinstance(item, numbers.Real) else item for item in items]
