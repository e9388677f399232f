"""Describes the features that `fn.readers.tfrecord` takes from each record, with DALI's names."""

from __future__ import annotations

import dataclasses
import enum
import os
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from feedline.errors import GraphError


class FeatureType(enum.Enum):
    """The type of a feature's values. `tfrecord.int64` is short for `FeatureType.int64`."""

    int64 = 0
    string = 1
    float32 = 2


int64: Final = FeatureType.int64
string: Final = FeatureType.string
float32: Final = FeatureType.float32


@dataclasses.dataclass(frozen=True)
class Feature:
    """What `FixedLenFeature` and `VarLenFeature` return. `text` describes it to the daemon."""

    text: bytes


def _typed(dtype: object, extents: Sequence[object]) -> bytes:
    if not isinstance(dtype, FeatureType):
        raise GraphError(f"a feature's type is tfrecord.int64, string or float32, got {dtype!r}")
    return f"{dtype.name}[{','.join(map(str, extents))}]".encode()


def FixedLenFeature(  # noqa: N802 - DALI's name
    shape: Sequence[int], dtype: FeatureType, default_value: Any = None
) -> Feature:
    """Describes a feature that has the same shape in every record.

    shape: The shape of the values. Give `()` for a single value.
    dtype: `tfrecord.int64`, `tfrecord.float32` or `tfrecord.string`. One string comes as its bytes.
        Several strings come as rows, padded with zeros.
    default_value: The value for a record that lacks the feature. It applies only if it is a
        negative integer, NaN or empty, or if the reader has `missing_feature_behavior="default"`.
        Otherwise such a record fails.
    """
    text = _typed(dtype, shape)
    if default_value is None:
        return Feature(text)
    if dtype is string:
        return Feature(text + b"=" + os.fsencode(default_value))
    return Feature(text + b"=" + ",".join(map(str, np.ravel(default_value).tolist())).encode())


def VarLenFeature(*arguments: Any, **named: Any) -> Feature:  # noqa: N802 - DALI's name
    """Describes a feature whose number of values differs between records.

    Call it as `VarLenFeature(dtype)`, or as `VarLenFeature(partial_shape, dtype)` for rows of that
    shape. A record that lacks the feature gives no rows, so DALI's last argument, `default_value`,
    has no effect.
    """
    given = [*arguments, *(named[key] for key in ("partial_shape", "dtype") if key in named)]
    shape = given.pop(0) if given and isinstance(given[0], list | tuple) else ()
    return Feature(_typed(given[0] if given else None, ["?", *shape]))
