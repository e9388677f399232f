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
    RGB = 0
    BGR = 1
    GRAY = 2
    YCbCr = 3
    ANY_DATA = 4


class DALIInterpType(enum.IntEnum):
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
    """What a source of samples is called with."""

    idx_in_epoch: int
    idx_in_batch: int
    iteration: int
    epoch_idx: int


@dataclasses.dataclass(frozen=True)
class BatchInfo:
    """What a source of batches is called with, if it asks with `batch_info`."""

    iteration: int
    epoch_idx: int


def to_numpy_type(dtype: DALIDataType) -> np.dtype[Any]:
    """numpy has no bfloat16 of its own, so that one comes from the package ml_dtypes."""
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
    return _from_name(np.dtype(dtype).name)


def _from_name(name: str) -> DALIDataType:
    return FLOAT if name == "float32" else DALIDataType[name.upper()]


def _storage_type(dtype: DALIDataType) -> np.dtype[Any]:
    """A type of plain numpy that holds the same bits."""
    return to_numpy_type(UINT16 if dtype == BFLOAT16 else dtype)


def Constant(  # noqa: N802 - DALI's name
    value: npt.ArrayLike,
    dtype: DALIDataType | None = None,
    shape: Sequence[int] | None = None,
    layout: str | None = None,
    device: str | None = None,
    name: str | None = None,
) -> DataNode:
    """The same tensor for every sample. A single value fills `shape`.

    Without `dtype`, 64-bit types narrow to 32 bits as in DALI, unless an integer would not fit or
    the value is a numpy scalar.
    """
    return _graph.constant(value, dtype, shape, layout, name).to(device or "cpu")


ScalarConstant = Constant
