"""The rules for transforms that crop, pad or flip."""

from __future__ import annotations

from typing import Any

from feedline import fn
from feedline.data_node import DataNode
from feedline.torch._transforms import _arguments as read
from feedline.torch._transforms._image import Image
from feedline.torch._transforms._rules import TIMM, is_v2, rule


def _sides(padding: Any, least: int) -> list[int]:
    """Returns the padding at the left, top, right and bottom."""
    given = read.items("padding", padding, (1, 2, 4))
    return [read.whole("padding", side, least) for side in given] * (4 // len(given))


def _border(transform: Any, image: Image) -> dict[str, Any]:
    """Returns the arguments that say what lies outside the image."""
    mode = transform.padding_mode
    if mode not in ("constant", "edge", "reflect", "symmetric"):
        raise read.refuse("padding_mode", mode)
    return {"fill": read.fill(transform, image)} if mode == "constant" else {"padding_mode": mode}


@rule("Pad")
def _pad(transform: Any, image: Image) -> Image:
    sides = _sides(transform.padding, -read.MAX_EXTENT)
    border = _border(transform, image)
    pixels = image.pixels()
    if min(sides) < 0 and "padding_mode" in border:  # What is cut off must not be reflected.
        pixels = fn.pillow.pad(pixels, padding=[min(side, 0) for side in sides])
        sides = [max(side, 0) for side in sides]
    return image.moved(fn.pillow.pad(pixels, padding=sides, **border))


@rule("TrimBorder", TIMM)
def _trim_border(transform: Any, image: Image) -> Image:
    width = read.whole("border_size", transform.border_size, 0)
    return image.moved(fn.pillow.pad(image.pixels(), padding=[-width] * 4))


@rule("CenterCrop")
def _center_crop(transform: Any, image: Image) -> Image:
    size, black = read.size(transform.size), read.levels("fill", 0, image)
    return image.moved(fn.pillow.center_crop(image.pixels(), size=size, fill=black))


@rule("CenterCropOrPad", TIMM)
def _center_crop_or_pad(transform: Any, image: Image) -> Image:
    size, border = read.size(transform.size), _border(transform, image)
    return image.moved(fn.pillow.center_crop(image.pixels(), size=size, **border))


@rule("RandomCrop")
def _random_crop(transform: Any, image: Image) -> Image:
    sides = _sides(0 if transform.padding is None else transform.padding, 0)
    if is_v2(transform):  # It keeps them in the order left, right, top, bottom.
        sides = [sides[0], sides[2], sides[1], sides[3]]
    may_pad = bool(transform.pad_if_needed)
    border = _border(transform, image) if may_pad or any(sides) else {}
    pixels = image.pixels()
    if may_pad and any(sides) and "padding_mode" in border and not is_v2(transform):
        # The first version pads twice, so its second padding reflects its first.
        pixels, sides = fn.pillow.pad(pixels, padding=sides, **border), [0] * 4
    size = read.size(transform.size)
    return image.moved(
        fn.pillow.random_crop(pixels, size=size, padding=sides, pad_if_needed=may_pad, **border)
    )


@rule("RandomCropOrPad", TIMM)
def _random_crop_or_pad(transform: Any, image: Image) -> Image:
    size, border = read.size(transform.size), _border(transform, image)
    return image.moved(
        fn.pillow.random_crop(image.pixels(), size=size, pad_if_needed=True, **border)
    )


def _coin(transform: Any) -> DataNode | int:
    chance = read.probability(transform.p)
    return int(chance) if chance in (0, 1) else fn.random.coin_flip(probability=chance)


@rule("RandomHorizontalFlip")
def _horizontal_flip(transform: Any, image: Image) -> Image:
    coin = _coin(transform)
    is_first = isinstance(image.mirror, int) and not image.mirror
    return image.but(mirror=coin if is_first else image.mirror ^ coin)


@rule("RandomVerticalFlip")
def _vertical_flip(transform: Any, image: Image) -> Image:
    flipped = fn.flip(image.node, horizontal=image.mirror, vertical=_coin(transform))
    return image.but(node=flipped, mirror=0)
