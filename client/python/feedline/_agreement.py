"""Checks that the ranks of a torch.distributed job shard one order of one dataset.

A daemon checks the ranks that it serves, but only the job's store reaches those on other machines.
"""

from __future__ import annotations

import hashlib

from feedline import _history, _job
from feedline.errors import Error
from feedline.v1 import graph_pb2, service_pb2


class Agreement:
    """One pipeline's. Its peers are the pipelines of the same form that the other ranks start."""

    def __init__(self, pipeline: graph_pb2.Pipeline, cursor: service_pb2.Cursor) -> None:
        shuffles = cursor.order != service_pb2.Cursor.SEQUENTIAL
        types = " ".join(op.type for op in pipeline.operators)
        form = hashlib.sha256(f"{shuffles} {types}".encode()).hexdigest()[:16]
        self._topic = f"{form}/{_history.number(form)}"
        self._checked_epoch: int | None = None

    def seed(self, own: int) -> int:
        """One fresh seed for all ranks, so that any rank's checkpoint holds it."""
        return int(_job.first_word(f"{self._topic}/seed", str(own)))

    def check(self, cursor: service_pb2.Cursor) -> None:
        """It is done for each epoch, since ranks may move on to a new listing between them."""
        if cursor.epoch == self._checked_epoch:
            return
        order = cursor.order_seed if cursor.order != service_pb2.Cursor.SEQUENTIAL else 0
        own = f"{cursor.dataset_size} {cursor.dataset_fingerprint} {order}"
        size, fingerprint, seed = _job.first_word(f"{self._topic}/{cursor.epoch}", own).split()
        if (int(size), fingerprint) != (cursor.dataset_size, cursor.dataset_fingerprint):
            raise Error(
                f"this rank lists {cursor.dataset_size} samples, but another lists {size} and they "
                "are not the same ones in the same order, so the ranks would repeat some samples "
                "and skip others. Give every machine the same files, or all ranks one list of them"
            )
        if int(seed) != order:
            raise Error(
                f"this rank shuffles by seed {order}, but another by {seed}, so their shards would "
                "overlap. Give every rank the same shuffle_seed, and the same checkpoint",
                "",
                "shuffle_seed",
            )
        self._checked_epoch = cursor.epoch
