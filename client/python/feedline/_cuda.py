"""The client's side of GPU batches, through the driver API of cuda-bindings."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import dataclasses
import functools
import importlib
import os
import weakref
from collections.abc import Iterator
from typing import Any

from feedline.errors import Error

LEGACY_STREAM = 1  # In CUDA and in DLPack alike.
_SMALLEST_BLOCK = 4096
_MOST_SPARE_BLOCKS = 16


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


@dataclasses.dataclass(eq=False)
class _Block:
    """Device memory, and events behind the work that last used it."""

    address: int
    size: int
    events: list[Any] = dataclasses.field(default_factory=list)

    def is_idle(self) -> bool:
        return not any(_driver().cuEventQuery(event)[0] for event in self.events)

    def drop_events(self) -> None:
        while self.events:
            _call("cuEventSynchronize", self.events[-1])
            _call("cuEventDestroy", self.events.pop())


class DeviceMemory:
    """This process's own GPU memory. Add each stream whose work uses it to `streams`."""

    def __init__(self, gpu: Gpu, block: _Block) -> None:
        self.gpu = gpu
        self.address = block.address
        self.streams = {LEGACY_STREAM}
        weakref.finalize(self, gpu.recycle, block, self.streams).atexit = False

    def download(self, host_address: int, offset: int, size: int) -> None:
        if size:
            with self.gpu.current():
                _call("cuMemcpyDtoH", host_address, self.address + offset, size)


class Gpu:
    """One stream's use of one GPU, in its primary context."""

    def __init__(self, device_id: int) -> None:
        device = _call("cuDeviceGet", device_id, failure=f"the pipeline needs GPU {device_id}")
        self.device_id = device_id
        self.uuid = bytes(_call("cuDeviceGetUuid", device).bytes)
        self._pid = os.getpid()
        # Never released: batches outlive us, and the process's other libraries share it.
        self._context = _call("cuDevicePrimaryCtxRetain", device)
        self._slots: dict[int, int] = {}
        self._closers: dict[int, contextlib.ExitStack] = {}
        # Blocks are reused, because freeing one makes the host wait for the GPU. Garbage collection
        # adds to this on any thread, so only a deque's atomic operations touch it.
        self._spare: collections.deque[_Block] = collections.deque()
        self._most_spare = _MOST_SPARE_BLOCKS
        driver = _driver()
        with self.current():
            self._stream = _call("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
            self._copied = _call("cuEventCreate", driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Makes our context current, and then gives the thread back its own."""
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent")

    def import_slot(self, slot: int, handle: bytes) -> None:
        driver = _driver()
        native = driver.CUipcMemHandle()
        ctypes.memmove(native.getPtr(), handle.ljust(64), 64)
        flags = driver.CUipcMem_flags.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS
        failure = "cannot map the daemon's GPU memory (try its --gpu-sharing descriptors)"
        with self.current():
            self._slots[slot] = int(_call("cuIpcOpenMemHandle", native, flags, failure=failure))
        self._closers[slot] = contextlib.ExitStack()
        self._closers[slot].callback(driver.cuIpcCloseMemHandle, self._slots[slot])

    def map_slot(self, slot: int, fd: int, size: int) -> None:
        """For one that came as a descriptor, which stays the caller's."""
        driver = _driver()
        kind = driver.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
        access = driver.CUmemAccessDesc()
        access.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        access.location.id = self.device_id
        access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READ
        call = functools.partial(_call, failure="cannot map the daemon's GPU memory")
        with self.current(), contextlib.ExitStack() as undo:
            handle = call("cuMemImportFromShareableHandle", fd, kind)
            undo.callback(driver.cuMemRelease, handle)
            address = call("cuMemAddressReserve", size, 0, 0, 0)
            undo.callback(driver.cuMemAddressFree, address, size)
            call("cuMemMap", address, size, 0, handle, 0)
            undo.callback(driver.cuMemUnmap, address, size)
            call("cuMemSetAccess", address, size, [access], 1)
            self._slots[slot], self._closers[slot] = int(address), undo.pop_all()

    def forget(self, slot: int) -> None:
        if self._slots.pop(slot, None) is not None:
            with self.current():
                self._closers.pop(slot).close()  # Its calls fail if the daemon died.

    def copy_out(self, slot: int, size: int) -> DeviceMemory:
        """A slot dies with the daemon, so batches are copied out. The copy is done on return."""
        with self.current():
            memory = DeviceMemory(self, self._take(size))
            if size:
                _call("cuMemcpyDtoDAsync", memory.address, self._slots[slot], size, self._stream)
            _call("cuEventRecord", self._copied, self._stream)
            _call("cuEventSynchronize", self._copied)
        return memory

    def recycle(self, block: _Block, streams: set[int]) -> None:
        """The user has let go of the block, but kernels on `streams` may still be using it."""
        if os.getpid() != self._pid:
            return
        with self.current():
            flags = _driver().CUevent_flags.CU_EVENT_DISABLE_TIMING
            for stream in streams:
                block.events.append(_call("cuEventCreate", flags))
                _call("cuEventRecord", block.events[-1], stream)
            self._spare.append(block)
            self._free_excess()

    def close(self) -> None:
        for slot in list(self._slots):
            self.forget(slot)
        self._most_spare = 0
        with self.current():
            _call("cuEventDestroy", self._copied)
            _call("cuStreamDestroy", self._stream)
            self._free_excess()

    def _take(self, size: int) -> _Block:
        with contextlib.suppress(IndexError):
            for _ in range(len(self._spare)):
                block = self._spare.popleft()
                if size <= block.size <= 4 * (size + _SMALLEST_BLOCK) and block.is_idle():
                    block.drop_events()
                    return block
                self._spare.append(block)
        size += size // 8 + _SMALLEST_BLOCK
        address = _call("cuMemAlloc", size, failure="cannot allocate a batch on the GPU")
        return _Block(int(address), size)

    def _free_excess(self) -> None:
        with contextlib.suppress(IndexError):
            while len(self._spare) > self._most_spare:
                block = self._spare.popleft()
                block.drop_events()
                _call("cuMemFree", block.address)
