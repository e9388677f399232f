"""Equal seeds draw alike, so a function with one seed and several draws derives one for each."""

import zlib


def derive(seed: int | None, purpose: str) -> int | None:
    return None if seed is None or seed < 0 else zlib.crc32(f"{seed}/{purpose}".encode()) >> 1
