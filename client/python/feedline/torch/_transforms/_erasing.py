"""The rules for the `RandomErasing` of torchvision and of timm."""

from __future__ import annotations

import math
from typing import Any, Literal

from feedline import fn
from feedline.torch._transforms import _arguments as read
from feedline.torch._transforms._image import Image
from feedline.torch._transforms._policies import MAX_DRAWS
from feedline.torch._transforms._rules import TIMM_ERASING, is_v2, rule


def _erase(
    image: Image, noise: Literal["none", "color", "pixel"], value: Any, **arguments: Any
) -> Image:
    if image.dtype == "uint8":
        image.require(noise == "none")
        image = image.unmirrored()
        arguments["fill"] = read.levels("value", value, image)
    else:
        image = image.converted()
        values = read.items("value", value, (1, image.channels or 3))
        arguments["fill"] = [read.number("value", item) for item in values]
    return image.but(node=fn.random_erasing(image.node, noise=noise, **arguments))


@rule("RandomErasing")
def _torchvision_erasing(transform: Any, image: Image) -> Image:
    image.require(image.is_tensor or is_v2(transform))
    is_noise = transform.value is None or isinstance(transform.value, str)
    return _erase(
        image,
        "pixel" if is_noise else "none",
        0 if is_noise else transform.value,
        probability=read.probability(transform.p),
        scale=read.interval("scale", transform.scale, 0),
        ratio=read.interval("ratio", transform.ratio, 1e-6),
    )


@rule("RandomErasing", TIMM_ERASING)
def _timm_erasing(transform: Any, image: Image) -> Image:
    image.require(image.is_tensor)
    least = read.whole("min_count", transform.min_count, 1, MAX_DRAWS)
    ratios = read.pair("log_aspect_ratio", transform.log_aspect_ratio, -13, 13)
    return _erase(
        image,
        "pixel" if transform.per_pixel else "color" if transform.rand_color else "none",
        0,
        probability=read.probability(transform.probability, "probability"),
        scale=read.pair("area", [transform.min_area, transform.max_area], 0),
        ratio=[math.exp(ratio) for ratio in ratios],
        count=[least, read.whole("max_count", transform.max_count, least, MAX_DRAWS)],
    )
