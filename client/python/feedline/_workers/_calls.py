"""A worker's side of the daemon's calls. See Call and Answer in service.proto."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from feedline import types
from feedline._tracing import _values
from feedline._workers._memory import MemoryFile
from feedline._workers._parcel import Piece
from feedline.v1 import service_pb2

Array: TypeAlias = npt.NDArray[Any]


def to_array(sample: Any) -> tuple[Array, str]:
    """Returns an array with the sample's bytes, and the name of the sample's type."""
    if isinstance(sample, bytes | bytearray):
        return np.frombuffer(sample, np.uint8), "uint8"
    if _values.is_torch_bfloat16(sample):
        return np.asarray(sample.view(sys.modules["torch"].int16)), "bfloat16"
    array = np.asarray(sample)
    return array, array.dtype.name


def bytes_of(array: Array) -> memoryview:
    return np.ascontiguousarray(array, array.dtype.name).reshape(-1).view(np.uint8).data


def read_inputs(call: service_pb2.Call, data: MemoryFile | None) -> list[list[Array]]:
    """Returns each input's samples, which are writable."""
    assert data is not None
    memory = data.map(is_private=True)
    inputs = []
    for given in call.inputs:
        dtype = types.to_numpy_type(types._from_name(given.type.dtype))
        extents, ndim, start = given.extents[:], given.type.ndim, given.offset
        samples = []
        for row in range(len(call.positions)):
            shape = extents[row * ndim : (row + 1) * ndim]
            end = start + math.prod(shape) * dtype.itemsize
            samples.append(memory[start:end].view(dtype).reshape(shape))
            start = end
        inputs.append(samples)
    return inputs


def answer_with(answer: service_pb2.Answer, pieces: Sequence[Piece]) -> tuple[bytes, MemoryFile]:
    """Returns the result of a task that is a call."""
    return answer.SerializeToString(), MemoryFile.holding(pieces)
