"""The rules for transforms that change colours, sharpen or blur."""

from __future__ import annotations

import math
from typing import Any

from feedline import fn
from feedline.torch._transforms import _arguments as read
from feedline.torch._transforms._image import Image
from feedline.torch._transforms._policies import Row, augment
from feedline.torch._transforms._rules import V2, rule

# These are the limits of fn.gaussian_blur.
_MAX_KERNEL = 2047
_MAX_SIGMA = 341


def _maybe(operation: str, value: float, transform: Any, image: Image) -> Image:
    return augment(image, [[Row(operation, value, probability=read.probability(transform.p))]])


@rule("RandomInvert")
def _invert(transform: Any, image: Image) -> Image:
    return _maybe("invert", 0, transform, image)


@rule("RandomAutocontrast")
def _autocontrast(transform: Any, image: Image) -> Image:
    return _maybe("autocontrast", 0, transform, image)


@rule("RandomEqualize")
def _equalize(transform: Any, image: Image) -> Image:
    return _maybe("equalize", 0, transform, image)


@rule("RandomGrayscale")
def _random_grayscale(transform: Any, image: Image) -> Image:
    return _maybe("grayscale", 0, transform, image)


@rule("RandomPosterize")
def _posterize(transform: Any, image: Image) -> Image:
    return _maybe("posterize", read.whole("bits", transform.bits, 1, 8), transform, image)


@rule("RandomSolarize")
def _solarize(transform: Any, image: Image) -> Image:
    threshold = read.number("threshold", transform.threshold, 0, 255 if image.is_tensor else 1e6)
    return _maybe("solarize", math.ceil(threshold), transform, image)


@rule("RandomAdjustSharpness")
def _sharpness(transform: Any, image: Image) -> Image:
    factor = read.number("sharpness_factor", transform.sharpness_factor, 0)
    return _maybe("sharpness", factor, transform, image)


@rule("ColorJitter")
def _color_jitter(transform: Any, image: Image) -> Image:
    groups = []
    for name in ("brightness", "contrast", "saturation", "hue"):
        if (given := getattr(transform, name)) is not None:
            low, high = read.interval(name, given)
            groups.append([Row(name, low, high)])
    return augment(image, groups, count=len(groups), replace=False) if groups else image


@rule("Grayscale")
def _grayscale(transform: Any, image: Image) -> Image:
    image.require(image.dtype == "uint8")
    channels = transform.num_output_channels
    if channels not in (1, 3):
        raise read.refuse("num_output_channels", channels)
    gray = fn.pillow.grayscale(image.node, channels=int(channels), as_tensor=image.is_tensor)
    return image.but(node=gray, channels=int(channels))


@rule("RGB", V2)
def _rgb(_transform: Any, image: Image) -> Image:
    if image.channels == 3:
        return image
    image.require(image.channels == 1 and image.dtype == "uint8")
    return image.but(node=fn.pillow.grayscale(image.node, channels=3), channels=3)


@rule("GaussianBlur")
def _gaussian_blur(transform: Any, image: Image) -> Image:
    sides = read.items("kernel_size", transform.kernel_size, [2])
    width, height = (read.whole("kernel_size", side, 1, _MAX_KERNEL) for side in sides)
    if width % 2 == 0 or height % 2 == 0:
        raise read.refuse("kernel_size", transform.kernel_size)
    low, high = read.interval("sigma", transform.sigma, 1e-6, _MAX_SIGMA)
    sigma = low if low == high else fn.random.uniform(range=[low, high])
    return image.moved(fn.gaussian_blur(image.pixels(), sigma=sigma, window_size=[height, width]))
