"""A client's place in its sequence of batches, and what loops and checkpoints do to it."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator

import numpy as np

from feedline._connection import Connection, to_exception
from feedline._feeder import Feeder
from feedline._stream import Stream
from feedline.errors import BatchError, Error, SampleWarning
from feedline.tensors import Batch
from feedline.v1 import service_pb2


class Playback:
    """The cursor is the truth. The stream follows it, and is replaced whenever it fails."""

    def __init__(
        self, connect: Callable[[], Stream], locate: Callable[[Error], Error], feeder: Feeder
    ) -> None:
        self._feeder = feeder
        self._connect = connect
        self._locate = locate
        self._stream: Stream | None = None
        self._loaded_epoch: int | None = None  # Until a batch is taken.
        self._in_loop = False  # A loop has taken part of the cursor's epoch.
        with self._connected() as stream:
            self.info = stream.info
            self.cursor = stream.cursor
            self._prefetch = stream.prefetch

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
            self._stream = None

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Stream]:
        Connection.check_not_forked()
        try:
            if self._stream is None:
                self._stream = self._connect()
            yield self._stream
        except BaseException as error:  # Ctrl-C too leaves the call in no known state.
            self.close()
            if isinstance(error, Error):
                # The user did not abandon the epoch, so a new loop continues it.
                self._in_loop = False
                raise self._locate(error) from None
            raise

    def _move_to(self, cursor: service_pb2.Cursor) -> None:
        with self._connected() as stream:
            refusal = stream.seek(cursor) if stream.cursor != cursor else None
        if refusal is not None:
            raise refusal
        self.cursor = stream.cursor

    def load(self, cursor: service_pb2.Cursor) -> None:
        self._move_to(cursor)
        self._loaded_epoch = cursor.epoch
        self._in_loop = False

    def set_epoch(self, epoch: int) -> None:
        if epoch == self._loaded_epoch:
            return
        start = service_pb2.Cursor()
        start.CopyFrom(self.cursor)
        start.epoch, start.position = epoch, 0
        moved = start != self.cursor
        self.load(start)
        if moved and self._feeder.inputs:
            self._restart_sources()
        self._loaded_epoch = None

    def begin_loop(self) -> EpochIterator:
        if self._in_loop:
            self.set_epoch(self.cursor.epoch + 1)
        return EpochIterator(self)

    def _restart_sources(self) -> None:
        self._feeder.restart(self.cursor.epoch)
        with self._connected() as stream:
            stream.seek(self.cursor)  # The daemon drops what it was fed.

    def _prepare_feeds(self) -> None:
        """Raises StopIteration, having moved to the next epoch, if a source has ended."""
        feeder = self._feeder
        if feeder.epoch != self.cursor.epoch:  # A reader has begun a new one.
            self._restart_sources()
        feeder.fill(self._prefetch)
        if feeder.ready:
            return
        if not feeder.has_ended:
            raise feeder.starved()
        self.set_epoch(self.cursor.epoch + 1)
        raise StopIteration

    def next(self, *, in_loop: bool) -> Batch:
        if self._feeder.inputs:
            self._prepare_feeds()
        failure = self._feeder.ready[0].failure if self._feeder.ready else None
        self._move_to(self.cursor)
        with self._connected() as stream:
            message, outputs = stream.next()
        self.cursor = message.next
        self._loaded_epoch = None
        self._in_loop = (self._in_loop or in_loop) and self.cursor.position != 0
        if failure is not None:
            raise failure
        if message.HasField("error"):
            raise self._locate(to_exception(message.error, BatchError))
        for skipped in message.tolerated:
            warnings.warn(str(to_exception(skipped, Error)), SampleWarning, stacklevel=3)

        batch = Batch(outputs)
        batch.epoch = message.epoch
        batch.indices = np.array(message.indices[:], np.int64)
        batch.is_padding = np.array(message.is_padding[:], np.bool_)
        batch._encoded_paths = message.paths
        return batch


class EpochIterator:
    """The rest of the cursor's epoch. It can go on after an error, which a generator could not."""

    def __init__(self, playback: Playback) -> None:
        self._playback = playback
        self._epoch = playback.cursor.epoch

    def __iter__(self) -> EpochIterator:
        return self

    def __next__(self) -> Batch:
        if self._playback.cursor.epoch != self._epoch:
            raise StopIteration
        return self._playback.next(in_loop=True)
