"""A client's link to its daemon or replicas, which is replaced whenever it fails."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable
from typing import TypeAlias, TypeVar

from feedline import _history
from feedline._transport._connection import Connection, DaemonLost
from feedline._transport._feeder import Feeder
from feedline._transport._replicas import Replicas, connect
from feedline._transport._stream import Stream, StreamOptions
from feedline.errors import DaemonUnavailable, Error
from feedline.v1 import service_pb2

_log = logging.getLogger("feedline")
_Result = TypeVar("_Result")
AnyStream: TypeAlias = Stream | Replicas


class Link:
    """`opened` is what the daemon said of the latest stream."""

    def __init__(self, options: StreamOptions, feeder: Feeder, reconnect_timeout: float) -> None:
        self.options = options
        self.resumes = False  # The client has had batches, or has lost a daemon.
        self.stream: AnyStream | None = None
        self._feeder = feeder
        self._reconnect_timeout = reconnect_timeout
        self._has_connected = False
        self._remote_daemon = 0  # It is the id of the daemon, if there is just one.

    def close(self) -> None:
        if self.stream is not None:
            self.stream.close()
            self.stream = None

    def reset(self) -> None:
        """Closes the stream, since the next one is to give other batches."""
        self.close()
        self.options.traits = {}

    def prepare_for(self, cursor: service_pb2.Cursor | None) -> None:
        """A stream's seed and listing are fixed when it opens, so a cursor may need another."""
        opened, pipeline = self.options.origin, self.options.pipeline
        if self.stream is not None:
            opened = self.stream.cursor
        if cursor is not None and opened is not None:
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
        try:
            return self._try(action)
        except DaemonUnavailable as error:
            is_lost = isinstance(error, DaemonLost)
            if not self._reconnect_timeout or not (self._has_connected or is_lost):
                raise
            # What was fed may be what brought the daemon down, so it is not fed again.
            if self._feeder.inputs and not getattr(error, "was_drained", False):
                return self._redial(action, error)
            loss = str(error)
        return self._retry(action, loss)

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

    def _retry(self, action: Callable[[AnyStream], _Result], loss: str) -> _Result:
        _log.warning("feedline: %s; reconnecting", loss)
        self.resumes |= self._has_connected
        deadline = time.monotonic() + self._reconnect_timeout
        pause = 0.01
        while True:
            time.sleep(pause)
            try:
                return self._try(action)
            except DaemonUnavailable as error:
                if time.monotonic() >= deadline:
                    waited = f"gave up after the reconnect_timeout of {self._reconnect_timeout:g} s"
                    raise DaemonUnavailable(f"{loss}; {waited}: {error}") from None
            pause = min(2 * pause, 0.25)

    def _try(self, action: Callable[[AnyStream], _Result]) -> _Result:
        try:
            if self.stream is None:
                self.stream = connect(self.options, self._feeder, resumes=self.resumes)
                self._has_connected = True
                if isinstance(self.stream, Stream):
                    self._remote_daemon = self.stream.opened.replica.id
                self.opened: service_pb2.Opened = self.stream.opened
                _history.note_numberings(self.opened)
            return action(self.stream)
        except BaseException:  # Ctrl-C too leaves the call in no known state.
            self.close()
            raise
