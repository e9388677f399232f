"""Takes in a stream's messages on a thread of its own, while the user's code runs.

So a batch is ready before it is asked for, and an idle client gives back what the daemon needs.
"""

from __future__ import annotations

import collections
import contextlib
import os
import queue
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

from feedline import _cuda
from feedline._finalizer import Finalizer
from feedline._gpu import Gpu
from feedline._transport import _connection, _waiting
from feedline._transport._answerer import Answerer, Observers
from feedline._transport._slots import Slots
from feedline._workers._pool import Pool
from feedline.errors import Error
from feedline.tensors import Batch
from feedline.v1 import service_pb2


class Arrival(NamedTuple):
    message: service_pb2.Batch
    batch: Batch


class Chore(NamedTuple):
    """A call that the user's thread must answer, since the pipeline has no worker processes."""

    run: Callable[[], None]


class _Lease:
    """Lives for as long as any view of a batch's shared memory does."""


class _CopyWaiter:
    """Waits for GPU copies on a thread of its own, so that the next batch's can start meanwhile.

    A copy may have to wait out the daemon's turn on the GPU, which is far longer than the copy.
    """

    def __init__(self, call: _connection.Call, on_copied: Callable[[], None]) -> None:
        self._call = call
        self._on_copied = on_copied
        self._pending: queue.SimpleQueue[tuple[Callable[[], None], list[_Lease]] | None]
        self._pending = queue.SimpleQueue()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="feedline-copies", daemon=True)
        self._thread.start()

    def add(self, wait: Callable[[], None], leases: list[_Lease]) -> None:
        """Once `wait` returns, empties `leases` and calls `on_copied`. A failure ends the call."""
        self._pending.put((wait, leases))

    def stop(self) -> Exception | None:
        """Waits for the remaining copies, and returns the first failure."""
        self._pending.put(None)
        self._thread.join()
        return self._failure

    def _run(self) -> None:
        _cuda.this_thread.is_ours = True
        for wait, leases in iter(self._pending.get, None):
            try:
                with _blaming_a_dead_daemon(self._call.connection):
                    wait()
            except Exception as error:
                self._failure = self._failure or error
                self._call.cancel()
            leases.clear()
            if self._failure is None:
                self._on_copied()


@contextlib.contextmanager
def _blaming_a_dead_daemon(connection: _connection.Connection) -> Iterator[None]:
    try:
        yield
    except Error:
        connection.check_alive(seconds=1)  # Its memory may go just before its socket.
        raise


class Receiver:
    """The connection's closing stops it. After an exception, nothing more comes to `inbox`."""

    def __init__(
        self,
        call: _connection.Call,
        opened: service_pb2.Opened,
        gpu: Gpu | None,
        pool: Pool | None,
        observers: Observers,
    ) -> None:
        self.inbox: queue.SimpleQueue[Arrival | service_pb2.Moved | Chore | Exception]
        self.inbox = queue.SimpleQueue()
        # `navigated` and `verdict` come here, and so overtake the batches that wait in the inbox.
        self.answers: queue.SimpleQueue[service_pb2.StreamResponse | Chore | Exception]
        self.answers = queue.SimpleQueue()
        # Garbage collection changes these two, on any thread and at any moment.
        self.returned: collections.deque[tuple[int, bool]] = collections.deque()
        self._leased: set[int] = set()

        self._call = call
        self._opened = opened
        self._gpu = gpu
        self._slots = Slots(call, gpu, opened.lease_quota)
        self._answerer: Answerer | None = None
        if pool is not None:
            put = self.inbox.put
            self._answerer = Answerer(call, pool, lambda run: put(Chore(run)), observers)
        # GPU slots die with the daemon, so a copy counts only once the daemon has answered again.
        self._unconfirmed: collections.deque[Arrival | service_pb2.Moved] = collections.deque()
        self._copies = None if gpu is None else _CopyWaiter(call, self._confirm)
        self._abandoned = False
        self._pid = os.getpid()
        self._thread = threading.Thread(target=self._run, name="feedline", daemon=True)
        self._thread.start()
        call.connection.resources.callback(_stop, call.cancel, self._thread)

    def abandon(self) -> None:
        """Closes the connection soon. This never waits, so garbage collection may call it."""
        if os.getpid() == self._pid:
            self._abandoned = True
            _waiting.detach(self._call.cancel)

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
        _cuda.this_thread.is_ours = True
        try:
            while True:
                self._take(self._call.receive())
        except Exception as error:
            self._call.cancel()  # A daemon that is stopping waits for this.
            self._slots.clear()
            if self._answerer is not None:
                self._answerer.cancel()
            copy_failure = None if self._copies is None else self._copies.stop()
            self.inbox.put(copy_failure or error)
            self.answers.put(copy_failure or error)
        if self._abandoned:
            self._call.connection.close()

    def _take(self, response: service_pb2.StreamResponse) -> None:
        kind = response.WhichOneof("kind")
        if kind == "batch":
            self._take_batch(response.batch)
        elif kind == "moved":
            (self._unconfirmed.append if self._unconfirmed else self.inbox.put)(response.moved)
        elif kind in ("navigated", "verdict"):
            self.answers.put(response)
        elif kind == "call" and self._answerer is not None:
            self._answerer.take(response.call)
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
        if self._gpu is None or self._copies is None:
            arrival = self._unpack(message, may_lease, [])
            if not may_lease:
                self.send_flow()
            self.inbox.put(arrival)
            return
        connection = self._call.connection
        connection.check_alive()  # Before touching its memory.
        leases: list[_Lease] = []  # The daemon must leave the slots alone until they are copied.
        with _blaming_a_dead_daemon(connection):
            arrival = self._unpack(message, may_lease, leases)
            await_copies = self._gpu.mark_copies()
            self._unconfirmed.append(arrival)
            self._copies.add(await_copies, leases)

    def _confirm(self) -> None:
        self.send_flow(confirm=True)

    def _unpack(self, message: service_pb2.Batch, may_lease: bool, leases: list[_Lease]) -> Arrival:
        """Adds the batch's lease to `leases`. With `may_lease`, views of the batch hold it too."""
        self._slots.update(message)
        leases.append(lease := _Lease())
        self._leased.add(message.id)
        ledger = (self._leased, self.returned)
        Finalizer(lease, _give_back, message.id, _forks, *ledger)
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
