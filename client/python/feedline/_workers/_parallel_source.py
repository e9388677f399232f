"""Draws the batches of `external_source(parallel=True)` in workers, ahead of their use."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from feedline import types
from feedline._tracing._operators import Source
from feedline._workers import _seeding
from feedline._workers._pipeline_program import Draw, Failure
from feedline._workers._pool import Pending, Pool


class ParallelSource:
    """`pool` returns the running pool, whose program knows the source by `number`."""

    def __init__(
        self,
        pool: Callable[[], Pool],
        number: int,
        source: Source,
        batch_size: int,
        seed: tuple[int, ...],
    ) -> None:
        self._pool, self._number, self._source = pool, number, source
        self._batch_size, self._seed = batch_size, seed
        # The parts of each batch are keyed by its epoch and iteration.
        self._ahead: dict[tuple[int, int], list[tuple[Draw, Pending]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_ahead": {}}

    def second(self) -> ParallelSource:
        return copy.copy(self)

    def results(self, epoch: int, iteration: int) -> list[Any]:
        """Returns what the source gives for one batch: one result, or one for each sample.

        There are fewer if the epoch ends. An exception stands in the place of its result.
        """
        pool = self._pool()
        # Whole batches keep the workers busy only if each has one.
        depth = self._source.depth * (pool.count if self._source.gives_batches else 1)
        wanted = [(epoch, iteration + step) for step in range(depth + 1)]
        self._ahead = {key: self._ahead.get(key) or self._submit(pool, *key) for key in wanted}
        results: list[Any] = []
        for draw, pending in self._ahead.pop(wanted[0]):
            part = pending.result()
            results += [each.exception() if isinstance(each, Failure) else each for each in part]
            if len(part) < len(draw.arguments):
                break
        return results

    def _submit(self, pool: Pool, epoch: int, iteration: int) -> list[tuple[Draw, Pending]]:
        first = iteration * self._batch_size
        arguments: list[Any]
        if not self._source.gives_batches:
            rows = range(self._batch_size)
            arguments = [types.SampleInfo(first + row, row, iteration, epoch) for row in rows]
        elif self._source.wants_batch_info:
            arguments = [types.BatchInfo(iteration, epoch)]
        else:
            arguments = [iteration]
        key = (*self._seed, "source", self._number, epoch)
        seeds = [_seeding.derive(*key, first + row) for row in range(len(arguments))]
        length = -(-len(arguments) // max(pool.count, 1))
        parts = [slice(start, start + length) for start in range(0, len(arguments), length)]
        draws = [Draw(self._number, arguments[part], seeds[part]) for part in parts]
        what = f"batch {iteration} of a source, in epoch {epoch}"
        return [(draw, Pending(pool, draw, lambda: what)) for draw in draws]
