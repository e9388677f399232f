"""The daemon's GPU slots as this process maps them, and the copies that it makes of them."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Callable

from feedline import _cuda
from feedline._cuda import _call, _driver
from feedline._gpu_memory import Allocator, FrameworkMemory, Pool, PooledMemory
from feedline.errors import Error


class Gpu:
    """Maps and copies one connection's slots on one GPU. Only one thread at a time may use it."""

    def __init__(self, device_id: int, get_allocator: Callable[[], Allocator | None]) -> None:
        self.device = _cuda.open_device(device_id)
        self._get_allocator = get_allocator
        self._pool = Pool(self.device)
        self._slots: dict[int, int] = {}
        self._closers: dict[int, contextlib.ExitStack] = {}

    def import_slot(self, slot: int, handle: bytes) -> None:
        """Maps a slot that the daemon sent as a CUDA IPC handle."""
        driver = _driver()
        native = driver.CUipcMemHandle()
        ctypes.memmove(native.getPtr(), handle.ljust(64), 64)
        flags = driver.CUipcMem_flags.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS
        failure = "cannot map the daemon's GPU memory (try its --gpu-sharing descriptors)"
        with self.device.current():
            self._slots[slot] = int(_call("cuIpcOpenMemHandle", native, flags, failure=failure))
        self._closers[slot] = contextlib.ExitStack()
        self._closers[slot].callback(driver.cuIpcCloseMemHandle, self._slots[slot])

    def map_slot(self, slot: int, fd: int, size: int) -> None:
        """Maps a slot that the daemon sent as a file descriptor. The caller still owns `fd`."""
        driver = _driver()
        kind = driver.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
        access = driver.CUmemAccessDesc()
        access.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        access.location.id = self.device.device_id
        access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READ
        call = functools.partial(_call, failure="cannot map the daemon's GPU memory")
        with self.device.current(), contextlib.ExitStack() as undo:
            handle = call("cuMemImportFromShareableHandle", fd, kind)
            undo.callback(driver.cuMemRelease, handle)
            address = call("cuMemAddressReserve", size, 0, 0, 0)
            undo.callback(driver.cuMemAddressFree, address, size)
            call("cuMemMap", address, size, 0, handle, 0)
            undo.callback(driver.cuMemUnmap, address, size)
            call("cuMemSetAccess", address, size, [access], 1)
            self._slots[slot], self._closers[slot] = int(address), undo.pop_all()

    def forget(self, slot: int) -> None:
        """Unmaps a slot, once the queued copies have finished."""
        if self._slots.pop(slot, None) is None:
            return
        # These calls may fail if the daemon has died.
        with self.device.current(), self._closers.pop(slot), contextlib.suppress(Error):
            _cuda.Event(self.device.copy_stream).wait()  # A copy may still be reading the slot.

    def start_copy(self, slot: int, size: int) -> PooledMemory | FrameworkMemory:
        """Queues a copy of the slot into memory that this process owns, and returns that."""
        pool, allocator, stream = self._pool, self._get_allocator(), self.device.copy_stream
        with self.device.current():
            memory = (
                FrameworkMemory(pool, size, allocator) if allocator else PooledMemory(pool, size)
            )
            if size:
                _call("cuMemcpyDtoDAsync", memory.address, self._slots[slot], size, stream)
        return memory

    def mark_copies(self) -> Callable[[], None]:
        """Returns a function that waits for the copies so far. Call it once, on any thread."""
        with self.device.current():
            event = _cuda.Event(self.device.copy_stream)

        def wait() -> None:
            with self.device.current():
                event.wait()

        return wait

    def close(self) -> None:
        for slot in list(self._slots):
            self.forget(slot)
        self._pool.close()
