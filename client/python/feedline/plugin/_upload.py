"""Uploads a host output to a GPU, straight from its slot. Nothing here depends on a framework.

The slot's shared, read-only mapping is registered with the driver, so that the GPU can read it by
itself. The private mapping would not do, because pinning it would copy every page.
"""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import threading
import weakref
from collections.abc import Callable

from feedline import _cuda
from feedline._cuda import _call, _driver
from feedline._finalizer import Finalizer
from feedline._host_memory import MappedSlot
from feedline.errors import Error
from feedline.tensors import TensorListCPU

# These slots have been registered, or the driver has refused them.
_offered: weakref.WeakSet[MappedSlot] = weakref.WeakSet()
_offering = threading.Lock()


def upload(output: TensorListCPU, gpu: _cuda.Device, address: int, stream: int) -> None:
    """Starts to copy all of the output's elements to `address`, and makes `stream` wait for that.

    The copy runs on the GPU's copy stream, and so overlaps the work that `stream` already has. The
    output, and with it the lease, is kept until the copy has finished.
    """
    source = output._flat
    if not source.nbytes:
        return
    with gpu.current():
        if output._shared is not None:
            _register(output._shared.slot, gpu)
        # The driver stages memory that is not registered through a pinned buffer of its own.
        _call("cuMemcpyHtoDAsync", address, source.ctypes.data, source.nbytes, gpu.copy_stream)
        event = _cuda.Event(gpu.copy_stream)
        if _cuda.is_captured(stream):
            event.wait()  # A captured stream may not wait for work outside its capture.
            return
        try:
            event.hold_back(stream)
        finally:
            _unfinished(gpu).put((event, output))


def _register(slot: MappedSlot, gpu: _cuda.Device) -> None:
    """Offers a slot to the driver, once for all GPUs. The device must be current."""
    with _offering:
        if slot in _offered:
            return
        _offered.add(slot)
        driver = _driver()
        flags = driver.CU_MEMHOSTREGISTER_PORTABLE | driver.CU_MEMHOSTREGISTER_READ_ONLY
        (refusal,) = driver.cuMemHostRegister(slot.address, slot.size, flags)
        if not refusal:
            arguments = (os.getpid(), gpu, slot.address, slot.take_over_unmapping())
            Finalizer(slot, _unregister, *arguments)


def _unregister(pid: int, gpu: _cuda.Device, address: int, unmap: Callable[[], None]) -> None:
    """Unmaps a slot only after the driver has let go of it.

    Otherwise the driver would take the next memory at that address for the slot's old pages.
    """
    if os.getpid() != pid:
        return  # A forked child may not call CUDA.
    with contextlib.suppress(Error), gpu.current():
        _call("cuMemHostUnregister", address)
        unmap()


@functools.cache
def _unfinished(gpu: _cuda.Device) -> queue.SimpleQueue[tuple[_cuda.Event, TensorListCPU]]:
    """Returns the queue of a thread that keeps each output until its event has completed."""
    uploads: queue.SimpleQueue[tuple[_cuda.Event, TensorListCPU]] = queue.SimpleQueue()

    def run() -> None:
        _cuda.this_thread.is_ours = True
        while True:
            event, output = uploads.get()
            # A failure here is fatal to the context, so the trainer's next CUDA call reports it.
            with contextlib.suppress(Error), gpu.current():
                event.wait()
            del output

    threading.Thread(target=run, name="feedline-uploads", daemon=True).start()
    return uploads
