"""Sends a transform that is called on a data node to the compiler of transforms."""

from __future__ import annotations

from typing import Any

from feedline._tracing import _interception
from feedline.data_node import DataNode


def _has_node(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_has_node, value.values() if isinstance(value, dict) else value))
    return isinstance(value, DataNode)


def _compile_call(transform: object, arguments: list[Any]) -> DataNode | None:
    if not _has_node(arguments):
        return None
    # This import loads PyTorch, which a program that has a transform has done already.
    from feedline.torch._transforms import apply

    images: Any = arguments[0] if len(arguments) == 1 else tuple(arguments)
    return apply(transform, images)


_interception.handler = _compile_call
