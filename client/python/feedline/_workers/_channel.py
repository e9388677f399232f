"""Messages between two processes. Each is a Python value, with a file or without one."""

from __future__ import annotations

import os
import socket
from typing import Any

import numpy as np

from feedline._workers import _parcel
from feedline._workers._memory import MemoryFile
from feedline.errors import Error

# A larger value travels in a memfd. So the few messages that are ever under way fit into the
# socket's buffer, and sending never waits for the other side.
_MOST_INLINE_BYTES = 16 << 10


def socket_pair() -> tuple[socket.socket, socket.socket]:
    ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    for end in ends:
        end.setblocking(True)  # The user may have set a default timeout.
    return ends


def send(channel: socket.socket, value: object, fd: int | None = None) -> None:
    """Raises ConnectionError if the other side has gone."""
    pieces = _parcel.pack(value)
    fds = [] if fd is None else [fd]
    if _parcel.size_of(pieces) <= _MOST_INLINE_BYTES:
        socket.send_fds(channel, [b"".join(pieces)], fds)
    else:
        spilled = MemoryFile.holding(pieces)
        socket.send_fds(channel, [b"\0"], [*fds, spilled.fd])


def receive(channel: socket.socket) -> tuple[Any, MemoryFile | None]:
    """Raises ConnectionError if the other side has gone."""
    data, fds, flags, _ = socket.recv_fds(channel, _MOST_INLINE_BYTES, 2)
    files = [MemoryFile(fd) for fd in fds]
    for fd in fds:
        os.set_inheritable(fd, False)
    if flags & socket.MSG_CTRUNC:
        raise Error("cannot receive a worker's data: this process has too many open files")
    if not data:
        raise ConnectionResetError
    is_spilled = len(data) == 1
    parcel = (
        files.pop().map(is_private=False) if is_spilled else np.frombuffer(bytearray(data), "u1")
    )
    return _parcel.unpack(parcel), files[0] if files else None
