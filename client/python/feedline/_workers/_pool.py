"""The trainer's side of its workers: it deals them tasks, and replaces those that die."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import multiprocessing
import os
import queue
import selectors
import signal
import socket
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

from feedline._finalizer import Finalizer
from feedline._transport import _waiting
from feedline._workers import _channel, _processes
from feedline._workers._memory import MemoryFile
from feedline._workers._processes import Program
from feedline.errors import Error

# A task whose worker has died so many times is taken to be the cause.
_MOST_DEATHS = 3
# Each worker has its next task at hand, since a busy trainer may be slow to send one.
_TASKS_FOR_EACH_WORKER = 2

Result: TypeAlias = tuple[Any, MemoryFile | None]


class WorkersLostError(Error):
    """The pool can run no more tasks. This says nothing about the task that gets it."""


@dataclasses.dataclass(eq=False)
class Task:
    """`deliver` is called once, on any thread, unless the task is cancelled or the pool closed."""

    request: object
    data: MemoryFile | None
    deliver: Callable[[Result | Exception], None]
    describe: Callable[[], str]  # It names the task's samples, for an error.
    deaths: int = 0
    is_cancelled: bool = False

    def run_here(self, program: Program) -> None:
        if not self.is_cancelled:
            self.deliver(program.run(self.request, self.data))


@dataclasses.dataclass
class _Worker:
    channel: socket.socket
    tasks: collections.deque[Task] = dataclasses.field(default_factory=collections.deque)


def _cause_of(status: int) -> str:
    if status >= 0:
        return f"it exited with status {status}"
    hint = ", as happens when memory runs out" * (status == -signal.SIGKILL)
    return f"it got signal {-status} ({signal.strsignal(-status)}){hint}"


class _Supervisor:
    def __init__(self, program: Program, workers: int, context: Any) -> None:
        self.control, theirs = _channel.socket_pair()
        parent = None if context.get_start_method() == "forkserver" else os.getpid()
        arguments = (theirs, _processes.Cargo(program), workers, parent)
        self.process = context.Process(
            target=_processes.supervise, args=arguments, name="feedline-workers", daemon=True
        )
        with theirs:
            self.process.start()

    def stop(self) -> None:
        """The kernel then kills the workers."""
        self.process.kill()
        self.process.join()
        self.control.close()


class _Dealer:
    """Only its own thread touches the workers. Others reach it through `post`."""

    def __init__(self, program: Program, count: int, context: Any) -> None:
        self._program, self._count, self._context = program, count, context
        self._supervisor = _Supervisor(program, count, context)
        self._workers: dict[int, _Worker] = {}
        self._waiting: collections.deque[Task] = collections.deque()
        self._posted: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        self._woken, self._wake = socket.socketpair()
        self._wake.setblocking(False)
        self._selector = selectors.PollSelector()
        self._selector.register(self._woken, selectors.EVENT_READ, self._take_posted)
        self._pid = os.getpid()
        self._is_closed = False
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="feedline-dealer", daemon=True)
        self._thread.start()

    def post(self, task: Task | None) -> None:
        """None closes the pool. This never waits, so garbage collection may call it."""
        if os.getpid() == self._pid:
            self._posted.put(task)
            with contextlib.suppress(OSError):
                self._wake.send(b"\0")

    def unfinished(self) -> list[Task]:
        """Waits until the pool has closed, and returns the tasks that it has not delivered."""
        _waiting.uninterrupted(self._thread.join)
        return [task for task in self._waiting if not task.is_cancelled]

    def _run(self) -> None:
        try:
            self._start_workers()
            while not self._is_closed:
                # One event at a time, since handling it may replace the others' sockets.
                for key, _ in self._selector.select()[-1:]:
                    key.data()
                self._deal()
        except Exception as error:
            self._stop_workers()
            self._fail_everything(WorkersLostError(f"the Python workers have failed: {error}"))
        else:
            self._stop_workers()
        self._wake.close()
        self._woken.close()

    def _fail_everything(self, failure: Error) -> None:
        while not self._is_closed:
            while self._waiting:
                self._waiting.popleft().deliver(failure)
            self._take_posted()

    def _take_posted(self) -> None:
        self._woken.recv(4096)
        while not self._posted.empty():
            if (task := self._posted.get()) is None:
                self._is_closed = True
            else:
                self._waiting.append(task)

    def _start_workers(self) -> None:
        supervisor = self._supervisor
        self._selector.register(supervisor.control, selectors.EVENT_READ, self._replace_worker)
        for number in range(self._count):
            self._start_worker(number)

    def _start_worker(self, number: int) -> None:
        ours, theirs = _channel.socket_pair()
        worker = self._workers[number] = _Worker(ours)
        self._selector.register(ours, selectors.EVENT_READ, lambda: self._take_result(worker))
        with theirs, contextlib.suppress(ConnectionError):
            _channel.send(self._supervisor.control, number, theirs.fileno())

    def _forget(self, channel: socket.socket) -> None:
        if channel.fileno() in self._selector.get_map():
            self._selector.unregister(channel)

    def _retire(self, number: int, status: int | None) -> None:
        """Takes back a worker's tasks. With a `status`, the first of them may have killed it."""
        worker = self._workers.pop(number)
        self._forget(worker.channel)
        worker.channel.close()
        if worker.tasks and status is not None:
            suspect = worker.tasks[0]
            suspect.deaths += 1
            if suspect.deaths == _MOST_DEATHS:
                what = f"a Python worker died {_MOST_DEATHS} times on {suspect.describe()}"
                worker.tasks.popleft().deliver(Error(f"{what}: {_cause_of(status)}"))
        self._waiting.extendleft(reversed(worker.tasks))

    def _stop_workers(self, status: int | None = None) -> None:
        self._forget(self._supervisor.control)
        self._supervisor.stop()
        for number in list(self._workers):
            self._retire(number, status)

    def _replace_worker(self) -> None:
        try:
            (number, status), _ = _channel.receive(self._supervisor.control)
        except ConnectionError:
            return self._replace_supervisor()
        worker = self._workers[number]
        worker.channel.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while worker.tasks and self._take_result(worker):
                pass
        self._retire(number, status)
        return self._start_worker(number)

    def _replace_supervisor(self) -> None:
        process = self._supervisor.process
        process.join()
        # SIGTERM comes when the trainer exits, or when its whole job is told to.
        if process.exitcode != -signal.SIGKILL:
            raise Error(f"their supervisor ended, since {_cause_of(process.exitcode or 0)}")
        self._stop_workers(process.exitcode)
        self._supervisor = _Supervisor(self._program, self._count, self._context)
        self._start_workers()

    def _take_result(self, worker: _Worker) -> bool:
        """Returns false if the worker has gone. The supervisor will say how."""
        result: Result | Exception
        try:
            result = _channel.receive(worker.channel)
        except ConnectionError:
            self._forget(worker.channel)
            return False
        except BlockingIOError:
            raise
        except Exception as error:
            result = error
        if isinstance(result, tuple) and isinstance(result[0], Error):
            result = result[0]
        task = worker.tasks.popleft()
        self._deal()
        if not task.is_cancelled:
            task.deliver(result)
        return True

    def _deal(self) -> None:
        while self._waiting and not self._is_closed:
            worker = min(self._workers.values(), key=lambda each: len(each.tasks))
            if len(worker.tasks) == _TASKS_FOR_EACH_WORKER:
                return
            if (task := self._waiting.popleft()).is_cancelled:
                continue
            try:
                with contextlib.suppress(ConnectionError):
                    fd = task.data.fd if task.data else None
                    _channel.send(worker.channel, task.request, fd)
                worker.tasks.append(task)
            except Exception as error:
                task.deliver(error)


class Pool:
    """Runs a program's tasks on worker processes, which end when the pool is closed or dropped.

    count: With 0 there are no processes, and whoever waits for a task must call `run_here`.
    context: That of multiprocessing, by which the workers' supervisor is started.
    """

    def __init__(self, program: Program, count: int, context: Any = None) -> None:
        self.program, self.count = program, count
        self._context = context or multiprocessing.get_context("fork")
        self._lock = threading.Lock()
        self._dealer: _Dealer | None = None
        self._orphans: list[Task] = []
        self.start(program)

    def start(self, program: Program) -> None:
        """Replaces the workers with fresh copies of this process, which take over all tasks."""
        self.stop()
        self.program = program
        if self.count == 0:
            return
        dealer = _Dealer(program, self.count, self._context)
        self._close = Finalizer(self, dealer.post, None)
        with self._lock:
            self._dealer = dealer
            while self._orphans:
                dealer.post(self._orphans.pop(0))

    def stop(self) -> None:
        """Ends the workers. Tasks wait until `start` is called."""
        with self._lock:
            dealer, self._dealer = self._dealer, None
        if dealer is not None:
            self._close()
            unfinished = dealer.unfinished()
            with self._lock:
                self._orphans[:0] = unfinished

    @property
    def is_running(self) -> bool:
        return self.count == 0 or self._dealer is not None

    def submit(self, task: Task) -> None:
        with self._lock:
            self._orphans.append(task) if self._dealer is None else self._dealer.post(task)


class Pending:
    """A task whose result the user's thread will wait for. Dropping this cancels the task.

    finish: This is applied to the result as soon as that has arrived, on the dealer's thread.
    """

    def __init__(
        self,
        pool: Pool,
        request: object,
        describe: Callable[[], str],
        finish: Callable[[Any], Any] = lambda result: result,
    ) -> None:
        self._pool = pool
        box: queue.SimpleQueue[tuple[Any] | Exception] = queue.SimpleQueue()
        self._box = box

        def deliver(result: Result | Exception) -> None:
            try:
                box.put(result if isinstance(result, Exception) else (finish(result[0]),))
            except Exception as error:
                box.put(error)

        self._task = Task(request, None, deliver, describe)
        if pool.count > 0:
            pool.submit(self._task)

    def __del__(self) -> None:
        self._task.is_cancelled = True

    def result(self, check: Callable[[], None] | None = None) -> Any:
        """Meanwhile it calls `check` often, which may raise."""
        if self._pool.count == 0:
            self._task.run_here(self._pool.program)
        return _waiting.take(self._box, check)[0]
