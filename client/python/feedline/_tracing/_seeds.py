"""Derives separate seeds from one, because operators with equal seeds draw equal numbers."""

import zlib


def derive(seed: int | None, purpose: str) -> int | None:
    """Returns the seed for the draw that `purpose` names, or None if no seed was given."""
    return None if seed is None or seed < 0 else zlib.crc32(f"{seed}/{purpose}".encode()) >> 1
