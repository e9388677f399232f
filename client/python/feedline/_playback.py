"""A client's place in its sequence of batches, and what epochs and checkpoints do to it."""

from __future__ import annotations

import dataclasses
import secrets
import warnings
from collections.abc import Callable, Mapping
from typing import TypeVar

from feedline import _history, _job
from feedline._agreement import Agreement
from feedline._transport._connection import to_exception
from feedline._transport._feeder import Feeder
from feedline._transport._link import AnyStream, Link
from feedline._transport._receiver import Arrival
from feedline._transport._stream import DatasetChanged, Order, Stream
from feedline.errors import BatchError, Error, SampleWarning
from feedline.tensors import Batch
from feedline.v1 import graph_pb2, service_pb2

_Result = TypeVar("_Result")


@dataclasses.dataclass(eq=False)
class Place:
    """Where a sequence of batches goes on. A second loop at the same time has one of its own."""

    cursor: service_pb2.Cursor
    feeder: Feeder
    in_loop: bool = False  # A loop has taken part of the cursor's epoch.
    loaded_epoch: int | None = None  # That of a checkpoint, until a batch is taken.
    is_epoch_spent: bool = False  # That epoch was asked for, but has no batch left.


@dataclasses.dataclass
class Start:
    """Where a pipeline starts that is a copy, or that was given a checkpoint."""

    cursor: service_pb2.Cursor
    # If not, only the epoch and a fresh seed count, and the order is the pipeline's own.
    is_exact: bool = True


def moved(cursor: service_pb2.Cursor, **changes: int) -> service_pb2.Cursor:
    result = service_pb2.Cursor()
    result.CopyFrom(cursor)
    for field, value in changes.items():
        setattr(result, field, value)
    return result


class Playback:
    """The place is the truth, and the stream follows it.

    `lines` has the source line that made each operator.
    """

    def __init__(
        self,
        order: Order,
        lines: Mapping[str, str],
        feeder: Feeder,
        patience: float,
        start: Start | None,
    ) -> None:
        self.link = Link(order, feeder, patience)
        self.place = Place(service_pb2.Cursor(), feeder)
        self._pipeline = pipeline = order.pipeline
        self._lines = lines
        self._wants_fresh_seed = pipeline.seed == -1 and pipeline.format_version > 1
        self._must_join = pipeline.join_leaders  # Unless the user chooses a position first.
        self._has_loaded = False
        self._was_told_of_change = False  # The user has had the error that the dataset has changed.
        self._reported: set[int] = set()  # Bad samples.
        self._fed_for = self.place  # The place whose feeds the daemon holds.
        self._agreement: Agreement | None = None
        self._checked_classes = ""
        order.job = _job.find(is_needed=pipeline.shard_from_env)
        try:
            self._open(start)
            if start is not None and start.is_exact:
                self.load(start.cursor)
        except Error:
            self.close()
            raise

    @property
    def cursor(self) -> service_pb2.Cursor:
        return self.place.cursor

    @property
    def info(self) -> service_pb2.PipelineInfo:
        return self.link.info

    @property
    def has_fresh_seed(self) -> bool:
        return self._wants_fresh_seed and not self._has_loaded

    def _open(self, start: Start | None) -> None:
        """Opens a new stream, and stands at the start of an epoch in the pipeline's own order."""
        origin = None
        if start is not None and start.is_exact:
            origin = start.cursor
        elif self._wants_fresh_seed:
            # Many programs read JSON's numbers as doubles, so it has no more bits than those.
            origin = service_pb2.Cursor(seed=start.cursor.seed if start else secrets.randbits(52))
        self.link.reset()
        first = self._on_stream(origin, lambda stream: stream.cursor)
        self._identify()
        epoch = _history.finished_epochs(self._identity) if self.info.is_unseeded else 0
        self.place.cursor = moved(first, epoch=start.cursor.epoch if start else epoch)
        if self.place.feeder.epoch != self.cursor.epoch:
            self._restart_sources(self.place)

    def _identify(self) -> None:
        context = [self.link.order.folder, *self._lines.values()]
        self._identity = _history.identity(self._pipeline, self.info, context)

    def start_of_a_copy(self) -> Start | None:
        is_exact = self._has_loaded or self.cursor.position > 0
        return None if self._must_join else Start(self.cursor, is_exact)

    def close(self) -> None:
        self.link.close()

    def reopen(self) -> None:
        """Takes up a change to the pipeline's settings."""
        self.link.reset()
        self._move(self.place, self.cursor)

    def notice_job(self) -> None:
        """Takes up the rank, if a launcher or a process group has started since the last look."""
        order = self.link.order
        if order.job.has_process_group:
            return
        job = _job.find(is_needed=self._pipeline.shard_from_env and order.job.ranks == 1)
        if not order.job.is_superseded_by(job):
            return
        before, order.job = order.job, job
        try:
            if self._has_loaded or self.place.feeder.inputs:
                self.reopen()
                self._identify()
            else:
                # The order may depend on the number of shards, and must be that of the other ranks.
                epoch = self.cursor.epoch + (self.cursor.position > 0)
                self._open(Start(moved(self.cursor, epoch=epoch), is_exact=False))
                self.place.in_loop = False
        except BaseException:
            order.job = before
            raise

    def _locate(self, error: Error) -> Error:
        """Adds the line that made the operator at fault."""
        if error.operator in self._lines:
            error.args = (f"{error} (defined at {self._lines[error.operator]})",)
        return error

    def _on_stream(
        self, cursor: service_pb2.Cursor | None, action: Callable[[AnyStream], _Result]
    ) -> _Result:
        """Calls `action` with a stream that can seek to `cursor`."""
        self.link.prepare_for(cursor)
        try:
            return self.link.call(lambda stream: action(self._with_classes_checked(stream)))
        except Error as error:
            # The user did not abandon the epoch, so a new loop continues it.
            self.place.in_loop = False
            raise self._locate(error) from None

    def _with_classes_checked(self, stream: AnyStream) -> AnyStream:
        """A checkpoint or a new daemon may bring another listing, with other classes."""
        if stream.cursor.class_fingerprint != self._checked_classes:
            _history.check_classes(self._pipeline, stream.info, self.link.order.folder)
            self._checked_classes = stream.cursor.class_fingerprint
        return stream

    def _move(self, place: Place, target: service_pb2.Cursor, *, may_relist: bool = False) -> None:
        """With `may_relist`, a changed dataset moves the place to the next epoch of that."""

        def move(stream: AnyStream) -> tuple[Error | None, service_pb2.Cursor]:
            return (stream.move(target) if stream.cursor != target else None), stream.cursor

        refusal, reached = self._on_stream(target, move)
        if refusal is not None:
            reached = self._way_on(refusal, may_relist=may_relist)
        place.cursor = reached

    def _way_on(self, refusal: Error, *, may_relist: bool) -> service_pb2.Cursor:
        if not isinstance(refusal, DatasetChanged):
            raise refusal
        if not may_relist:
            self._was_told_of_change = True
            raise refusal
        self._was_told_of_change = False
        cursor = refusal.next_epoch
        warnings.warn(
            f"the dataset has changed; going on with epoch {cursor.epoch} of its "
            f"{cursor.dataset_size} samples",
            stacklevel=2,
        )
        return cursor

    def _relists(self) -> bool:
        return self._pipeline.on_dataset_change == graph_pb2.ON_DATASET_CHANGE_NEXT_EPOCH

    def settle(self) -> service_pb2.Cursor:
        """Returns the cursor, having joined the leaders if that is still to do."""

        def join(stream: AnyStream) -> service_pb2.Cursor:
            if refusal := stream.move(None):
                raise refusal
            return stream.cursor

        if self._must_join:
            self.place.cursor = self._on_stream(self.cursor, join)
            self._must_join = False
        return self.cursor

    def load(self, cursor: service_pb2.Cursor) -> None:
        place = self.place
        try:
            self._move(place, cursor, may_relist=self._relists())
        except Error:
            self._was_told_of_change = False  # It is the checkpoint that is out of date.
            raise
        self._must_join, self._has_loaded = False, True
        place.loaded_epoch, place.is_epoch_spent, place.in_loop = cursor.epoch, False, False

    def set_epoch(self, place: Place, epoch: int) -> None:
        if epoch == place.loaded_epoch:
            place.is_epoch_spent = place.cursor.epoch != epoch
            return
        before = place.cursor
        start = moved(before, epoch=epoch, position=0)
        self._move(place, start, may_relist=self._relists() or self._was_told_of_change)
        self._must_join = False
        place.loaded_epoch, place.is_epoch_spent, place.in_loop = None, False, False
        if start == before or not place.feeder.inputs:
            return
        if self.info.readers and (before.epoch, before.epoch + 1) == (place.feeder.epoch, epoch):
            place.feeder.skip(self.batches_left(before))
            self._drop_feeds(place)
        else:
            self._restart_sources(place)

    def batches_left(self, cursor: service_pb2.Cursor) -> int:
        """In the epoch of a pipeline that has a reader."""
        left, stride = cursor.dataset_size - cursor.position, self._stride()
        drops = self.info.last_batch == graph_pb2.LAST_BATCH_DROP
        return left // stride if drops else -(-left // stride)

    def _stride(self) -> int:
        shards = self.info.readers[0].num_shards if self.info.readers else 1
        return self._pipeline.batch_size * shards

    def skip(self, batches: int) -> None:
        """Moves ahead in the epoch. Only what external sources give has to be computed."""
        place, cursor, stride = self.place, self.settle(), self._stride()
        if place.feeder.inputs:
            for _ in range(batches):
                if place.cursor.epoch == cursor.epoch:
                    self.next(place, in_loop=False)
            place.loaded_epoch = cursor.epoch
        elif batches > 0:
            position = cursor.position + batches * stride
            if self.info.readers:
                shards, left = self.info.readers[0].num_shards, cursor.dataset_size - position
                is_partial = self.info.last_batch == graph_pb2.LAST_BATCH_PARTIAL
                # The step before the last lends it samples if a rank would otherwise have none.
                lent = shards if is_partial and 0 < left < shards < stride else 0
                position = min(position - lent, cursor.dataset_size)
            self.load(moved(cursor, position=position))
        place.is_epoch_spent |= place.cursor.epoch != cursor.epoch

    def _restart_sources(self, place: Place) -> None:
        place.feeder.restart(place.cursor.epoch)
        self._drop_feeds(place)

    def _drop_feeds(self, place: Place) -> None:
        """Makes the daemon forget what it was fed, and takes further feeds from `place`."""
        if place.feeder.inputs:
            self._on_stream(place.cursor, lambda stream: stream.move(place.cursor))
        self._fed_for = place

    def _prepare_feeds(self, place: Place) -> None:
        """Raises StopIteration, having moved to the next epoch, if a source has ended."""
        feeder, depth, epoch = place.feeder, self.link.prefetch, place.cursor.epoch
        if self._fed_for is not place:
            self._drop_feeds(place)
        if self.info.readers:
            if feeder.epoch != epoch:
                dropped = (
                    -(-place.cursor.dataset_size // self._stride()) - self.info.batches_per_epoch
                )
                feeder.follow_reader(epoch, dropped)
            depth = min(depth, self.batches_left(place.cursor))
        feeder.fill(depth)
        if feeder.ready:
            return
        if not feeder.has_ended:
            raise feeder.starved()
        self._move(place, moved(place.cursor, epoch=epoch + 1, position=0))
        self._restart_sources(place)
        place.in_loop = False
        _history.note_finished(self._identity, epoch)
        raise StopIteration

    def _meet_ranks(self, place: Place) -> None:
        job, readers = self.link.order.job, self.info.readers
        # With fewer shards than ranks, each group of ranks may have a dataset of its own.
        is_split = job.ranks > 1 and readers and readers[0].num_shards == job.ranks
        if is_split and self._agreement is None and _job.has_process_group():
            self._agreement = Agreement(self._pipeline, place.cursor)
            if self.has_fresh_seed and place.cursor.position == 0:
                place.cursor = moved(place.cursor, seed=self._agreement.seed(place.cursor.seed))

    def _fetch(self, place: Place) -> Arrival | Error:
        """Returns the daemon's objection to the place's cursor, if it has one."""

        def fetch(stream: AnyStream) -> Arrival | Error:
            if isinstance(stream, Stream):
                stream.feeder = place.feeder
            refusal = stream.move(place.cursor) if stream.cursor != place.cursor else None
            return refusal or stream.next()

        self._meet_ranks(place)
        arrival = self._on_stream(place.cursor, fetch)
        # Only now is it certain which listing this rank works from.
        if self._agreement is not None and not isinstance(arrival, Error):
            self._agreement.check(place.cursor)
        return arrival

    def _step_over_change(self, place: Place, refusal: Error, *, in_loop: bool) -> None:
        """The dataset has changed under a running pipeline, which a new daemon has noticed."""
        is_mid_epoch, place.in_loop = place.cursor.position > 0, False
        refusal.args = (f"cannot continue, since the dataset has changed: {refusal}",)
        # Ranks notice at different steps, so they cannot leave an epoch together.
        is_in_step = not is_mid_epoch or self._stride() == self._pipeline.batch_size
        place.cursor = self._way_on(refusal, may_relist=self._relists() and is_in_step)
        if is_mid_epoch and in_loop:
            raise StopIteration

    def next(self, place: Place, *, in_loop: bool) -> Batch:
        self.settle()
        if place.cursor.position == 0 and not in_loop:
            self.notice_job()
        if place.feeder.inputs:
            self._prepare_feeds(place)
        failure = place.feeder.ready[0].failure if place.feeder.ready else None
        while isinstance(arrival := self._fetch(place), Error):
            self._step_over_change(place, arrival, in_loop=in_loop)
        message, batch = arrival
        if message.next.epoch != place.cursor.epoch:
            _history.note_finished(self._identity, place.cursor.epoch)
        self.link.resumes = True
        place.cursor, place.loaded_epoch, place.is_epoch_spent = message.next, None, False
        place.in_loop = (place.in_loop or in_loop) and place.cursor.position != 0
        if failure is not None:
            raise failure
        if message.HasField("error"):
            error = to_exception(message.error, BatchError)
            error.failures = [to_exception(report, Error) for report in message.tolerated]
            raise self._locate(error)
        for report in message.tolerated:
            if report.HasField("sample"):
                if report.sample in self._reported:
                    continue
                self._reported.add(report.sample)
            warnings.warn(str(to_exception(report, Error)), SampleWarning, stacklevel=3)
        return batch
