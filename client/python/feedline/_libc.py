"""System calls that Python's own modules lack, or offer in a form that does not suit us."""

from __future__ import annotations

import ctypes
import mmap
import os
import signal

from feedline.errors import Error

_MFD_CLOEXEC = 1

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.mprotect.argtypes = _libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def _checked(result: int, failure: str) -> int:
    if result == -1:
        raise Error(f"{failure}: {os.strerror(ctypes.get_errno())}")
    return result


def memfd_create(name: str) -> int:
    """Returns the descriptor of a new file in memory.

    A Python that was built against an old glibc, as conda-forge's is, has no os.memfd_create.
    """
    return _checked(_libc.memfd_create(name.encode(), _MFD_CLOEXEC), "cannot store a fed batch")


def map_read_only(fd: int, size: int) -> int:
    """Maps a file and returns the address. Python's mmap would keep a descriptor open for it."""
    address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, fd, 0)
    return _checked(address, "cannot map a batch")


def map_private(fd: int, size: int) -> int:
    """Maps a file so that writes stay in this process. Call `make_writable` before the first."""
    address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_PRIVATE, fd, 0)
    return _checked(address, "cannot map a batch")


def make_writable(address: int, size: int) -> None:
    result = _libc.mprotect(address, size, mmap.PROT_READ | mmap.PROT_WRITE)
    _checked(result, "cannot make a batch writable")


def discard_writes(address: int, size: int) -> None:
    """Makes these pages of a private mapping show the file again. It fails for locked pages."""
    _checked(_libc.madvise(address, size, mmap.MADV_DONTNEED), "cannot reset a batch")


def unmap(address: int, size: int) -> None:
    _libc.munmap(address, size)


def map_writable(fd: int, size: int, flags: int) -> int:
    address = _libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, fd, 0)
    return _checked(address, "cannot map a worker's data")


def die_with_parent() -> None:
    """Has the kernel kill this process when the thread that forked it ends."""
    pr_set_pdeathsig = 1
    _checked(_libc.prctl(pr_set_pdeathsig, ctypes.c_ulong(signal.SIGKILL)), "cannot watch a parent")
