"""One sequence of batches from several daemons, each of which makes every n-th."""

from __future__ import annotations

import dataclasses
import hashlib
import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from feedline._transport import _connection, _remote
from feedline._transport._feeder import Feeder
from feedline._transport._receiver import Arrival
from feedline._transport._stream import Order, Stream
from feedline.errors import DaemonUnavailable, Error
from feedline.v1 import service_pb2

_SEARCH_SECONDS = 5
_ENOUGH_SAMPLES = 32
_log = logging.getLogger("feedline")
_Result = TypeVar("_Result")


def connect(order: Order, feeder: Feeder, *, resumes: bool) -> Stream | Replicas:
    hosts = _remote.parse(_connection.given_address(order.address))
    # These need one daemon that sees every batch.
    takes_one = feeder.inputs or order.pipeline.lockstep or order.pipeline.join_leaders
    if takes_one or not _remote.may_be_several(hosts):
        return Stream(order, feeder, resumes=resumes)
    return Replicas(
        hosts, order, lambda target: Stream(order, feeder, resumes=resumes, replica=target)
    )


@dataclasses.dataclass(eq=False)
class _Member:
    stream: Stream
    targets: set[_remote.Target]
    traits: dict[str, object]  # What must be equal, by what to call a difference.

    def __str__(self) -> str:
        return str(min(self.targets).endpoint)


def _examine(stream: Stream, target: _remote.Target) -> _Member:
    start = stream.cursor
    message, batch = stream.next()
    first = hashlib.sha256(repr(message.indices[:]).encode())
    for output in batch:
        for sample in output.as_cpu():
            first.update(repr(sample.shape).encode() + sample.tobytes())
    traits: dict[str, object] = {
        "the dataset's file names or labels": (start.dataset_size, start.dataset_fingerprint),
        "the content of the dataset's files": stream.replica.content,
        "the sizes of the dataset's files": stream.replica.sizes,
        "its results for the first batch": first.digest(),
    }
    stream.cursor = start
    return _Member(stream, {target}, traits)


_Found = list[tuple[_remote.Target | None, _Member | Exception]]


def _search(
    hosts: list[_remote.HostPort],
    known: set[_remote.Target],
    open_at: Callable[[_remote.Target], Stream],
) -> _Found:
    """Opens all that are not `known` at once, since each may take long to answer."""
    found: _Found = []

    def attempt(target: _remote.Target) -> None:
        try:
            found.append((target, _examine(open_at(target), target)))
        except Exception as error:
            found.append((target, error))

    try:
        targets = [target for target in _remote.resolve(hosts) if target not in known]
    except Error as error:
        return [(None, error)]
    threads = [threading.Thread(target=attempt, args=[t], daemon=True) for t in targets]
    for thread in threads:
        thread.start()
    for thread in threads:
        while thread.is_alive():
            thread.join(_connection.WAKE_SECONDS)
    return sorted(found, key=lambda entry: entry[0] or ())


class Replicas:
    """It stands in for a Stream, and is lost only when the last replica is."""

    def __init__(
        self,
        hosts: list[_remote.HostPort],
        order: Order,
        open_at: Callable[[_remote.Target], Stream],
    ) -> None:
        self._hosts, self._pipeline, self._open_at = hosts, order.pipeline, open_at
        self._traits = dict(order.traits)
        self._members: list[_Member] = []
        self._turn: int | None = None  # Whose the next batch is, once the batches are dealt.
        # What the last batch's replica found in the files of the next batch.
        self._next_probes: Sequence[service_pb2.Probe] = ()
        self._batches = self._requested = self._failed = 0
        self._complaints: set[str] = set()
        self._searched: queue.SimpleQueue[_Found] = queue.SimpleQueue()
        problems = self._admit(_search(hosts, set(), open_at))
        self._next_search = time.monotonic() + _SEARCH_SECONDS
        # At the very start, nothing tells which of two that differ is right.
        passing = (DaemonUnavailable, _connection.NotNow)
        faults = [] if order.traits else [e for e in problems if not isinstance(e, passing)]
        if faults or not self._members:
            self.close()
            if order.traits:  # The right one may yet come back.
                raise DaemonUnavailable("; ".join(map(str, problems)))
            raise (faults or problems)[0]
        order.traits = self._traits
        self._complain(problems)
        first = self._members[0].stream
        self.info, self.prefetch = first.info, first.prefetch
        self.cursor: service_pb2.Cursor = first.cursor

    def close(self) -> None:
        while self._members:
            self._members.pop().stream.close()

    def move(self, cursor: service_pb2.Cursor | None) -> Error | None:
        assert cursor is not None

        def move_one() -> Error | None:
            stream = self._members[0].stream
            refusal = stream.move(cursor)
            self.cursor = self.cursor if refusal else stream.cursor
            return refusal

        self._turn = None
        return self._surviving(move_one)

    def next(self) -> Arrival:
        self._look_for_more()
        arrival = self._surviving(self._next_in_turn)
        self._count_failures(arrival.message)
        return arrival

    def _count_failures(self, message: service_pb2.Batch) -> None:
        """It mirrors common/failure_share.h."""
        self._batches += 1
        self._requested += message.requested_samples
        self._failed += message.failed_samples
        pipeline, info = self._pipeline, self.info
        most = pipeline.max_failure_share if pipeline.HasField("max_failure_share") else 0.5
        can_judge = (
            self._requested >= _ENOUGH_SAMPLES or 0 < info.batches_per_epoch <= self._batches
        )
        if message.failed_samples:
            self._example = _connection.to_exception(message.tolerated[0], Error)
        if pipeline.on_error and can_judge and self._failed > most * self._requested:
            raise Error(
                f"{self._failed} of {self._requested} samples have failed, which is more than "
                f"max_failure_share={most:g}; for example, {self._example}"
            )

    def _next_in_turn(self) -> Arrival:
        if self._turn is None:
            for index, member in enumerate(self._members):
                if refusal := member.stream.move(self.cursor, (index, len(self._members))):
                    raise refusal
                member.stream.start()
            self._turn = self._members[0].stream.turn
            self._next_probes = ()
        arrival = self._members[self._turn].stream.next()
        self._compare_probes(self._turn, arrival.message)
        self._turn = (self._turn + 1) % len(self._members)
        self.cursor = arrival.message.next
        return arrival

    def _compare_probes(self, turn: int, message: service_pb2.Batch) -> None:
        for expected, found in zip(self._next_probes, message.probes, strict=False):
            if expected.content != found.content:
                raise Error(
                    f"the replicas at {self._members[turn - 1]} and {self._members[turn]} differ "
                    f"in the content of {os.fsdecode(found.path)!r}; make their copies equal, or "
                    "leave the stale one out of the address"
                )
        self._next_probes = message.next_probes

    def _surviving(self, action: Callable[[], _Result]) -> _Result:
        while True:
            try:
                return action()
            except DaemonUnavailable as error:
                lost = [member for member in self._members if member.stream.has_ended]
                if len(lost) in (0, len(self._members)):
                    raise
                _log.warning("feedline: %s; going on with the other replicas", error)
            for member in lost:
                self._members.remove(member)
                member.stream.close()
            self._turn = None

    def _look_for_more(self) -> None:
        if not self._searched.empty():
            problems = self._admit(self._searched.get())
            self._complain([e for e in problems if not isinstance(e, DaemonUnavailable)])
            self._next_search = time.monotonic() + _SEARCH_SECONDS
        elif time.monotonic() >= self._next_search:
            self._next_search = float("inf")
            known = {target for member in self._members for target in member.targets}
            arguments, report = (self._hosts, known, self._open_at), self._searched.put
            threading.Thread(target=lambda: report(_search(*arguments)), daemon=True).start()

    def _admit(self, found: _Found) -> list[Exception]:
        """Returns why the others were left out."""
        problems: list[Exception] = []
        some_work = any(isinstance(new, _Member) for _, new in found) or self._members
        for target, new in found:
            if isinstance(new, Exception):
                if some_work and target and not isinstance(new, DaemonUnavailable):
                    new.args = (f"the replica at {target.endpoint}: {new}", *new.args[1:])
                problems.append(new)
                continue
            same = [m for m in self._members if m.stream.replica.id == new.stream.replica.id]
            if problem := self._objection_to(new):
                problems.append(problem)
                new.stream.close()
            elif same:
                same[0].targets |= new.targets
                new.stream.close()
            else:
                self._members.append(new)
                self._turn = None
        # So that clients who share a pipeline give each replica the same batches.
        self._members.sort(key=lambda member: member.stream.replica.id)
        return problems

    def _objection_to(self, new: _Member) -> Error | None:
        self._traits = self._traits or new.traits
        say = (
            f"the replica at {new}: it differs from the first in {{}}, so it is not mixed in".format
        )
        if differences := [key for key, value in new.traits.items() if value != self._traits[key]]:
            return Error(say(differences[0]))
        # As in a rolling upgrade. It may serve once the others have gone.
        if any(m.stream.replica.software != new.stream.replica.software for m in self._members):
            return _connection.NotNow(say("its release or plugins"))
        return None

    def _complain(self, problems: list[Exception]) -> None:
        for complaint in set(map(str, problems)) - self._complaints:
            self._complaints.add(complaint)
            _log.warning("feedline: %s", complaint)
