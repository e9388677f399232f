"""The rules for conversions and for `Normalize`. None of them adds an operator."""

from __future__ import annotations

import sys
from typing import Any

from feedline.torch._transforms import _arguments as read
from feedline.torch._transforms._form import Holder
from feedline.torch._transforms._image import Image, Unsupported
from feedline.torch._transforms._rules import TIMM, TORCH, V1, V2, rule


def _as_dtype(image: Image, dtype: object, *, scales: bool) -> Image:
    name = str(dtype).removeprefix("torch.")
    if name == image.dtype:
        return image
    if name not in ("float16", "float32") or image.dtype == "float16" or image.is_converted:
        raise Unsupported(f"the conversion from {image.dtype} to {name:.60} is not compiled")
    if scales and image.dtype == "uint8":
        image = image.but(scale=(1 / 255,))
    return image.but(dtype=name)


@rule("Identity", V2, TORCH)
def _identity(_transform: Any, image: Image) -> Image:
    return image


@rule("PILToTensor", V1)
def _pil_to_tensor(_transform: Any, image: Image) -> Image:
    image.require(image.holder is Holder.PILLOW)
    return image.but(holder=Holder.TENSOR)


@rule("PILToTensor", V2)
@rule("MaybePILToTensor", TIMM)
def _maybe_pil_to_tensor(transform: Any, image: Image) -> Image:
    return image if image.is_tensor else _pil_to_tensor(transform, image)


@rule("ToTensor", V1)
def _to_tensor(transform: Any, image: Image) -> Image:
    dtype = sys.modules["torch"].get_default_dtype()
    return _as_dtype(_pil_to_tensor(transform, image), dtype, scales=True)


@rule("ToTensor", V2)
@rule("MaybeToTensor", TIMM)
def _maybe_to_tensor(transform: Any, image: Image) -> Image:
    return image if image.is_tensor else _to_tensor(transform, image)


@rule("ToTensor", TIMM)
def _to_unscaled_tensor(transform: Any, image: Image) -> Image:
    return _as_dtype(_pil_to_tensor(transform, image), transform.dtype, scales=False)


@rule("ToNumpy", TIMM)
def _to_numpy(_transform: Any, image: Image) -> Image:
    image.require(image.holder is Holder.PILLOW)
    return image.but(holder=Holder.NUMPY)


@rule("ToImage", V2)
def _to_image(_transform: Any, image: Image) -> Image:
    return image.but(holder=Holder.TV_IMAGE)


@rule("ToPureTensor", V2)
def _to_pure_tensor(_transform: Any, image: Image) -> Image:
    return image.but(holder=Holder.TENSOR) if image.is_tensor else image


@rule("ToPILImage")
def _to_pil_image(transform: Any, image: Image) -> Image:
    image.require(image.is_tensor and image.dtype == "uint8")
    if transform.mode is not None:
        raise read.refuse("mode", transform.mode)
    return image.but(holder=Holder.PILLOW)


@rule("ConvertImageDtype")
def _convert_image_dtype(transform: Any, image: Image) -> Image:
    image.require(image.is_tensor)
    return _as_dtype(image, transform.dtype, scales=True)


@rule("ToDtype", V2)
def _to_dtype(transform: Any, image: Image) -> Image:
    if not image.is_tensor:
        return image
    dtype = transform.dtype
    if isinstance(dtype, dict):
        is_pure = image.holder is Holder.TENSOR
        own = (
            sys.modules["torch"].Tensor if is_pure else sys.modules["torchvision.tv_tensors"].Image
        )
        if own not in dtype and "others" not in dtype:
            raise Unsupported(f"it has no dtype for {image.holder.value}")
        dtype = dtype.get(own, dtype.get("others"))
    return image if dtype is None else _as_dtype(image, dtype, scales=bool(transform.scale))


@rule("Normalize")
def _normalize(transform: Any, image: Image) -> Image:
    image.require(image.dtype == "float32")
    mean, std = (
        [read.number(name, value) for value in read.items(name, given, (1, image.channels or 3))]
        for name, given in (("mean", transform.mean), ("std", transform.std))
    )
    count = max(len(mean), len(std), len(image.scale))
    mean, std, scale, shift = (
        list(values) * (count // len(values)) for values in (mean, std, image.scale, image.shift)
    )
    if min(map(abs, std)) < 1e-6:
        raise read.refuse("std", transform.std)
    return image.but(
        scale=tuple(scale[c] / std[c] for c in range(count)),
        shift=tuple((shift[c] - mean[c]) / std[c] for c in range(count)),
    )
