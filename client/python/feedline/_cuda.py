"""Wraps the CUDA driver through cuda-bindings: a GPU's context, a stream for copies, and events."""

from __future__ import annotations

import contextlib
import functools
import importlib
import threading
from collections.abc import Iterator
from typing import Any

from feedline.errors import Error

LEGACY_STREAM = 1  # CUDA and DLPack both give the legacy default stream this number.


class _ThreadRole(threading.local):
    is_ours = False  # This is true on the threads that the client starts.


this_thread = _ThreadRole()


@functools.cache
def _driver() -> Any:
    try:
        driver = importlib.import_module("cuda.bindings.driver")
    except ImportError:
        raise Error(
            "the pipeline needs a GPU, which needs the Python package cuda-bindings"
        ) from None
    try:
        (result,) = driver.cuInit(0)
    except RuntimeError as error:
        reason = str(error).splitlines()[0]
        raise Error(f"the pipeline needs a GPU, but there is no NVIDIA driver: {reason}") from None
    if result:
        raise Error(f"the pipeline needs a GPU, but CUDA does not start: {result.name}")
    return driver


def _call(function: str, *args: object, failure: str = "") -> Any:
    result, *values = getattr(_driver(), function)(*args)
    if result:
        raise Error(f"{failure or function + ' failed'}: {result.name}")
    return values[0] if values else None


class Device:
    """One GPU, in the primary context that the process's other libraries use too.

    Any thread may use it. It is never released, because batches outlive their pipelines, and
    PyTorch files its cached memory under the stream that the memory was allocated for.
    """

    def __init__(self, device_id: int) -> None:
        device = _call("cuDeviceGet", device_id, failure=f"the pipeline needs GPU {device_id}")
        self.device_id = device_id
        # In cuda-bindings 12, only the second version tells MIG instances apart.
        version = "_v2" if hasattr(_driver(), "cuDeviceGetUuid_v2") else ""
        self.uuid = bytes(_call(f"cuDeviceGetUuid{version}", device).bytes)
        self._context = _call("cuDevicePrimaryCtxRetain", device)
        with self.current():
            flags = _driver().CUstream_flags.CU_STREAM_NON_BLOCKING
            self.copy_stream = int(_call("cuStreamCreate", flags))

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Prepares the thread for our CUDA calls, and then restores its context and capture mode.

        In the default mode, allocating or waiting on any thread would invalidate a CUDA graph that
        the trainer is capturing. The relaxed mode tells CUDA that these calls are no part of it.
        """
        relaxed = _driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        _call("cuCtxPushCurrent", self._context)
        try:
            mode = _exchange_capture_mode(relaxed)
            try:
                yield
            finally:
                _exchange_capture_mode(mode)
        finally:
            _call("cuCtxPopCurrent")


open_device = functools.cache(Device)


def _exchange_capture_mode(mode: Any) -> Any:
    return _call("cuThreadExchangeStreamCaptureMode", mode)


# Everything below must be called inside `Device.current`.


def is_captured(stream: int) -> bool:
    """Returns whether an event on `stream` would now join a graph's capture, or invalidate one."""
    # For the legacy stream, the call fails while a stream that it would wait for is captured.
    result, status = _driver().cuStreamIsCapturing(stream)
    return bool(result or status)


class Event:
    """Marks the work that `stream` has queued so far. `wait` must be called once, to destroy it."""

    def __init__(self, stream: int) -> None:
        flags = _driver().CUevent_flags
        # Without the second flag, waiting spins a core.
        self._handle = _call(
            "cuEventCreate", flags.CU_EVENT_DISABLE_TIMING | flags.CU_EVENT_BLOCKING_SYNC
        )
        _call("cuEventRecord", self._handle, stream)

    def is_ready(self) -> bool:
        return not _driver().cuEventQuery(self._handle)[0]

    def hold_back(self, stream: int) -> None:
        """Makes the work that `stream` gets from now on wait for the event. The host goes on."""
        _call("cuStreamWaitEvent", stream, self._handle, 0)

    def wait(self) -> None:
        try:
            _call("cuEventSynchronize", self._handle)
        finally:
            _driver().cuEventDestroy(self._handle)
