"""Hands the daemon's calls to this client's workers, and sends their answers back."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from typing import TypeAlias

from feedline._transport import _connection
from feedline._workers._memory import MemoryFile
from feedline._workers._pool import Pool, Result, Task, WorkersLostError
from feedline.v1 import service_pb2

MOST_WORKERS = 64  # The daemon counts on no more than these.
_MOST_REMOTE_BYTES = 255 << 20

# An observer sees each answer for its function before that is sent, and may change it.
Observers: TypeAlias = Mapping[int, Callable[[service_pb2.Answer], None]]


def _raise(error: Exception) -> None:
    raise error


class Answerer:
    """`run_later` takes a function that the user's thread must call when it next waits."""

    def __init__(
        self,
        call: _connection.Call,
        pool: Pool,
        run_later: Callable[[Callable[[], None]], None],
        observers: Observers,
    ) -> None:
        self._call, self._pool, self._run_later, self._observers = call, pool, run_later, observers
        self._tasks: dict[int, Task] = {}

    def take(self, message: service_pb2.Call) -> None:
        if self._call.connection.is_remote:
            received = bytearray(message.size)
            self._call.receive_into(memoryview(received))
            data = MemoryFile.holding([memoryview(received)])
        else:
            data = MemoryFile(*self._call.connection.receive_descriptors())
        positions, epoch = message.positions[:], message.epoch
        task = self._tasks[message.id] = Task(
            message.SerializeToString(),
            data,
            functools.partial(self._answer, message.id, message.function),
            lambda: f"the samples at positions {str(positions)[1:-1]:.200} of epoch {epoch}",
        )
        if self._pool.count > 0:
            self._pool.submit(task)
        else:
            self._run_later(functools.partial(task.run_here, self._pool.program))

    def cancel(self) -> None:
        """Nothing may be taken afterwards."""
        del self._pool  # A task that lingers must not keep the workers alive.
        while self._tasks:
            self._tasks.popitem()[1].is_cancelled = True

    def _answer(self, number: int, function: int, result: Result | Exception) -> None:
        self._tasks.pop(number, None)
        if isinstance(result, WorkersLostError):
            # An answer would fail the batch for all who share it. Without one, the daemon gives the
            # call to their workers, and only this program gets the error.
            self._run_later(functools.partial(_raise, result))
            return
        request = service_pb2.StreamRequest()
        data = None
        if isinstance(result, Exception):
            request.answer.id = number
            request.answer.error = (str(result) or repr(result)).encode(errors="backslashreplace")
        else:
            request.answer.MergeFromString(result[0])
            data = result[1]
        if function in self._observers:
            self._observers[function](request.answer)
        data = data or MemoryFile.holding([])
        if not self._call.connection.is_remote:
            self._call.send_with_descriptor(request, data.fd)
            return
        if os.fstat(data.fd).st_size <= _MOST_REMOTE_BYTES:
            request.answer.data = data.read()
        else:
            request.answer.error = b"a remote daemon takes 255 MiB at once; lower the batch size"
        self._call.send(request)
