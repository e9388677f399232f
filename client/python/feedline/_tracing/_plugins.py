"""Finds the operators of a daemon's plugins. `fn` looks here for any name that it lacks."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Sequence
from typing import Any

from feedline._tracing import _graph, _schema_call, _scope
from feedline._transport import _connection
from feedline.errors import Error
from feedline.v1 import schema_pb2, service_pb2


class _Family:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def __getattr__(self, name: str) -> Any:
        return find(self._prefix, name)


def _function(schema: schema_pb2.OperatorSchema) -> Any:
    def function(
        *inputs: _graph.Input, device: str | None = None, name: str | None = None, **arguments: Any
    ) -> Any:
        return _schema_call.call(schema, inputs, arguments, device, name)

    function.__name__ = function.__qualname__ = schema.name
    arguments = [f"{arg.name}: {arg.doc}" for arg in schema.arguments if not arg.ignored]
    function.__doc__ = "\n".join([schema.doc, "", *arguments])
    return function


def list_operators(
    address: str | None, timeout: float | None = None
) -> Sequence[schema_pb2.OperatorSchema]:
    request = service_pb2.ListOperatorsRequest()
    return _connection.call(
        address, "ListOperators", request, service_pb2.ListOperatorsResponse, timeout
    ).operators


def find(prefix: str, name: str) -> Any:
    """Returns the function, or the family of functions, that is named `prefix + name`.

    It asks the daemon of the pipeline being defined, or else the default daemon.
    """
    kind = prefix + name
    missing = functools.partial("there is no operator {!r}{}".format, kind)
    if name.startswith("_"):
        raise AttributeError(missing(""))
    scope = _scope.current.get()
    try:
        schemas = list_operators(scope.address, scope.reconnect_timeout)
    except Error as error:
        raise AttributeError(missing(f", unless in a plugin; {error}")) from None
    for schema in schemas:
        if kind == schema.name or kind in schema.aliases:
            return _function(schema)
        if schema.name.startswith(f"{kind}."):
            return _Family(f"{kind}.")
    close = difflib.get_close_matches(kind, [schema.name for schema in schemas], 1, 0.75)
    raise AttributeError(missing(f"; did you mean {close[0]!r}?" if close else ""))
