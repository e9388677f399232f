"""One sequence of batches from several daemons, each of which makes every n-th."""

from __future__ import annotations

import dataclasses
import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from feedline._transport import _connection, _remote, _waiting
from feedline._transport._feeder import Feeder
from feedline._transport._receiver import Arrival
from feedline._transport._stream import Stream, StreamOptions
from feedline.errors import DaemonUnavailable, Error
from feedline.v1 import service_pb2

_SEARCH_SECONDS = 5
_log = logging.getLogger("feedline")
_Result = TypeVar("_Result")


def connect(options: StreamOptions, feeder: Feeder, *, resumes: bool) -> Stream | Replicas:
    hosts = _remote.parse(_connection.given_address(options.address))
    # These need one daemon that sees every batch.
    takes_one = feeder.inputs or options.pipeline.lockstep or options.pipeline.join_leaders
    takes_one = takes_one or options.pool is not None or options.picks is not None
    if takes_one or not _remote.may_be_several(hosts):
        return Stream(options, feeder, resumes=resumes)
    return Replicas(
        hosts, options, lambda target: Stream(options, feeder, resumes=resumes, replica=target)
    )


@dataclasses.dataclass(eq=False)
class _Member:
    stream: Stream
    targets: set[_remote.Target]
    traits: dict[str, int]  # The hashes are keyed by their descriptions.

    @property
    def replica(self) -> service_pb2.Replica:
        return self.stream.opened.replica

    def __str__(self) -> str:
        return str(min(self.targets).endpoint)


def _examine(stream: Stream, target: _remote.Target) -> _Member:
    traits = {trait.description: trait.hash for trait in stream.next().message.traits}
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
        targets = [target for target in _connection.resolve(hosts) if target not in known]
    except Error as error:
        return [(None, error)]
    threads = [threading.Thread(target=attempt, args=[t], daemon=True) for t in targets]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return sorted(found, key=lambda entry: entry[0] or ())


class Replicas:
    """It stands in for a Stream, and is lost only when the last replica is."""

    def __init__(
        self,
        hosts: list[_remote.HostPort],
        options: StreamOptions,
        open_at: Callable[[_remote.Target], Stream],
    ) -> None:
        self._hosts, self._open_at = hosts, open_at
        self._traits = dict(options.traits)
        self._members: list[_Member] = []
        self._turn: int | None = None  # Whose the next batch is, once the batches are dealt.
        # What the last batch's replica found in the files of the next batch.
        self._next_probes: Sequence[service_pb2.Probe] = ()
        self._tally, self._verdict = service_pb2.Tally(), service_pb2.Verdict()
        self._complaints: set[str] = set()
        self._searched: queue.SimpleQueue[_Found] = queue.SimpleQueue()
        guard = options.patience.guard
        found = _waiting.shielded(lambda: _search(hosts, set(), open_at), guard.check)
        problems = self._admit(found)
        self._next_search = time.monotonic() + _SEARCH_SECONDS
        # At the very start, nothing tells which of two that differ is right.
        passing = (DaemonUnavailable, _connection.NotNow)
        faults = [] if options.traits else [e for e in problems if not isinstance(e, passing)]
        if faults or not self._members:
            self.close()
            if options.traits:  # The right one may yet come back.
                raise DaemonUnavailable("; ".join(map(str, problems)))
            raise (faults or problems)[0]
        options.traits = self._traits
        self._complain(problems)
        self.opened: service_pb2.Opened = self._members[0].stream.opened
        self.cursor = self.opened.cursor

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

    def ask(self, question: service_pb2.StreamRequest) -> service_pb2.StreamResponse:
        return self._surviving(lambda: self._members[0].stream.ask(question))

    def _count_failures(self, message: service_pb2.Batch) -> None:
        tally = self._tally
        tally.batches += 1
        tally.requested_samples += message.requested_samples
        tally.failed_samples += message.failed_samples
        if message.failed_samples:
            self._example = message.tolerated[0].message
        if tally.failed_samples > self._verdict.allowed_failures:
            question = service_pb2.StreamRequest(tally=tally)
            question.tally.example = self._example
            self._verdict = self.ask(question).verdict
            if self._verdict.HasField("error"):
                raise _connection.to_exception(self._verdict.error, Error)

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
            _waiting.detach(lambda: report(_search(*arguments)))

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
            same = [m for m in self._members if m.replica.id == new.replica.id]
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
        self._members.sort(key=lambda member: member.replica.id)
        return problems

    def _objection_to(self, new: _Member) -> Error | None:
        self._traits = self._traits or new.traits
        say = (
            f"the replica at {new}: it differs from the first in {{}}, so it is not mixed in".format
        )
        if differences := [
            key for key, value in new.traits.items() if value != self._traits.get(key)
        ]:
            return Error(say(differences[0]))
        # As in a rolling upgrade. It may serve once the others have gone.
        if any(m.replica.software != new.replica.software for m in self._members):
            return _connection.NotNow(say("its release or plugins"))
        return None

    def _complain(self, problems: list[Exception]) -> None:
        for complaint in set(map(str, problems)) - self._complaints:
            self._complaints.add(complaint)
            _log.warning("feedline: %s", complaint)
