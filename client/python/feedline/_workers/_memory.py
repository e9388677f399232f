"""Files in memory, through which data passes between a trainer, its workers and the daemon."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterable

import numpy as np

from feedline import _libc, tensors
from feedline._finalizer import Finalizer
from feedline._workers._parcel import Bytes, Piece


class MemoryFile:
    """Owns the descriptor of a memfd, and closes it when it is dropped."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        Finalizer(self, os.close, fd)

    @classmethod
    def holding(cls, pieces: Iterable[Piece]) -> MemoryFile:
        memory = cls(_libc.memfd_create("feedline-worker"))
        with open(memory.fd, "wb", closefd=False) as file:
            file.writelines(pieces)
        return memory

    def read(self) -> bytes:
        return self.map(is_private=True).tobytes()

    def map(self, *, is_private: bool) -> Bytes:
        """Returns the content as a writable array, which needs no descriptor to stay valid.

        With `is_private`, what is written to it reaches no other process.
        """
        size = os.fstat(self.fd).st_size
        if size == 0:
            return np.empty(0, np.uint8)
        flags = mmap.MAP_PRIVATE if is_private else mmap.MAP_SHARED
        mapping = _Mapping(_libc.map_writable(self.fd, size, flags), size)
        return tensors.array_at(mapping.address, (size,), np.dtype("u1"), mapping, writable=True)


class _Mapping:
    def __init__(self, address: int, size: int) -> None:
        self.address = address
        Finalizer(self, _libc.unmap, address, size)
