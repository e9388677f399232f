"""Packs any Python value into one run of bytes, from which arrays come back without a copy.

A parcel is a header's length, the header, and then the large buffers of pickle's protocol 5.
"""

from __future__ import annotations

import io
import itertools
import pickle
import struct
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Bytes: TypeAlias = npt.NDArray[np.uint8]
Piece: TypeAlias = bytes | memoryview

_LENGTH = struct.Struct("<Q")
_ALIGNMENT = 64
# A smaller buffer goes inside the header.
_LARGE_BYTES = 32 << 10
# A view keeps its whole parcel alive, so a buffer with a smaller share of that is copied out.
_LEAST_SHARE = 1 / 8


class Stack:
    """Stands for `torch.stack(tensors)`. Packing it copies each tensor straight into the parcel.

    The tensors must be plain, on the CPU, and of one shape and dtype.
    """

    def __init__(self, tensors: Sequence[Any]) -> None:
        self.tensors = tensors


def is_plain_tensor(value: Any) -> bool:
    """Returns whether the value is a PyTorch tensor that its shape, dtype and bytes describe."""
    torch = sys.modules.get("torch")
    kind = type(value)
    return (
        torch is not None
        and isinstance(value, torch.Tensor)
        and (kind is torch.Tensor or kind.__module__.startswith("torchvision.tv_tensors"))
        and value.is_cpu
        and value.layout == torch.strided
        and not (value.requires_grad or value.is_quantized or value.is_nested)
    )


def _bytes_of(tensor: Any) -> memoryview:
    torch = sys.modules["torch"]
    dense = tensor.as_subclass(torch.Tensor).resolve_conj().resolve_neg().contiguous()
    flat = dense.as_strided([dense.numel()], [1])
    data: memoryview = flat.view(torch.uint8).numpy().data
    return data


def _tensor(buffer: Any, dtype: Any, shape: Sequence[int], axes: Sequence[int] | None) -> Any:
    torch = sys.modules["torch"]  # Unpickling the dtype has imported it.
    if 0 in shape:
        tensor = torch.empty(shape, dtype=dtype)
    elif isinstance(buffer, bytearray):  # PyTorch's own memory is aligned, and can be resized.
        tensor = torch.frombuffer(buffer, dtype=dtype).view(shape).clone()
    else:
        tensor = torch.frombuffer(buffer, dtype=dtype).view(shape)
    return tensor if axes is None else tensor.permute(*axes)


def _subclassed(tensor: Any, kind: type, attributes: dict[str, Any]) -> Any:
    result = tensor.as_subclass(kind)
    vars(result).update(attributes)
    return result


class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, buffers: list[list[memoryview]]) -> None:
        # This maps the id of each placeholder to itself, and to the pieces that it stands for.
        joined: dict[int, tuple[bytearray, list[memoryview]]] = {}

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            raw = buffer.raw()
            _, pieces = joined.get(id(memoryview(buffer).obj), (None, [raw]))
            if pieces[0] is raw and raw.nbytes < _LARGE_BYTES:
                return True
            buffers.append(pieces)
            return False

        super().__init__(file, 5, buffer_callback=stays_inside)
        self._joined = joined

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Stack):
            first, placeholder = value.tensors[0], bytearray(1)
            self._joined[id(placeholder)] = placeholder, [*map(_bytes_of, value.tensors)]
            shape = (len(value.tensors), *first.shape)
            return _tensor, (pickle.PickleBuffer(placeholder), first.dtype, shape, None)
        if not is_plain_tensor(value):
            return NotImplemented
        plain = sys.modules["torch"].Tensor
        if type(value) is not plain or vars(value):
            return _subclassed, (value.as_subclass(plain), type(value), vars(value))
        axes = None
        if not value.is_contiguous():  # This keeps a memory format, such as channels last.
            order = sorted(range(value.ndim), key=value.stride().__getitem__, reverse=True)
            value, axes = value.permute(order), np.argsort(order).tolist()
        buffer = pickle.PickleBuffer(_bytes_of(value))
        return _tensor, (buffer, value.dtype, tuple(value.shape), axes)


def _padding(size: int) -> int:
    return -size % _ALIGNMENT


def pack(value: object) -> list[Piece]:
    """Returns the parcel as pieces to write one after another. They refer to the value's memory."""
    buffers: list[list[memoryview]] = []
    with io.BytesIO() as file:
        _Packer(file, buffers).dump(value)
        sizes = [sum(piece.nbytes for piece in pieces) for pieces in buffers]
        header = pickle.dumps((file.getvalue(), sizes))
    parcel: list[Piece] = [_LENGTH.pack(len(header)) + header]
    for before, pieces in zip([len(parcel[0]), *sizes], buffers, strict=False):
        parcel += [bytes(_padding(before)), *pieces]
    return parcel


def size_of(pieces: Sequence[Piece]) -> int:
    return sum(memoryview(piece).nbytes for piece in pieces)


def unpack(parcel: Bytes) -> Any:
    """Returns the value. Its large arrays are views of `parcel`, which should be writable."""
    end = _LENGTH.size + _LENGTH.unpack_from(parcel.data)[0]
    pickled, sizes = pickle.loads(parcel[_LENGTH.size : end].data)
    starts = itertools.accumulate(size + _padding(size) for size in [end, *sizes])
    views = (parcel[start : start + size] for start, size in zip(starts, sizes, strict=False))
    least = _LEAST_SHARE * len(parcel)
    return pickle.loads(pickled, buffers=[v if len(v) >= least else v.copy() for v in views])
