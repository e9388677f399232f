"""A DataLoader's dataset and samplers, for a loader whose pipeline does their work.

Trainers look at these parts, and build new loaders out of them.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import torch.utils.data

from feedline.errors import Error
from feedline.pipeline import Pipeline


class Loader(Protocol):
    """What the parts need of the loader that they belong to."""

    pipeline: Pipeline

    @property
    def dataset(self) -> Any: ...
    def __len__(self) -> int: ...
    def _shards(self) -> int: ...
    def _set_sampler_epoch(self, epoch: int) -> None: ...


class Dataset:
    """Stands in for a DataLoader's dataset. Its length counts the samples of all ranks."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __len__(self) -> int:
        len(self._loader)  # This raises if the pipeline has no reader.
        return max(self._loader.pipeline.epoch_size().values())

    def __getitems__(self, fetch: Callable[[], Any]) -> Any:
        """Fetches a batch. A DataLoader calls this with the function from `BatchSampler`."""
        if not callable(fetch):
            raise Error("a Feedline loader's dataset cannot be indexed; loop over the loader")
        return fetch()


class Sampler(torch.utils.data.DistributedSampler[int]):
    """Stands in for a DataLoader's sampler, and passes `set_epoch` on to the loader.

    Its base class tells Lightning that the samples are already divided among the ranks.
    """

    def __init__(self, loader: Loader) -> None:
        self.loader = loader

    def __len__(self) -> int:
        shards: int = self.loader._shards()
        return -(-len(self.loader.dataset) // shards)

    def __iter__(self) -> Iterator[int]:
        raise Error("a Feedline loader's sampler gives no indices; each batch has `indices`")

    def set_epoch(self, epoch: int) -> None:
        self.loader._set_sampler_epoch(epoch)


class BatchSampler:
    """Gives a function for each step of an epoch, which fetches that step's batch.

    Accelerate's skip_first_batches drops the first few, and calls the rest from a plain DataLoader.
    So the first one that is called seeks to its step, and no batch is computed to be thrown away.
    """

    even_batches = True  # Accelerate's join_uneven_inputs reads this.

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool = False) -> None:
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __len__(self) -> int:
        return len(self.sampler.loader)

    def __iter__(self) -> Iterator[Callable[[], Any]]:
        loader = self.sampler.loader
        batches: Iterator[Any] | None = None

        def fetch(step: int) -> Any:
            nonlocal batches
            batches = batches or loader._iterate_from(step)
            return next(batches)

        steps = None
        with contextlib.suppress(TypeError):
            steps = len(loader)
        for step in itertools.islice(itertools.count(), steps):
            yield functools.partial(fetch, step)

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)
