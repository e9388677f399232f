"""The rules for rotations, and for affine and perspective transforms."""

from __future__ import annotations

from typing import Any

from feedline import fn
from feedline.torch._transforms import _arguments as read
from feedline.torch._transforms._choices import sometimes
from feedline.torch._transforms._image import Image, Unsupported
from feedline.torch._transforms._rules import rule


def _center(transform: Any) -> list[float] | None:
    return None if transform.center is None else read.pair("center", transform.center)


@rule("RandomRotation")
def _rotation(transform: Any, image: Image) -> Image:
    style = read.warp_style(transform, image)
    if transform.expand and (image.is_tensor or transform.center is not None):
        raise Unsupported("expand is compiled only for a Pillow image, and with no center")
    return image.moved(
        fn.pillow.random_rotation(
            image.pixels(),
            degrees=read.interval("degrees", transform.degrees),
            center=_center(transform),
            expand=bool(transform.expand),
            **style,
        )
    )


@rule("RandomAffine")
def _affine(transform: Any, image: Image) -> Image:
    arguments = read.warp_style(transform, image)
    if transform.translate is not None:
        arguments["translate"] = read.pair("translate", transform.translate, 0, 1)
    if transform.scale is not None:
        arguments["scale"] = read.interval("scale", transform.scale, 1e-6)
    if transform.shear is not None:
        shear = read.items("shear", transform.shear, (2, 4))
        arguments["shear_x"] = read.interval("shear", shear[:2])
        arguments["shear_y"] = read.interval("shear", shear[2:] or [0, 0])
    degrees = read.interval("degrees", transform.degrees)
    return image.moved(
        fn.pillow.random_affine(
            image.pixels(), degrees=degrees, center=_center(transform), **arguments
        )
    )


@rule("RandomPerspective")
def _perspective(transform: Any, image: Image) -> Image:
    style = read.warp_style(transform, image)
    scale = read.number("distortion_scale", transform.distortion_scale, 0, 1)

    def warp(chosen: Image) -> Image:
        pixels = chosen.pixels()
        return chosen.moved(fn.pillow.random_perspective(pixels, distortion_scale=scale, **style))

    return sometimes(read.probability(transform.p), warp, image)
