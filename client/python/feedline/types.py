"""Enumerations and constants, with DALI's names and numbers."""

from __future__ import annotations

import dataclasses
import enum
import importlib
from collections.abc import Sequence
from typing import Any, Final

import numpy as np
import numpy.typing as npt

from feedline._tracing import _graph
from feedline.data_node import DataNode
from feedline.errors import Error


class DALIDataType(enum.IntEnum):
    """The type of a tensor's elements. `types.FLOAT` is short for `DALIDataType.FLOAT`.

    FLOAT has 32 bits.
    """

    UINT8 = 0
    UINT16 = 1
    UINT32 = 2
    UINT64 = 3
    INT8 = 4
    INT16 = 5
    INT32 = 6
    INT64 = 7
    FLOAT16 = 8
    FLOAT = 9
    FLOAT64 = 10
    BOOL = 11
    BFLOAT16 = 64  # DALI has no such type.


class DALIImageType(enum.IntEnum):
    """The colour space of an image. With ANY_DATA, a decoder keeps the file's own channels."""

    RGB = 0
    BGR = 1
    GRAY = 2
    YCbCr = 3
    ANY_DATA = 4


class DALIInterpType(enum.IntEnum):
    """The filter with which an image is resized or warped. INTERP_NN takes the nearest pixel."""

    INTERP_NN = 0
    INTERP_LINEAR = 1
    INTERP_CUBIC = 2
    INTERP_LANCZOS3 = 3
    INTERP_TRIANGULAR = 4
    INTERP_GAUSSIAN = 5


UINT8: Final = DALIDataType.UINT8
UINT16: Final = DALIDataType.UINT16
UINT32: Final = DALIDataType.UINT32
UINT64: Final = DALIDataType.UINT64
INT8: Final = DALIDataType.INT8
INT16: Final = DALIDataType.INT16
INT32: Final = DALIDataType.INT32
INT64: Final = DALIDataType.INT64
FLOAT16: Final = DALIDataType.FLOAT16
FLOAT: Final = DALIDataType.FLOAT
FLOAT64: Final = DALIDataType.FLOAT64
BOOL: Final = DALIDataType.BOOL
BFLOAT16: Final = DALIDataType.BFLOAT16

RGB: Final = DALIImageType.RGB
BGR: Final = DALIImageType.BGR
GRAY: Final = DALIImageType.GRAY
YCbCr: Final = DALIImageType.YCbCr
ANY_DATA: Final = DALIImageType.ANY_DATA

INTERP_NN: Final = DALIInterpType.INTERP_NN
INTERP_LINEAR: Final = DALIInterpType.INTERP_LINEAR
INTERP_CUBIC: Final = DALIInterpType.INTERP_CUBIC
INTERP_LANCZOS3: Final = DALIInterpType.INTERP_LANCZOS3
INTERP_TRIANGULAR: Final = DALIInterpType.INTERP_TRIANGULAR
INTERP_GAUSSIAN: Final = DALIInterpType.INTERP_GAUSSIAN

CPU_ONLY_DEVICE_ID: Final = None
NCHW: Final = "CHW"
NHWC: Final = "HWC"


@dataclasses.dataclass(frozen=True)
class SampleInfo:
    """Tells an external source which sample to give. All of its numbers count from 0.

    idx_in_epoch: The sample's position in the epoch.
    idx_in_batch: The sample's position in its batch.
    iteration: The batch's position in the epoch.
    epoch_idx: The number of the epoch.
    """

    idx_in_epoch: int
    idx_in_batch: int
    iteration: int
    epoch_idx: int


@dataclasses.dataclass(frozen=True)
class BatchInfo:
    """Tells an external source with `batch_info=True` which batch to give.

    iteration: The batch's position in the epoch, from 0.
    epoch_idx: The number of the epoch, from 0.
    """

    iteration: int
    epoch_idx: int


def to_numpy_type(dtype: DALIDataType) -> np.dtype[Any]:
    """Returns numpy's dtype for `dtype`. BFLOAT16 needs the package ml_dtypes."""
    if dtype != BFLOAT16:
        return np.dtype("float32" if dtype == FLOAT else dtype.name.lower())
    try:
        extension: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        raise Error(
            "numpy has no bfloat16; install ml_dtypes, which adds it, or take this output through "
            "DLPack or feedline.plugin.pytorch"
        ) from None
    return extension


def from_numpy_type(dtype: npt.DTypeLike) -> DALIDataType:
    """Returns the `DALIDataType` for a numpy dtype."""
    return _from_name(np.dtype(dtype).name)


def _from_name(name: str) -> DALIDataType:
    return FLOAT if name == "float32" else DALIDataType[name.upper()]


def _storage_type(dtype: DALIDataType) -> np.dtype[Any]:
    """Returns a dtype that holds the same bits, and needs no package beside numpy."""
    return to_numpy_type(UINT16 if dtype == BFLOAT16 else dtype)


def Constant(  # noqa: N802 - DALI's name
    value: npt.ArrayLike,
    dtype: DALIDataType | None = None,
    shape: Sequence[int] | None = None,
    layout: str | None = None,
    device: str | None = None,
    name: str | None = None,
) -> DataNode:
    """Returns a node that gives the same tensor for every sample.

    value: A number, a list of numbers or an array.
    dtype: The type of the elements. Without it, 64-bit types narrow to 32 bits as in DALI, unless
        an integer would not fit or the value is a numpy scalar.
    shape: The shape of the tensor. A single value is repeated to fill it.
    layout: A letter for each axis, such as "HWC".
    device: Where the tensor is: "cpu", which is the default, or "gpu".
    name: The name of the operator in the graph.
    """
    return _graph.constant(value, dtype, shape, layout, name).to(device or "cpu")


ScalarConstant = Constant
