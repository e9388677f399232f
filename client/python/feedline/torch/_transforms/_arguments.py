"""Reads a transform's attributes. A value that the operators cannot follow raises Unsupported."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Sequence
from typing import Any

from feedline.torch._transforms._image import Image, Unsupported
from feedline.torch._transforms._rules import is_v2

MAX_EXTENT = 2**20
_PILLOWS_FILTERS = dict(enumerate(("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")))


def refuse(name: str, value: object) -> Unsupported:
    return Unsupported(f"{name}={value!r:.60} is not supported")


def number(name: str, value: Any, least: float = -1e6, most: float = 1e6) -> float:
    if not isinstance(value, numbers.Real) or not least <= float(value) <= most:
        raise refuse(name, value)
    return float(value)


def whole(name: str, value: Any, least: int, most: int = MAX_EXTENT) -> int:
    if not isinstance(value, numbers.Integral):
        raise refuse(name, value)
    return int(number(name, value, least, most))


def items(name: str, value: Any, lengths: Collection[int]) -> list[Any]:
    """Returns the items of a sequence, an array or a tensor. A number counts as one item."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    result = list(plain) if isinstance(plain, Sequence) else [plain]
    if len(result) not in lengths:
        raise refuse(name, value)
    return result


def pair(name: str, value: Any, least: float = -1e6, most: float = 1e6) -> list[float]:
    return [number(name, item, least, most) for item in items(name, value, [2])]


def interval(name: str, value: Any, least: float = -1e6, most: float = 1e6) -> list[float]:
    low, high = pair(name, value, least, most)
    if low > high:
        raise refuse(name, value)
    return [low, high]


def probability(value: Any, name: str = "p") -> float:
    return min(max(number(name, value), 0), 1)


def size(value: Any) -> list[int]:
    return [whole("size", extent, 1) for extent in items("size", value, [2])]


def interpolations(value: Any, supported: Collection[str]) -> list[str]:
    """Returns the names of one interpolation, or of those that timm draws from."""
    names = []
    for item in value if isinstance(value, list | tuple) else [value]:
        name = getattr(item, "value", item)
        name = _PILLOWS_FILTERS.get(name) if isinstance(name, int) else name
        if not isinstance(name, str) or name not in supported:
            raise refuse("interpolation", name)
        names.append(name)
    if not names:
        raise refuse("interpolation", value)
    return names


def levels(name: str, value: Any, image: Image) -> list[int]:
    """Returns the uint8 levels that stand for a colour in the units of `image`."""
    values = [number(name, item) for item in items(name, value, (1, image.channels or 3))]
    count = max(len(values), len(image.scale))
    result = []
    for given, scale, shift in zip(
        *(list(part) * (count // len(part)) for part in (values, image.scale, image.shift)),
        strict=True,
    ):
        level = (given - shift) / scale if image.is_tensor else int(given)
        if abs(level - round(level)) > 1e-3 or not 0 <= round(level) <= 255:
            raise Unsupported(f"{name}={value!r:.60} is not one of the image's 256 levels")
        result.append(round(level))
    return result


def fill(transform: Any, image: Image) -> list[int] | None:
    """Returns the levels of a transform's `fill`, or None if that is None and so means black."""
    value = transform.fill
    if is_v2(transform):
        if list(transform._fill) != ["others"]:
            raise Unsupported("its fill depends on the type of the input")
        value = transform._fill["others"]
    if value is None and image.dtype == "uint8":
        return None
    return levels("fill", 0 if value is None else value, image)


def warp_style(transform: Any, image: Image) -> dict[str, Any]:
    """Returns the arguments that say how a warp of torchvision's treats pixels."""
    image.require(image.dtype == "uint8")
    supported = ["nearest", "bilinear"] + ([] if image.is_tensor else ["bicubic"])
    return {
        "interpolation": interpolations(transform.interpolation, supported),
        "fill": fill(transform, image),
        "as_tensor": image.is_tensor,
    }
