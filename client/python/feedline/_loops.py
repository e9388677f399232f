"""Loops over a pipeline, of which several may be open at once.

The oldest open loop leads: it moves the pipeline's own place, which checkpoints record. A loop that
begins meanwhile, such as `next(iter(loader))` inside the training loop, reads a later epoch from a
place of its own. But an iterator that is still referred to may also have been abandoned, so a later
loop takes the lead once the leader has clearly been left behind.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TypeAlias

from feedline._playback import Place, Playback, moved
from feedline.errors import Error
from feedline.tensors import Batch

# A weak one, since a loop is abandoned when its iterator is dropped.
_Reference: TypeAlias = "Callable[[], Loop | None]"


def _nobody() -> None:
    return None


class Loops:
    def __init__(self, playback: Playback) -> None:
        self.playback = playback
        self._leader: _Reference = _nobody
        self._latest: _Reference = _nobody  # The one that took the last batch.
        self._begun = 0
        self._moved_after = 0  # So many loops had begun when the user last moved the pipeline.
        self._side_epoch = -1  # The last that a loop beside the leader was given.
        # A loop that has run to its end since the leader last moved.
        self._finished_aside: Place | None = None

    def forget(self) -> None:
        """The user has moved the pipeline, so no earlier loop holds it any longer."""
        self._clear()
        self._moved_after = self._begun

    def _clear(self) -> None:
        self._leader, self._finished_aside, self._side_epoch = _nobody, None, -1

    def _open_leader(self) -> Loop | None:
        leader = self._leader()
        return leader if leader is not None and leader.is_open() else None

    def begin(self, loop: Loop) -> None:
        playback = self.playback
        playback.notice_job()
        playback.settle()
        self._begun += 1
        loop.number = self._begun
        if self._finished_aside is not None:
            playback.place = self._finished_aside
            self._clear()
        if (aside := self._place_aside()) is not None:
            loop.place, loop.epoch = aside, aside.cursor.epoch
            return
        place = playback.place
        if place.in_loop:
            if leader := self._open_leader():
                leader.was_displaced = True
            playback.set_epoch(place, place.cursor.epoch + 1)
        self._clear()
        self._leader = weakref.ref(loop)
        loop.place, loop.epoch = place, None if place.is_epoch_spent else place.cursor.epoch
        place.is_epoch_spent = False

    def _place_aside(self) -> Place | None:
        """A place for a new loop, if the pipeline's own is in use."""
        place, leader = self.playback.place, self._leader()
        if leader is None or leader.epoch is None:
            return None
        if not leader.is_open():  # It has given its last batch, which the trainer may be using.
            return None if place.feeder.inputs else Place(place.cursor, place.feeder)
        epoch = max(place.cursor.epoch, self._side_epoch) + 1
        if self.playback.link.order.pipeline.lockstep:  # It would wait for the others to get there.
            epoch = place.cursor.epoch
        if not place.in_loop or (feeder := place.feeder.second(epoch)) is None:
            return None
        self._side_epoch = epoch
        return Place(moved(place.cursor, epoch=epoch, position=0), feeder)

    def note_step(self, loop: Loop, place: Place) -> None:
        leader, self._latest = self._open_leader(), weakref.ref(loop)
        if place is self.playback.place:
            self._finished_aside = None
        elif leader is not None and loop.number > leader.number:
            self._finished_aside = None if loop.is_open() else place
        elif loop.steps > 1 and loop.number > self._moved_after:
            self._lead(loop, place)

    def place_to_save(self) -> Place:
        """An iterator that took one batch and was kept does not hide a training loop's place."""
        leader, latest = self._open_leader(), self._latest()
        is_kept = leader is not None and leader.steps == 1
        if is_kept and latest and latest.place and latest.is_open() and latest.steps > 1:
            return latest.place
        return self.playback.place

    def _lead(self, loop: Loop, place: Place) -> None:
        self.playback.place = place
        self._leader, self._finished_aside = weakref.ref(loop), None


class Loop:
    """The rest of an epoch, which is chosen at the first `next`.

    It can go on after an error, which a generator could not.
    """

    def __init__(self, loops: Loops) -> None:
        self._loops = loops
        self.place: Place | None = None
        self.epoch: int | None = None  # None once it has ended.
        self.number = 0
        self.steps = 0
        self.was_displaced = False

    def is_open(self) -> bool:
        return self.place is not None and self.place.cursor.epoch == self.epoch

    def __iter__(self) -> Loop:
        return self

    def __next__(self) -> Batch:
        if self.place is None:
            self._loops.begin(self)
        if self.was_displaced:
            raise Error(
                "another loop over this pipeline began while this one was running, but its "
                "external source can be read only once; give it a list or a generator function"
            )
        if self.place is None or not self.is_open():
            self.epoch = None
            raise StopIteration
        try:
            return self._loops.playback.next(self.place, in_loop=True)
        finally:
            self.steps += 1
            self._loops.note_step(self, self.place)
