"""A client's link to its daemon or replicas, which is replaced whenever it fails."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable
from typing import TypeAlias, TypeVar

from feedline import _history
from feedline._transport._connection import Connection, DaemonFrozen, DaemonLost
from feedline._transport._feeder import Feeder
from feedline._transport._replicas import Replicas, connect
from feedline._transport._stream import Stream, StreamOptions
from feedline._transport._waiting import Closed
from feedline.errors import DaemonUnavailable, Error
from feedline.v1 import service_pb2

_log = logging.getLogger("feedline")
_Result = TypeVar("_Result")
AnyStream: TypeAlias = Stream | Replicas


class Link:
    """`opened` is what the daemon said of the latest stream."""

    def __init__(self, options: StreamOptions, feeder: Feeder) -> None:
        self.options = options
        self.resumes = False  # The client has had batches, or has lost a daemon.
        self.stream: AnyStream | None = None
        self._feeder = feeder
        self._is_in_use = False  # It stays true if Ctrl-C cuts even the clean-up short.
        self._closes = 0
        self._has_connected = False
        self._remote_daemon = 0  # It is the id of the daemon, if there is just one.

    def close(self) -> None:
        self._closes += 1
        self._drop_stream()

    def _drop_stream(self) -> None:
        stream, self.stream = self.stream, None
        if stream is not None:
            stream.close()

    def reset(self) -> None:
        """Closes the stream, since the next one is to give other batches."""
        self.close()
        self.options.traits = {}

    def prepare_for(self, cursor: service_pb2.Cursor | None) -> None:
        """A stream's seed and listing are fixed when it opens, so a cursor may need another."""
        opened, pipeline = self.options.origin, self.options.pipeline
        if self.stream is not None:
            opened = self.stream.cursor
        if cursor is not opened and cursor is not None and opened is not None:
            takes_seed = not pipeline.HasField("seed") or pipeline.seed == -1
            if (takes_seed and cursor.seed != opened.seed) or (
                cursor.listing_version != opened.listing_version
                and cursor.dataset_fingerprint != opened.dataset_fingerprint
            ):
                self.reset()
        self.options.origin = cursor

    def call(self, action: Callable[[AnyStream], _Result]) -> _Result:
        """Calls `action`, again on a new stream whenever the daemon is lost and returns in time."""
        Connection.check_not_forked()
        patience, closes = self.options.patience, self._closes
        patience.guard.check()
        try:
            if self._has_connected:
                return self._try(action)
            return patience.await_daemon(lambda: self._try(action))
        except DaemonFrozen:
            raise
        except DaemonUnavailable as error:
            if self._closes != closes:  # A signal handler has closed it on this very thread.
                raise Closed from None
            is_lost = isinstance(error, DaemonLost)
            if not patience.timeout or not (self._has_connected or is_lost):
                raise
            # What was fed may be what brought the daemon down, so it is not fed again.
            if self._feeder.inputs and not getattr(error, "was_drained", False):
                return self._redial(action, error)
            loss = str(error)
        _log.warning("feedline: %s; reconnecting", loss)
        self.resumes |= self._has_connected
        return patience.retry(lambda: self._try(action), loss)

    def _redial(self, action: Callable[[AnyStream], _Result], loss: Error) -> _Result:
        """Goes on if it was only the connection to a remote daemon that was lost."""
        known = self._remote_daemon

        def if_the_same(stream: AnyStream) -> _Result:
            if self._remote_daemon != known:
                raise loss
            return action(stream)

        if known:
            with contextlib.suppress(DaemonUnavailable):
                return self._try(if_the_same)
        raise loss

    def _try(self, action: Callable[[AnyStream], _Result]) -> _Result:
        try:
            if self._is_in_use:
                self._drop_stream()
            self._is_in_use = True
            if self.stream is None:
                self.stream = connect(self.options, self._feeder, resumes=self.resumes)
                self._has_connected = True
                if isinstance(self.stream, Stream):
                    self._remote_daemon = self.stream.opened.replica.id
                self.opened: service_pb2.Opened = self.stream.opened
                _history.note_numberings(self.opened)
            result = action(self.stream)
            self._is_in_use = False
            return result
        except BaseException:  # Ctrl-C too leaves the call in no known state.
            self._drop_stream()
            raise
