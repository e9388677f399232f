"""What `fn.readers.tfrecord` is to take from each record, with DALI's names."""

from __future__ import annotations

import dataclasses
import enum
import os
from collections.abc import Sequence
from typing import Any, Final

import numpy as np

from feedline.errors import GraphError


class FeatureType(enum.Enum):
    int64 = 0
    string = 1
    float32 = 2


int64: Final = FeatureType.int64
string: Final = FeatureType.string
float32: Final = FeatureType.float32


@dataclasses.dataclass(frozen=True)
class Feature:
    """`text` is how the daemon spells it."""

    text: bytes


def _typed(dtype: object, extents: Sequence[object]) -> bytes:
    if not isinstance(dtype, FeatureType):
        raise GraphError(f"a feature's type is tfrecord.int64, string or float32, got {dtype!r}")
    return f"{dtype.name}[{','.join(map(str, extents))}]".encode()


def FixedLenFeature(  # noqa: N802 - DALI's name
    shape: Sequence[int], dtype: FeatureType, default_value: Any = None
) -> Feature:
    """A record that lacks it fails, unless `default_value` is a negative integer, NaN or empty.

    The reader's `missing_feature_behavior="default"` allows any default.

    One string comes as its bytes. Several come as rows, padded with zeros.
    """
    text = _typed(dtype, shape)
    if default_value is None:
        return Feature(text)
    if dtype is string:
        return Feature(text + b"=" + os.fsencode(default_value))
    return Feature(text + b"=" + ",".join(map(str, np.ravel(default_value).tolist())).encode())


def VarLenFeature(*arguments: Any, **named: Any) -> Feature:  # noqa: N802 - DALI's name
    """`VarLenFeature(dtype)`, or `VarLenFeature(partial_shape, dtype)` for rows of that shape.

    A record that lacks it gives no rows, so DALI's last argument, `default_value`, has no effect.
    """
    given = [*arguments, *(named[key] for key in ("partial_shape", "dtype") if key in named)]
    shape = given.pop(0) if given and isinstance(given[0], list | tuple) else ()
    return Feature(_typed(given[0] if given else None, ["?", *shape]))
