"""Exports DLPack capsules. numpy makes them, as its deleter is safe on any thread and at exit."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
import numpy.typing as npt

from feedline import types

CPU = 1
CUDA = 2

_BFLOAT = 4  # This is DLPack's DLDataTypeCode for bfloat16.

# These are the byte offsets of the DLTensor in each kind of capsule.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
# Only a versioned capsule has flags.
_FLAGS_OFFSET = 24
_IS_COPIED = 2
_HAS_VERSIONED_CAPSULES = np.lib.NumpyVersion(np.__version__) >= "2.1.0"

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _TensorHead(ctypes.Structure):
    """The first fields of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


def export(
    array: npt.NDArray[Any],
    dtype: types.DALIDataType,
    device: tuple[int, int],
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    *,
    is_copy: bool = False,
) -> Any:
    """Returns a capsule of `array`'s memory, labelled with `dtype` and `device`.

    numpy never reads the memory, so `array` may point into a GPU.
    """
    if dl_device is not None and tuple(dl_device) != device:
        raise BufferError(f"the data is on DLPack device {device}, not {dl_device}")
    if _HAS_VERSIONED_CAPSULES:
        capsule = array.__dlpack__(max_version=max_version)
    else:
        capsule = array.__dlpack__()
    name = _name_of(capsule)
    head = _TensorHead.from_address(_pointer_of(capsule, name) + _TENSOR_OFFSETS[name])
    head.device_type, head.device_id = device
    if dtype == types.BFLOAT16:
        head.type_code = _BFLOAT
    if is_copy and name == b"dltensor_versioned":
        ctypes.c_uint64.from_address(_pointer_of(capsule, name) + _FLAGS_OFFSET).value |= _IS_COPIED
    return capsule
