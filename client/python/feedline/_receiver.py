"""Takes in a stream's messages on a thread of its own, while the user's code runs.

So a batch is ready before it is asked for, and an idle client gives back what the daemon needs.
"""

from __future__ import annotations

import collections
import contextlib
import os
import queue
import threading
import weakref
from collections.abc import Callable
from typing import NamedTuple

from feedline import _connection, _cuda
from feedline._slots import Slots
from feedline.errors import Error
from feedline.tensors import Batch
from feedline.v1 import service_pb2


class Arrival(NamedTuple):
    message: service_pb2.Batch
    batch: Batch


class _Lease:
    """Lives for as long as any view of a batch's shared memory does."""


class Receiver:
    """The connection's closing stops it. After an exception, nothing more comes to `inbox`."""

    def __init__(
        self, call: _connection.Call, opened: service_pb2.Opened, gpu: _cuda.Gpu | None
    ) -> None:
        self.inbox: queue.SimpleQueue[Arrival | service_pb2.Moved | Exception] = queue.SimpleQueue()
        # Garbage collection changes these two, on any thread and at any moment.
        self.returned: collections.deque[tuple[int, bool]] = collections.deque()
        self._leased: set[int] = set()

        self._call = call
        self._opened = opened
        self._uses_gpu = gpu is not None
        self._slots = Slots(call, gpu)
        # GPU slots die with the daemon, so a copy counts only once the daemon has answered again.
        self._unconfirmed: collections.deque[Arrival | service_pb2.Moved] = collections.deque()
        self._abandoned = False
        self._pid = os.getpid()
        self._thread = threading.Thread(target=self._run, name="feedline", daemon=True)
        self._thread.start()
        call.connection.resources.callback(_stop, call.cancel, self._thread)

    def abandon(self) -> None:
        """Closes the connection soon. This never waits, so garbage collection may call it."""
        if os.getpid() == self._pid:
            self._abandoned = True
            self._call.cancel()

    def unreleased(self) -> int:
        """The batches that the daemon takes this client to hold."""
        return len(self._leased) + len(self.returned)

    def send_flow(self, credits: int = 0, *, confirm: bool = False, waited: float = 0) -> None:
        request = service_pb2.StreamRequest()
        flow = request.flow
        flow.credits, flow.confirm, flow.waited_seconds = credits, confirm, waited
        with contextlib.suppress(IndexError):
            while self.returned:
                batch, is_inherited = self.returned.popleft()
                flow.released.append(batch)
                if is_inherited:
                    flow.inherited.append(batch)
        self._call.send(request)

    def _run(self) -> None:
        try:
            while True:
                self._take(self._call.receive())
        except Exception as error:
            self._call.cancel()  # A daemon that is stopping waits for this.
            self._slots.clear()
            self.inbox.put(error)
        if self._abandoned:
            self._call.connection.close()

    def _take(self, response: service_pb2.StreamResponse) -> None:
        kind = response.WhichOneof("kind")
        if kind == "batch":
            self._take_batch(response.batch)
        elif kind == "moved":
            (self._unconfirmed.append if self._unconfirmed else self.inbox.put)(response.moved)
        elif kind == "retired":
            self._slots.unmap(response.retired.slots)
            self._call.send(service_pb2.StreamRequest(flow={"unmapped": response.retired.slots}))
        elif kind == "confirmed":
            self.inbox.put(self._unconfirmed.popleft())
            while self._unconfirmed and not isinstance(self._unconfirmed[0], Arrival):
                self.inbox.put(self._unconfirmed.popleft())

    def _take_batch(self, message: service_pb2.Batch) -> None:
        if self._call.connection.is_remote:
            self.inbox.put(self._assemble(message, None))
            return
        # One place stays free, for batches to be copied through however many the user keeps.
        places = self._opened.prefetch + self._opened.lease_quota - 1
        may_lease = len(self._leased) < places and not message.must_copy
        if not self._uses_gpu:
            arrival = self._unpack(message, may_lease)
            if not may_lease:
                self.send_flow()
            self.inbox.put(arrival)
            return
        connection = self._call.connection
        connection.check_alive()  # Before touching its memory.
        try:
            arrival = self._unpack(message, may_lease)
        except Error:
            connection.check_alive(seconds=1)  # Its memory may go just before its socket.
            raise
        self.send_flow(confirm=True)
        if self._opened.confirms:
            self._unconfirmed.append(arrival)
        else:
            connection.check_alive()
            self.inbox.put(arrival)

    def _unpack(self, message: service_pb2.Batch, may_lease: bool) -> Arrival:
        self._slots.update(message)
        lease = _Lease()
        self._leased.add(message.id)
        ledger = (self._leased, self.returned)
        weakref.finalize(lease, _give_back, message.id, _forks, *ledger).atexit = False
        return self._assemble(message, lease if may_lease else None)

    def _assemble(self, message: service_pb2.Batch, lease: _Lease | None) -> Arrival:
        batch = Batch(
            self._slots.unpack(data, info, len(message.indices), lease)
            for data, info in zip(message.outputs, self._opened.info.outputs, strict=False)
        )
        batch.epoch = message.epoch
        batch._message = message
        return Arrival(message, batch)


def _count_fork() -> None:
    global _forks
    _forks += 1


def _give_back(
    batch: int, forks: int, leased: set[int], returned: collections.deque[tuple[int, bool]]
) -> None:
    returned.append((batch, forks != _forks))  # A child may be reading it still.
    leased.discard(batch)


def _stop(cancel: Callable[[], object], thread: threading.Thread) -> None:
    cancel()
    if thread is not threading.current_thread():
        thread.join()


_forks = 0
os.register_at_fork(before=_count_fork)
