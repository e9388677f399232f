"""Finds out when JAX has finished reading GPU memory that it took through DLPack.

JAX lets go of an array as soon as the computations that read it are queued, and it queues them on
a stream that it never names to DLPack. But each device runs its computations in order, so they
have all finished once the result of a later one is ready.
"""

from __future__ import annotations

import functools
import importlib
import inspect
from typing import Any, Protocol

import numpy as np


class Fence(Protocol):
    def is_ready(self) -> bool: ...


def is_the_caller() -> bool:
    """Returns whether the nearest caller outside this package is JAX. DLPack does not say."""
    frame = inspect.currentframe()
    while frame is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package != "feedline":
            return bool(package == "jax")
        frame = frame.f_back
    return False


def new_fence(device_id: int, platform: str = "cuda") -> Fence:
    """Queues a trivial computation behind all that JAX has queued on that device."""
    jax = importlib.import_module("jax")
    # This runs the computation now, even if the caller is being traced.
    with jax.ensure_compile_time_eval():
        increment, operand = _trivial_computation(device_id, platform)
        fence: Fence = increment(operand)
    return fence


@functools.cache
def _trivial_computation(device_id: int, platform: str) -> tuple[Any, Any]:
    jax = importlib.import_module("jax")
    device = next(
        d for d in jax.local_devices(backend=platform) if d.local_hardware_id == device_id
    )
    operand = jax.device_put(np.int32(0), device)
    return jax.jit(lambda x: x + 1).lower(operand).compile(), operand
