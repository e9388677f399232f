"""Takes one epoch's batches of indices from a loader's samplers, starting at any position."""

from __future__ import annotations

import base64
import collections
import contextlib
import copy
import dataclasses
import itertools
import operator
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils import data

from feedline._workers import _seeding
from feedline.errors import Error
from feedline.torch._epochs import Progress
from feedline.torch._samplers import Samplers

_KEYS = 1 << 62
_RECENT_SAMPLES = 64


@dataclasses.dataclass
class Request:
    """All that a batch depends on, beside the dataset."""

    seed: int
    epoch: int
    position: int  # So many samples of the epoch come before this batch.
    indices: list[Any]
    keys: list[int]  # With the seed and the epoch, each of these keys one sample's draws.
    # A sample that fails is replaced by one of these. With None, any of the dataset's will do.
    spares: list[Any] | None


@dataclasses.dataclass
class Step:
    request: Request
    # The loop's progress has these two values once it has given this batch.
    position: int
    digest: int


def _text_of(index: Any) -> str:
    """Returns text that is the same for the same index in another process."""
    try:
        return str(operator.index(index))
    except TypeError:
        return str(index) if isinstance(index, str | tuple | list) else ""


def _encoded(numbers: Any, dtype: str) -> str:
    return base64.b64encode(np.asarray(numbers, dtype).tobytes()).decode()


def _decoded(text: str, dtype: str) -> Any:
    return np.frombuffer(bytearray(base64.b64decode(text)), dtype)


def _save_start(samplers: Samplers) -> dict[str, Any]:
    """Returns what a custom sampler may take its order from, in a form that is fit for JSON."""
    python, numpy, pytorch = _seeding.global_states()
    stateful = samplers.stateful()
    return {
        "python": _encoded(python[1], "<u4"),
        "numpy": _encoded([*numpy[1], numpy[2]], "<u4"),
        "torch": _encoded(pytorch, "u1"),
        "sampler": None if stateful is None else copy.deepcopy(stateful.state_dict()),
    }


def _restore_start(samplers: Samplers, start: dict[str, Any]) -> None:
    python = (3, tuple(_decoded(start["python"], "<u4").tolist()), None)
    numpy = _decoded(start["numpy"], "<u4")
    pytorch = torch.from_numpy(_decoded(start["torch"], "u1"))
    _seeding.set_global_states((python, ("MT19937", numpy[:-1], int(numpy[-1])), pytorch))
    if start["sampler"] is not None and (stateful := samplers.stateful()) is not None:
        stateful.load_state_dict(copy.deepcopy(start["sampler"]))


class Order:
    """An iterator over the steps that are left of the epoch that `progress` is in.

    is_batched: Whether the outermost sampler gives lists of indices, or single ones.
    """

    def __init__(
        self,
        samplers: Samplers,
        progress: Progress,
        seeds: tuple[int, int],
        *,
        is_batched: bool,
        checks_digest: bool,
        needs_spares: bool,
    ) -> None:
        self._samplers, self._epoch, (self._seed, order_seed) = samplers, progress.epoch, seeds
        self._position = self._digest = 0
        self._shard = samplers.shard if samplers.shards > 1 else 0
        self._recent: collections.deque[Any] | None = None
        if needs_spares and not samplers.covers_dataset:
            self._recent = collections.deque(maxlen=_RECENT_SAMPLES)
        with contextlib.ExitStack() as scope:
            scope.enter_context(samplers.seeded(_seeding.derive(order_seed, progress.epoch)))
            if progress.sampler_start is not None:
                scope.enter_context(_seeding.keeping_global_states())
                _restore_start(samplers, progress.sampler_start)
            elif not samplers.is_known:
                progress.sampler_start = _save_start(samplers)
            batches = self._batches_from(progress.position, is_batched)
            for batch in itertools.islice(batches, samplers.skipped_batches):
                self._pass(batch)
            # Most samplers draw their whole order when the first index is asked for.
            self._batches = itertools.chain(list(itertools.islice(batches, 1)), batches)
        if progress.position and not progress.is_spent:
            self._check_replay(progress, checks_digest)
        progress.position, progress.digest = self._position, self._digest

    def _batches_from(self, position: int, is_batched: bool) -> Iterator[list[Any]]:
        outermost = self._samplers.outermost
        if is_batched and type(outermost) is data.BatchSampler:
            samples = iter(outermost.sampler)
            while self._position < position and (
                part := list(itertools.islice(samples, min(position - self._position, 1 << 16)))
            ):
                self._pass(part)
            return iter(data.BatchSampler(samples, outermost.batch_size, outermost.drop_last))
        batches = (list(each) if is_batched else [each] for each in outermost)
        while self._position < position and (batch := next(batches, None)) is not None:
            self._pass(batch)
        return batches

    def _check_replay(self, progress: Progress, checks_digest: bool) -> None:
        if self._position > progress.position:
            raise Error(
                f"the state was saved after {progress.position} samples, which is inside one of "
                "this batch sampler's batches; resume with the batch size and ranks of that run"
            )
        if checks_digest and (self._position, self._digest) != (progress.position, progress.digest):
            raise Error(
                f"cannot resume epoch {progress.epoch}: the sampler's first {progress.position} "
                "indices are not those that it gave before. Use the same sampler, with the same "
                "seed and set_epoch, or resume from a state that was saved at an epoch's end"
            )

    def _pass(self, indices: list[Any]) -> list[str]:
        texts = [_text_of(index) for index in indices]
        self._position += len(indices)
        self._digest = zlib.crc32(
            "".join(f"{text}," for text in texts).encode(errors="replace"), self._digest
        )
        if self._recent is not None:
            self._recent += indices
        return texts

    def __iter__(self) -> Order:
        return self

    def __next__(self) -> Step:
        indices, start = next(self._batches), self._position
        texts = self._pass(indices)
        if self._samplers.may_repeat:
            # Repeated augmentation gives several ranks the same index at the same position.
            keys = [_seeding.derive(self._shard, *each) % _KEYS for each in enumerate(texts, start)]
        else:
            keys = list(indices)  # So a sample's draws do not depend on the number of ranks either.
        spares = None if self._recent is None else list(self._recent)
        request = Request(self._seed, self._epoch, start, indices, keys, spares)
        return Step(request, self._position, self._digest)
