"""Waits that Ctrl-C, or `close()` on another thread, can end at any moment.

Python raises KeyboardInterrupt in the main thread between any two of its instructions. If that
happens inside gRPC or `threading`, a lock may stay held or a call half made, and the clean-up then
waits for ever. So such code runs on other threads, and the user's thread only waits on queues.
"""

from __future__ import annotations

import _thread
import os
import queue
import sys
import threading
import weakref
from collections.abc import Callable
from typing import ClassVar, TypeVar

from feedline import _cuda
from feedline.errors import Error

# The user's thread waits no longer at a time: a Ctrl-C just before a wait would not wake it.
WAKE_SECONDS = 0.1

_Item = TypeVar("_Item")


class Closed(Error):
    """The pipeline was closed while one of its calls was running."""

    def __init__(self, message: str = "the pipeline was closed during this call") -> None:
        super().__init__(message)


class Guard:
    """Makes threads take turns on one pipeline, and lets `close()` end the current turn early."""

    _all: ClassVar[weakref.WeakSet[Guard]] = weakref.WeakSet()

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.closers: set[int] = set()  # These threads are waiting to close the pipeline.
        Guard._all.add(self)

    def check(self) -> None:
        if self.closers:
            raise Closed

    def close(self, action: Callable[[], None]) -> None:
        """Makes the running call raise `Closed`, and then calls `action`."""
        try:
            self.closers.add(threading.get_ident())
            with self.lock:
                action()
        finally:
            self.closers.discard(threading.get_ident())

    @classmethod
    def _release_all(cls) -> None:
        """A forked child lacks the threads that held the locks."""
        for guard in cls._all:
            guard.lock, guard.closers = threading.RLock(), set()


def detach(function: Callable[[], object]) -> None:
    """Calls `function` on a new thread. Unlike `threading.Thread.start`, this takes no lock."""

    def run() -> None:
        _cuda.this_thread.is_ours = True
        function()

    if sys.is_finalizing():
        function()
        return
    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:  # From version 3.12, Python starts no thread while it exits.
        function()


def take(box: queue.SimpleQueue[_Item | Exception], check: Callable[[], None] | None) -> _Item:
    """Returns the next item, or raises it. Meanwhile it calls `check` often, which may raise."""
    while True:
        try:
            item = box.get(timeout=WAKE_SECONDS)
            break
        except queue.Empty:
            pass
        if check is not None:
            check()
    if not isinstance(item, Exception):
        return item
    try:
        raise item
    finally:
        del item  # Otherwise the exception and this frame would keep each other alive.


def shielded(function: Callable[[], _Item], check: Callable[[], None] | None = None) -> _Item:
    """Returns `function()`, which runs on another thread, and goes on if the wait for it ends."""
    box: queue.SimpleQueue[_Item | Exception] = queue.SimpleQueue()

    def run() -> None:
        try:
            box.put(function())
        except Exception as error:
            box.put(error)

    detach(run)
    return take(box, check)


def uninterrupted(function: Callable[[], object]) -> None:
    """Calls `function` where no signal handler can raise inside it."""
    if threading.get_ident() == threading.main_thread().ident:
        shielded(function)
    else:
        function()


os.register_at_fork(after_in_child=Guard._release_all)
