"""The iterators of a DataLoader. Each binds its epoch when it is first asked for a batch."""

from __future__ import annotations

import collections
import itertools
import warnings
from collections.abc import Iterator
from typing import Any, Protocol

from feedline._workers._pipeline_program import Failure
from feedline.errors import Error, SampleWarning
from feedline.torch._delivery import Delivery
from feedline.torch._epochs import Epochs, Turn
from feedline.torch._fetcher import Outcome
from feedline.torch._order import Order, Step
from feedline.torch._runners import Runner

# With fewer samples than these, the share that has failed says too little.
_ENOUGH_SAMPLES = 32


class Owner(Protocol):
    """What a loop needs of its loader."""

    _epochs: Epochs
    _reported: set[str]

    def __len__(self) -> int: ...
    def _delivery(self) -> Delivery: ...
    def _begin_sampling(self) -> tuple[Turn, Order]: ...
    def _begin_streaming(self) -> tuple[Turn, Iterator[Any]]: ...
    def _take_runner(self, delivery: Delivery, epoch: int) -> Runner: ...
    def _keep_runner(self, runner: Runner, *, is_done: bool) -> None: ...


class _Loop:
    def __init__(self, loader: Owner, refusal: Error | None) -> None:
        self._loader = loader
        self._refusal = refusal  # Asking for the first batch raises this.
        self._turn: Turn | None = None

    def __iter__(self) -> _Loop:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __del__(self) -> None:
        if self._turn is not None:
            self._turn.is_dropped = True

    def __next__(self) -> Any:
        if self._refusal is not None:
            raise self._refusal
        if self._turn is None:
            self._delivery = self._loader._delivery()
            try:
                self._turn = self._begin()
            except Error as refusal:
                self._refusal = refusal
                raise
        if self._turn.progress.is_spent:
            self._turn.progress.has_ended = True
            raise StopIteration
        return self._delivery.finish(self._step(self._turn))

    def _begin(self) -> Turn:
        raise NotImplementedError

    def _step(self, turn: Turn) -> Any:
        raise NotImplementedError


class SamplingLoop(_Loop):
    """One epoch of a map-style dataset. It can go on after a batch has failed."""

    _runner: Runner | None = None

    def __del__(self) -> None:
        super().__del__()
        if self._runner is not None:
            self._loader._keep_runner(self._runner, is_done=False)

    def _begin(self) -> Turn:
        turn, self._order = self._loader._begin_sampling()
        self._steps: collections.deque[Step] = collections.deque(itertools.islice(self._order, 1))
        self._samples = self._failures = 0
        turn.progress.is_spent = not self._steps
        if self._steps:
            self._runner = self._loader._take_runner(self._delivery, turn.progress.epoch)
            self._runner.submit([self._steps[0].request])
            self._work_ahead(self._runner)
        return turn

    def _work_ahead(self, runner: Runner) -> None:
        if steps := list(itertools.islice(self._order, runner.depth - len(self._steps))):
            runner.submit([step.request for step in steps])
            self._steps += steps

    def _step(self, turn: Turn) -> Any:
        runner, progress = self._runner, turn.progress
        assert runner is not None
        outcome = runner.take()
        step = self._steps.popleft()
        progress.position, progress.digest = step.position, step.digest
        self._loader._epochs.note_step(turn)
        self._work_ahead(runner)
        if not self._steps:
            progress.is_spent, progress.sampler_start, self._runner = True, None, None
            self._loader._keep_runner(runner, is_done=True)
        self._report(outcome, len(step.request.indices), is_last=progress.is_spent)
        return outcome.batch

    def _report(self, outcome: Outcome, samples: int, *, is_last: bool) -> None:
        if (error := outcome.error) is not None:
            raise error.exception() if isinstance(error, Failure) else error
        self._samples += samples
        self._failures += len(outcome.tolerated)
        can_judge = self._samples >= _ENOUGH_SAMPLES or is_last
        if outcome.tolerated and can_judge and 2 * self._failures > self._samples > 1:
            raise Error(
                f"{self._failures} of {self._samples} samples have failed, which is more than "
                f"half; for example, {outcome.tolerated[0]}"
            )
        for message in outcome.tolerated:
            if message not in self._loader._reported:
                self._loader._reported.add(message)
                warnings.warn(message, SampleWarning, stacklevel=4)


class StreamingLoop(_Loop):
    """One epoch of an IterableDataset, which PyTorch's own workers read."""

    def _begin(self) -> Turn:
        turn, batches = self._loader._begin_streaming()
        if turn.progress.position and not turn.progress.is_spent:
            collections.deque(itertools.islice(batches, turn.progress.position), maxlen=0)
            if not (rest := list(itertools.islice(batches, 1))):
                return self._begin()  # The state was saved after the epoch's last batch.
            batches = itertools.chain(rest, batches)
        self._batches = batches
        return turn

    def _step(self, turn: Turn) -> Any:
        try:
            batch = next(self._batches)
        except StopIteration:
            turn.progress.is_spent = turn.progress.has_ended = True
            raise
        except Exception:
            turn.progress.position += 1
            raise
        turn.progress.position += 1
        self._loader._epochs.note_step(turn)
        return batch
