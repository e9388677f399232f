"""Runs a program under a seccomp filter that imitates one flaw of a sandbox's kernel.

Usage: lax_kernel.py FLAW PROGRAM [ARGUMENT...]
"""

import ctypes
import errno
import os
import platform
import struct
import sys

CALLS = {
    "x86_64": {"fcntl": 72, "getsockopt": 55, "epoll_ctl": 233},
    "aarch64": {"fcntl": 25, "getsockopt": 209, "epoll_ctl": 21},
}
F_ADD_SEALS, SO_PEERGROUPS, EPOLL_CTL_MOD = 1033, 59, 3
SEALS_OF_A_SLOT = 0x17  # These are F_SEAL_SEAL, _SHRINK, _GROW and _FUTURE_WRITE.
# Each flaw has a system call, the place and the value of the argument that selects it, and the
# errno that it gets. With 0 for that, the call succeeds without doing anything.
FLAWS = {
    "seals": ("fcntl", 1, F_ADD_SEALS, 0),
    "no_write_seal": ("fcntl", 2, SEALS_OF_A_SLOT, errno.EINVAL),
    "groups": ("getsockopt", 2, SO_PEERGROUPS, errno.ENOPROTOOPT),
    "epoll": ("epoll_ctl", 1, EPOLL_CTL_MOD, 0),
}
# These are the instructions and results of a filter, and the options of prctl. See seccomp(2).
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, ERRNO = 0x7FFF0000, 0x00050000
SET_NO_NEW_PRIVS, SET_SECCOMP, MODE_FILTER = 38, 22, 2


def install(call: str, place: int, value: int, error: int) -> None:
    instructions = [
        (LOAD, 0, 0, 0),
        (JUMP_IF_EQUAL, 0, 3, CALLS[platform.machine()][call]),
        (LOAD, 0, 0, 16 + 8 * place),
        (JUMP_IF_EQUAL, 0, 1, value),
        (RETURN, 0, 0, ERRNO | error),
        (RETURN, 0, 0, ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    if prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 or prctl(SET_SECCOMP, MODE_FILTER, program) != 0:
        raise OSError(ctypes.get_errno(), "cannot install the filter")


if __name__ == "__main__":
    install(*FLAWS[sys.argv[1]])
    os.execv(sys.argv[2], sys.argv[2:])
