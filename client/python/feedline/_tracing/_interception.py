"""Lets the transforms of torchvision and timm be called on a data node.

Those libraries have no hook for this, and torchvision's v2 returns an unknown object unchanged. So
while any pipeline is being defined, their classes get a `__call__` that first offers the call to a
handler. The classes are restored afterwards. Neither library is imported here.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

_MODULES = (
    "torchvision.transforms.transforms",
    "torchvision.transforms.autoaugment",
    "torchvision.transforms.v2._transform",
    "timm.data.transforms",
    "timm.data.auto_augment",
    "timm.data.random_erasing",
)
# These only pass their argument on, to functions that may well take a node.
_TRANSPARENT = ("Compose", "Lambda")

# It gets a transform and the arguments of a call, and returns None to let the call go ahead.
handler: Callable[[object, list[object]], object | None] | None = None

_lock = threading.RLock()
_definitions = 0
# For each module, this has the `__call__` that each class had, or None if it inherited one.
_replaced: dict[str, dict[type, object | None]] = {}


def _is_the_librarys(kind: type) -> bool:
    """Returns false for a user's own `forward`, which may be written for nodes."""
    owner = getattr(kind, "forward", kind.__call__).__module__.partition(".")[0]
    is_transparent = any(base.__name__ in _TRANSPARENT for base in kind.__mro__)
    return owner in ("torchvision", "timm") and not is_transparent


def _intercepting(call: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(call)
    def intercept(self: object, *args: object, **kwargs: object) -> object:
        if handler is not None and _is_the_librarys(type(self)):
            result = handler(self, [*args, *kwargs.values()])
            if result is not None:
                return result
        return call(self, *args, **kwargs)

    return intercept


def _replace_in(module: str) -> dict[type, object | None]:
    calls: dict[Any, Any] = {
        kind: kind.__call__
        for kind in vars(sys.modules[module]).values()
        if isinstance(kind, type)
        and kind.__module__ == module
        and any("__call__" in vars(base) for base in kind.__mro__)
    }
    originals = {kind: vars(kind).get("__call__") for kind in calls}
    for kind, call in calls.items():
        kind.__call__ = _intercepting(call)
    return originals


def notice_imports() -> None:
    """Intercepts the classes that have been imported since the definition began."""
    with _lock:
        for module in _MODULES:
            if _definitions and module in sys.modules and module not in _replaced:
                _replaced[module] = _replace_in(module)


def begin() -> None:
    """Notes that a definition has begun. Definitions may nest, or be on several threads."""
    global _definitions
    with _lock:
        _definitions += 1
        notice_imports()


def end() -> None:
    global _definitions
    with _lock:
        _definitions -= 1
        while _replaced and not _definitions:
            for kind, original in _replaced.popitem()[1].items():
                if original is None:
                    del kind.__call__
                else:
                    type.__setattr__(kind, "__call__", original)
