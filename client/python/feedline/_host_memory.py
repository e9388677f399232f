"""The daemon's host slots as this process maps them: read-only, and writable without a copy.

Each slot has a shared, read-only mapping, and a private one. A page of the private mapping shows
what the daemon writes, until this process writes to it. The kernel then gives the process a copy of
that page, which nobody else sees. Once the writer has dropped its array, the kernel's pagemap says
which pages were copied, and discarding those makes the mapping fit for the slot's next batch.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import dataclasses
import functools
import mmap
import os
import sys
import threading
import weakref
from collections.abc import Callable, Hashable
from mmap import PAGESIZE

from feedline import _libc
from feedline._finalizer import Finalizer
from feedline.errors import Error

_PAGEMAP = "/proc/self/pagemap"
# A page's entry there has 8 bytes. These flags are in its most significant byte.
_PRESENT, _SWAPPED, _OF_A_FILE = 0x80, 0x40, 0x20
_FLAGS_OFFSET = 7 if sys.byteorder == "little" else 0
_IS_WRITTEN = bytes(
    bool(flags & (_PRESENT | _SWAPPED)) and not flags & _OF_A_FILE for flags in range(256)
)

# The fault for a written page costs about three times as much as copying that page. So after a
# trainer has written more than this share of an output, it gets copies of that output for a while.
_MOST_WRITTEN_SHARE = 0.25
_COPIES_AFTER_WRITES = 256


def _written_pages(address: int, size: int) -> bytes:
    """Returns a byte for each page of a private mapping: 1 if the page was copied, or else 0."""
    pages = -(-size // PAGESIZE)
    # A descriptor that stayed open would describe the parent in a forked child.
    fd = os.open(_PAGEMAP, os.O_RDONLY)
    try:
        data = os.pread(fd, 8 * pages, 8 * (address // PAGESIZE))
    finally:
        os.close(fd)
    if len(data) != 8 * pages:
        raise Error("the pagemap is cut short")
    return data[_FLAGS_OFFSET::8].translate(_IS_WRITTEN)


@functools.cache
def _private_mappings_work() -> bool:
    """Tries what this module needs of the kernel. A sandbox may lack the pagemap, or fake it."""
    with contextlib.suppress(OSError, Error), contextlib.ExitStack() as stack:
        fd, size = _libc.memfd_create("feedline-probe"), 3 * PAGESIZE
        stack.callback(os.close, fd)
        os.ftruncate(fd, size)
        shared = stack.enter_context(mmap.mmap(fd, size))
        private = stack.enter_context(mmap.mmap(fd, size, mmap.MAP_PRIVATE))
        address = ctypes.addressof(ctypes.c_char.from_buffer(private))
        seen = [list(private[::PAGESIZE])]
        private[PAGESIZE] = 9
        shared[::PAGESIZE] = bytes([1, 2, 3])
        seen.append(list(private[::PAGESIZE]))
        written = list(_written_pages(address, size))
        _libc.discard_writes(address + PAGESIZE, PAGESIZE)
        seen.append(list(private[::PAGESIZE]))
        return written == [0, 1, 0] and seen == [[0, 0, 0], [1, 9, 3], [1, 2, 3]]
    return False


class _PrivateMapping:
    """A copy-on-write mapping of a slot, which one array at a time may use.

    It is unmapped for good if anything leaves a doubt that it shows the slot. Garbage collection
    gives it back on any thread and at any moment, so nothing ever waits for its lock.
    """

    def __init__(self, fd: int, size: int) -> None:
        # It starts read-only, so that it counts as committed memory only if it is used.
        self.address = _libc.map_private(fd, size)
        self._size = size
        self._is_writable = False
        self._in_use = threading.Lock()
        self._unmap = Finalizer(self, _libc.unmap, self.address, size)

    def take(self) -> bool:
        """Returns whether the caller may use the mapping. If so, it must call `give_back`."""
        if not self._in_use.acquire(blocking=False):
            return False
        with contextlib.suppress(OSError, Error):
            if not self._is_writable:
                _libc.make_writable(self.address, self._size)
                self._is_writable = True
            # mlockall copies every page of a writable mapping, even while no array uses it.
            if not _written_pages(self.address, PAGESIZE)[0]:
                return True
        self._unmap()
        return False

    def give_back(self, size: int) -> float:
        """Discards the writes to the first `size` bytes. Returns the share of pages written."""
        try:
            written = _written_pages(self.address, size)
            end = 0
            while (start := written.find(1, end)) >= 0:
                end = written.find(0, start)
                end = len(written) if end < 0 else end
                _libc.discard_writes(self.address + start * PAGESIZE, (end - start) * PAGESIZE)
        except (OSError, Error):
            self._unmap()
            return 1
        self._in_use.release()
        return written.count(1) / len(written)


class MappedSlot:
    """A host slot, which stays mapped for as long as this object lives."""

    def __init__(self, fd: int, size: int, *, with_private: bool) -> None:
        """The caller still owns `fd`. Keeping it, to map more later, would use up descriptors."""
        self.address = _libc.map_read_only(fd, size)
        self.size = size
        self._finalizer = Finalizer(self, _libc.unmap, self.address, size)
        self.private: _PrivateMapping | None = None
        if with_private:
            with contextlib.suppress(Error):
                self.private = _PrivateMapping(fd, size)

    def take_over_unmapping(self) -> Callable[[], None]:
        """Returns the function that unmaps the read-only mapping, which the caller must now run."""
        self._finalizer.detach()
        return functools.partial(_libc.unmap, self.address, self.size)


class _Loan:
    """The use of a private mapping, which ends when this object dies."""

    def __init__(self, address: int) -> None:
        self.address = address


class Lender:
    """Decides which of one stream's outputs get a private mapping. The others must be copied."""

    def __init__(self, most_batches: int) -> None:
        """A trainer that keeps more than `most_batches` gets copies, which hold no lease."""
        self._most_batches = most_batches
        self._leases: weakref.WeakSet[object] = weakref.WeakSet()
        self._copies_left: collections.Counter[Hashable] = collections.Counter()

    def lend(self, output: SharedOutput, size: int) -> _Loan | None:
        if self._copies_left[output.kind] > 0:
            self._copies_left[output.kind] -= 1
            return None
        if output.lease not in self._leases and len(self._leases) >= self._most_batches:
            return None
        mapping = output.slot.private
        if mapping is None or not _private_mappings_work() or not mapping.take():
            return None
        self._leases.add(output.lease)
        loan = _Loan(mapping.address)
        # The finalizer holds `output`, so the lease lasts until the mapping has been reset.
        Finalizer(loan, self._take_back, output, mapping, size)
        return loan

    def _take_back(self, output: SharedOutput, mapping: _PrivateMapping, size: int) -> None:
        if mapping.give_back(size) > _MOST_WRITTEN_SHARE:
            self._copies_left[output.kind] = _COPIES_AFTER_WRITES


@dataclasses.dataclass(frozen=True)
class SharedOutput:
    """An output at the start of a slot. The daemon leaves the slot alone while `lease` lives."""

    slot: MappedSlot
    lease: object
    lender: Lender
    kind: Hashable  # This is the same for one output of the pipeline in all batches.

    def borrow(self, size: int) -> _Loan | None:
        """Returns the owner of a private, writable view of `size` bytes, or None."""
        return self.lender.lend(self, size)
