"""The rules for transforms that resize."""

from __future__ import annotations

import sys
from typing import Any

from feedline import fn
from feedline.torch._transforms import _arguments as read
from feedline.torch._transforms._image import Image, Unsupported
from feedline.torch._transforms._rules import TIMM, rule

_FILTERS = ("nearest", "nearest-exact", "bilinear", "bicubic", "lanczos", "box", "hamming")


def _resampling(transform: Any, image: Image) -> dict[str, Any]:
    """Returns the arguments that say how a resize treats pixels."""
    names = read.interpolations(transform.interpolation, _FILTERS)
    antialias = not image.is_tensor or bool(getattr(transform, "antialias", True))
    # Floats would keep a cubic filter's overshoot, and without antialiasing it is another cubic.
    for_tensors = {"bilinear", "bicubic"} if antialias and image.dtype == "uint8" else {"bilinear"}
    if image.is_tensor and not for_tensors.issuperset(names):
        raise Unsupported(f"its interpolation is not compiled for a tensor of {image.dtype}")
    pillow = int(getattr(sys.modules.get("PIL"), "__version__", "13").partition(".")[0])
    return {
        "interpolation": [name.removesuffix("-exact") for name in names],
        "antialias": antialias,
        "rows_first": image.is_tensor or pillow < 13,
    }


@rule("Resize")
def _resize(transform: Any, image: Image) -> Image:
    given = [] if transform.size is None else read.items("size", transform.size, (1, 2))
    size = [read.whole("size", extent, 1) for extent in given]
    limit = transform.max_size
    if limit is not None or not size:
        limit = read.whole("max_size", limit, size[0] + 1 if size else 1)
    arguments = _resampling(transform, image)
    if len(arguments["interpolation"]) > 1:
        raise read.refuse("interpolation", transform.interpolation)
    if len(size) < 2:
        arguments |= {"shorter_side": size[0] if size else None, "max_size": limit}
    elif limit is None:
        arguments["size"] = size
    else:
        raise Unsupported("it has both a max_size and two sides")
    return image.moved(fn.pillow.resize(image.pixels(), **arguments))


@rule("RandomResizedCrop")
@rule("RandomResizedCropAndInterpolation", TIMM)
def _random_resized_crop(transform: Any, image: Image) -> Image:
    return image.moved(
        fn.pillow.random_resized_crop(
            image.pixels(),
            size=read.size(transform.size),
            scale=read.interval("scale", transform.scale, 0),
            ratio=read.interval("ratio", transform.ratio, 1e-6),
            **_resampling(transform, image),
        )
    )


@rule("ResizeKeepRatio", TIMM)
def _resize_keep_ratio(transform: Any, image: Image) -> Image:
    return image.moved(
        fn.pillow.resize_keep_ratio(
            image.pixels(),
            size=read.size(transform.size),
            longest=read.number("longest", transform.longest, 0, 1),
            scale_probability=read.probability(transform.random_scale_prob, "random_scale_prob"),
            scale=read.pair("random_scale_range", transform.random_scale_range, 1e-6),
            scale_area=bool(transform.random_scale_area),
            ratio_probability=read.probability(transform.random_aspect_prob, "random_aspect_prob"),
            ratio=read.pair("random_aspect_range", transform.random_aspect_range, 1e-6),
            **_resampling(transform, image),
        )
    )
