"""The client's side of one Stream call: mapping slots, leasing batches and granting credits."""

from __future__ import annotations

import collections
import contextlib
import math
import mmap
import os
import queue
import weakref
from typing import Any

import grpc
import numpy as np
import numpy.typing as npt

from feedline import _connection, _cuda, tensors
from feedline._feeder import Feeder
from feedline.errors import Error
from feedline.v1 import graph_pb2, service_pb2

# Copying so little is free, and labels kept for a whole epoch then hold no lease.
_ALWAYS_COPY_BYTES = 64 << 10


class _Lease:
    """Lives for as long as any view of a batch's shared memory does."""


class Stream:
    """After any method raises, the stream can only be closed."""

    def __init__(
        self, address: str | None, pipeline: graph_pb2.Pipeline, folder: str, feeder: Feeder
    ) -> None:
        self._feeder = feeder
        self._fed = 0  # Feeds whose batches have not arrived.
        self._connection = _connection.Connection(address)
        self._mappings: dict[int, npt.NDArray[np.uint8]] = {}
        # Garbage collection appends to this, on any thread and at any moment.
        self._returned: collections.deque[int] = collections.deque()
        self._released: list[int] = []  # Not yet sent.
        self._leased = 0
        try:
            opened = self._open(pipeline, folder)
        except BaseException:
            self.close()
            raise
        self.info = opened.info
        self.cursor = opened.cursor  # Where the next batch starts.
        # Held back until a batch is asked for, since a seek often comes first.
        self._unsent_credits = self.prefetch = opened.prefetch
        self._lease_quota = opened.lease_quota

    def _open(self, pipeline: graph_pb2.Pipeline, folder: str) -> service_pb2.Opened:
        request = service_pb2.Open(
            protocol_version=_connection.PROTOCOL_VERSION,
            token=self._connection.token,
            pipeline=pipeline,
            working_directory=os.fsencode(folder),
            source_types=self._feeder.types(),
        )
        self._gpu: _cuda.Gpu | None = None
        if any(
            o.device == graph_pb2.DEVICE_MIXED or o.type == "to_gpu" for o in pipeline.operators
        ):
            self._gpu = _cuda.Gpu(pipeline.device_id)
            # Before the side socket closes, which tells the daemon that it may free the slots.
            self._connection.resources.callback(self._gpu.close)
            request.gpu_uuid = self._gpu.uuid
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._connection.resources.callback(self._requests.put, b"")
        self._responses = self._connection.stream(iter(self._requests.get, b""))
        self._send(service_pb2.StreamRequest(open=request))
        return self._receive().opened

    def close(self) -> None:
        self._connection.close()
        self._mappings.clear()

    def seek(self, cursor: service_pb2.Cursor) -> Error | None:
        """Returns the daemon's objection, if it has one."""
        self._send(service_pb2.StreamRequest(seek=cursor))
        while not (response := self._receive()).HasField("moved"):
            self._update_slots(response.batch)
            self._released.append(response.batch.id)
            self._unsent_credits += 1
        self._fed = 0
        moved = response.moved
        self.cursor = moved.cursor
        return _connection.to_exception(moved.error, Error) if moved.HasField("error") else None

    def next(self) -> tuple[service_pb2.Batch, list[tensors.TensorList]]:
        ready = self._feeder.ready
        while self._fed < min(len(ready), self.prefetch):
            self._connection.send_descriptor(ready[self._fed].fd)
            self._send(service_pb2.StreamRequest(feed=ready[self._fed].message))
            self._fed += 1
        if self._unsent_credits:
            self._send_flow()
        message = self._receive().batch
        self._update_slots(message)
        outputs = self._unpack(message)
        if self._gpu is not None:
            # GPU slots die with the daemon, so a copy counts only if the daemon outlived it.
            self._connection.check_alive()
        self._unsent_credits += 1
        self._send_flow()
        if self._fed:
            ready.popleft()
            self._fed -= 1
        self.cursor = message.next
        return message, outputs

    def _send(self, request: service_pb2.StreamRequest) -> None:
        self._requests.put(request.SerializeToString())

    def _receive(self) -> service_pb2.StreamResponse:
        try:
            response = service_pb2.StreamResponse.FromString(next(self._responses))
        except grpc.RpcError as error:
            raise self._connection.failure(error) from None
        except StopIteration:
            raise self._connection.failure() from None
        if response.HasField("error"):
            raise _connection.to_exception(response.error, Error)
        if self._gpu is not None:
            self._connection.check_alive()  # Before touching its memory.
        return response

    def _update_slots(self, message: service_pb2.Batch) -> None:
        for retired in message.retired_slots:
            if self._mappings.pop(retired, None) is None and self._gpu is not None:
                self._gpu.forget(retired)
        on_host = [slot for slot in message.new_slots if not slot.cuda_handle]
        with contextlib.ExitStack() as closing:
            fds = self._connection.receive_descriptors() if on_host else []
            for fd in fds:
                closing.callback(os.close, fd)
            for slot, fd in zip(on_host, fds, strict=True):
                memory = mmap.mmap(fd, slot.size, access=mmap.ACCESS_READ)
                self._mappings[slot.id] = np.frombuffer(memory, np.uint8)
        for slot in message.new_slots:
            if slot.cuda_handle and self._gpu is not None:
                self._gpu.import_slot(slot.id, slot.cuda_handle)

    def _unpack(self, message: service_pb2.Batch) -> list[tensors.TensorList]:
        self._collect_returns()
        may_lease = self._leased < self._lease_quota
        self._leased += 1
        lease = _Lease()
        weakref.finalize(lease, self._returned.append, message.id)

        outputs: list[tensors.TensorList] = []
        for data, info in zip(message.outputs, self.info.outputs, strict=False):
            shapes = _shapes(data, len(info.shape), len(message.indices))
            dtype = np.dtype(info.dtype)
            count = sum(map(math.prod, shapes))
            size = count * dtype.itemsize
            if info.on_gpu and self._gpu is not None:
                memory = self._gpu.copy_out(data.slot, size)
                outputs.append(tensors.TensorListGPU(memory, dtype, shapes, info.layout))
                continue
            mapping = self._mappings[data.slot]
            flat: npt.NDArray[Any]
            if may_lease and size > _ALWAYS_COPY_BYTES:
                owners = (mapping, lease)
                flat = tensors.array_at(
                    mapping.ctypes.data, (count,), dtype, owners, writable=False
                )
            else:
                flat = mapping[:size].copy().view(dtype)
            outputs.append(tensors.TensorListCPU(flat, shapes, info.layout))
        return outputs

    def _collect_returns(self) -> None:
        while self._returned:
            self._released.append(self._returned.popleft())
            self._leased -= 1

    def _send_flow(self) -> None:
        self._collect_returns()
        flow = service_pb2.Flow(credits=self._unsent_credits, released=self._released)
        self._send(service_pb2.StreamRequest(flow=flow))
        self._unsent_credits = 0
        self._released.clear()


def _shapes(data: service_pb2.OutputData, rank: int, samples: int) -> list[tuple[int, ...]]:
    extents = tuple(data.extents)
    if len(extents) == rank:
        return [extents] * samples
    return [extents[start : start + rank] for start in range(0, len(extents), rank)]
