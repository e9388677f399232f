"""Looks into a loader's samplers, to learn what can be relied on."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import data


class _KnowsEpoch:
    """Through `set_epoch`, Lightning tells the loader which epoch a resumed run is in."""

    epoch: int | None = None

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch


class RandomSampler(_KnowsEpoch, data.RandomSampler):
    """This is the sampler of a loader with `shuffle=True`."""


class SequentialSampler(_KnowsEpoch, data.SequentialSampler):
    """This is the sampler of a loader that does not shuffle."""


_RANDOM = (RandomSampler, data.RandomSampler)
# Each of these takes all its draws from its `generator`, and reads that for its first index.
_DRAWING = (*_RANDOM, data.SubsetRandomSampler, data.WeightedRandomSampler)
_WHOLE = (*_RANDOM, SequentialSampler, data.SequentialSampler, data.DistributedSampler)


def is_exactly(value: object, module: str, *names: str) -> bool:
    """Returns whether the value's class is one of those. A subclass may override anything."""
    return any(type(value) is getattr(sys.modules.get(module), name, None) for name in names)


def _is_accelerates(sampler: object, *names: str) -> bool:
    return is_exactly(sampler, "accelerate.data_loader", *names)


class Samplers:
    """A loader's batch sampler, and the samplers that it wraps, from the outermost inwards."""

    def __init__(self, outermost: Any) -> None:
        # Accelerate resumes by leaving out batches, whose samples still count for the position.
        self.skipped_batches = 0
        while _is_accelerates(outermost, "SkipBatchSampler"):
            self.skipped_batches += outermost.skip_batches
            outermost = outermost.batch_sampler
        self.outermost = outermost
        self._chain: list[Any] = []
        while outermost is not None and not any(outermost is each for each in self._chain):
            self._chain.append(outermost)
            inner = getattr(outermost, "batch_sampler", None)
            outermost = getattr(outermost, "sampler", None) if inner is None else inner
        *wrappers, innermost = self._chain
        is_plainly_wrapped = all(
            type(each) is data.BatchSampler or _is_accelerates(each, "BatchSamplerShard")
            for each in wrappers
        )
        is_seedable = _is_accelerates(innermost, "SeedableRandomSampler")
        self._drawing = innermost if is_plainly_wrapped and type(innermost) in _DRAWING else None
        # Whether it may give any sample of the dataset, and not only those of a subset.
        self.covers_dataset = is_plainly_wrapped and (type(innermost) in _WHOLE or is_seedable)
        # Whether the order depends on nothing but seeds and the epoch.
        self.is_known = self.covers_dataset or self._drawing is not None
        self.may_repeat = not self.covers_dataset or (
            isinstance(innermost, data.RandomSampler)
            and (innermost.replacement or innermost.num_samples > len(innermost.data_source))
        )

    def _first(self, *attributes: str) -> Any:
        values = (getattr(each, name, None) for each in self._chain for name in attributes)
        return next((value for value in values if isinstance(value, int)), None)

    @property
    def shards(self) -> int:
        """The number of ranks among which the samplers divide an epoch."""
        count: int = self._first("num_replicas", "num_processes") or 1
        return count

    @property
    def shard(self) -> int:
        number: int = self._first("rank", "process_index") or 0
        return number

    @property
    def name(self) -> str:
        return type(self._chain[-1]).__name__

    @property
    def generator(self) -> torch.Generator | None:
        """The generator that the user, or Accelerate, has given a random sampler."""
        return getattr(self._drawing, "generator", None)

    @property
    def epoch(self) -> int | None:
        """What `set_epoch` was last given, for samplers that have it."""
        has_setter = any(hasattr(each, "set_epoch") for each in self._chain)
        epoch: int | None = self._first("epoch") if has_setter else None
        return epoch

    @property
    def needs_set_epoch(self) -> bool:
        """Whether the user must call `set_epoch` for each epoch to get a new order."""
        return self.epoch is not None and getattr(self._chain[-1], "shuffle", True) is not False

    def set_epoch(self, epoch: int) -> None:
        for each in self._chain:
            if hasattr(each, "set_epoch"):
                each.set_epoch(epoch)

    def stateful(self) -> Any:
        """Returns the outermost sampler that can save and load its own state, or None."""
        methods = ("state_dict", "load_state_dict")
        return next((s for s in self._chain if all(hasattr(s, name) for name in methods)), None)

    @contextlib.contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """An epoch whose first index is drawn inside takes its order from `seed`."""
        if self._drawing is None:
            yield
            return
        own, self._drawing.generator = self.generator, torch.Generator().manual_seed(seed)
        try:
            yield
        finally:
            self._drawing.generator = own
