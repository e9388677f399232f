"""Operators as reusable objects: `ops.Resize(size=8)(x)` is `fn.resize(x, size=8)`.

The objects hold only arguments, so they may be made outside a pipeline. Each call adds an operator.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from feedline import fn


def _maker(function: Callable[..., Any]) -> Callable[..., Callable[..., Any]]:
    return functools.wraps(function)(functools.partial(functools.partial, function))


def Compose(steps: Sequence[Callable[..., Any]]) -> Callable[..., Any]:  # noqa: N802 - DALI's name
    """Returns a function that applies the operator objects in `steps`, one after another.

    Each step takes the outputs of the one before. Keyword arguments go to the first step.
    """
    first, *rest = steps

    def composed(*inputs: Any, **arguments: Any) -> Any:
        result = first(*inputs, **arguments)
        for step in rest:
            result = step(*result) if isinstance(result, tuple) else step(result)
        return result

    return composed


class _Family:
    def __init__(self, functions: object) -> None:
        self._functions = functions

    def __getattr__(self, name: str) -> Any:
        # Names are compared without underscores, so RandomBBoxCrop finds random_bbox_crop.
        known = {key.replace("_", ""): key for key in dir(self._functions) if key[0] != "_"}
        in_words = re.sub("(?<=.)([A-Z])", r"_\1", name).lower()
        found = getattr(self._functions, known.get(name.lower(), in_words))
        if not callable(found):
            return _Family(found)
        if not name[0].isupper():
            raise AttributeError(f"there is no operator {name!r} in ops; fn has it")
        return _maker(found)


def __getattr__(name: str) -> Any:
    return getattr(_Family(fn), name)
