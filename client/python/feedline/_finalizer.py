"""Calls a function when an object is collected, but not when the interpreter exits.

`weakref.finalize` walks all its finalizers at exit, and fails if another thread makes or runs one
meanwhile. Our threads do that for each batch, so they use this class instead.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from typing import Any, ClassVar


class Finalizer:
    """The function runs at most once: when `owner` is collected, or when this object is called."""

    _pending: ClassVar[dict[Finalizer, Callable[[], object]]] = {}

    def __init__(self, owner: object, function: Callable[..., object], *arguments: Any) -> None:
        self._pending[self] = functools.partial(function, *arguments)
        self._reference: object = weakref.ref(owner, self._on_collection)

    def _on_collection(self, _reference: object, is_exiting: Any = sys.is_finalizing) -> None:
        if not is_exiting():  # The module's globals may be gone by then.
            self()

    def __call__(self) -> None:
        if (function := self.detach()) is not None:
            function()

    def detach(self) -> Callable[[], object] | None:
        """Keeps the function from running, and returns it unless it has run."""
        self._reference = None
        return self._pending.pop(self, None)
