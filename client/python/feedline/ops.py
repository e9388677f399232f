"""Operators as reusable objects: `ops.Resize(size=8)(x)` is `fn.resize(x, size=8)`.

The objects hold only arguments, so they may be made outside a pipeline. Each call adds an operator.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

from feedline import fn

_OLD_NAMES: dict[str, Callable[..., Any]] = {
    "FileReader": fn.readers.file,
    "TFRecordReader": fn.readers.tfrecord,
    "COCOReader": fn.readers.coco,
    "NumpyReader": fn.readers.numpy,
    "ImageDecoder": fn.decoders.image,
    "ImageDecoderCrop": fn.decoders.image_crop,
    "ImageDecoderRandomCrop": fn.decoders.image_random_crop,
    "CoinFlip": fn.random.coin_flip,
    "Uniform": fn.random.uniform,
    "NormalDistribution": fn.random.normal,
}


def _maker(function: Callable[..., Any]) -> Callable[..., Callable[..., Any]]:
    return functools.wraps(function)(functools.partial(functools.partial, function))


class _Family:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        in_words = re.sub("(?<=.)([A-Z])", r"_\1", name).lower()
        found = getattr(self._module, in_words, None) or getattr(self._module, name.lower(), None)
        if isinstance(found, ModuleType) and found.__name__.startswith("feedline.fn."):
            return _Family(found)
        if name[0].isupper() and callable(found):
            return _maker(found)
        raise AttributeError(f"there is no operator {name!r} in {self._module.__name__}")


def __getattr__(name: str) -> Any:
    return _maker(_OLD_NAMES[name]) if name in _OLD_NAMES else getattr(_Family(fn), name)
