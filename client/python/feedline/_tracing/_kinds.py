"""Tells an operator's kind from its type, for graphs that may have come from a file."""

from __future__ import annotations

from feedline._tracing import _plugins
from feedline.fn._kinds import KINDS
from feedline.v1.schema_pb2 import OperatorSchema


def has_source(operators: set[str], address: str | None, timeout: float | None = None) -> bool:
    """Returns whether any of these operator types is a reader.

    The daemon at `address` is asked only if the answer depends on a plugin's operators.
    """
    if any(KINDS.get(operator) == OperatorSchema.SOURCE for operator in operators):
        return True
    return not operators <= KINDS.keys() and any(
        schema.name in operators and schema.kind == OperatorSchema.SOURCE
        for schema in _plugins.list_operators(address, timeout)
    )
