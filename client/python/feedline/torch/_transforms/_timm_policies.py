"""The rules for timm's RandAugment, AutoAugment and AugMix, which are made of `AugmentOp`s."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Sequence
from typing import Any

from feedline import fn, types
from feedline.data_node import DataNode
from feedline.math import floor
from feedline.torch._transforms import _arguments as read
from feedline.torch._transforms._form import Holder
from feedline.torch._transforms._image import Image, Unsupported
from feedline.torch._transforms._policies import (
    MAX_DRAWS,
    MAX_VALUE,
    Row,
    augment,
    chain_length,
    mixing_weights,
)
from feedline.torch._transforms._rules import TIMM_POLICIES, check_unaltered, is_from, rule

_TOP_LEVEL = 10.0

# timm's magnitudes are levels from 0 to 10. These rows have the magnitude that level 10 stands for.
_ROWS = {
    "AutoContrast": Row("autocontrast"),
    "Equalize": Row("equalize"),
    "Invert": Row("invert"),
    "Posterize": Row("posterize", 4),
    "PosterizeIncreasing": Row("posterize", 4, sign=-1, offset=4),
    "PosterizeOriginal": Row("posterize", 4, offset=4),
    "Solarize": Row("solarize", 256),
    "SolarizeIncreasing": Row("solarize", 256, sign=-1, offset=256),
    "SolarizeAdd": Row("solarize_add", 110, limit=128),
    "Desaturate": Row("saturation", 0.5, limit=0.5, sign=-1, offset=0.5),
    "GaussianBlur": Row("blur", 1.9, limit=1.9, offset=0.1),
    "GaussianBlurRand": Row("blur_up_to", 2, limit=2),
    "Rotate": Row("rotate", 30, sign=0),
    "ShearX": Row("shear_x", 0.3, sign=0),
    "ShearY": Row("shear_y", 0.3, sign=0),
    # The magnitudes of shifts are among the hyperparameters.
    "TranslateX": Row("translate_x", sign=0),
    "TranslateY": Row("translate_y", sign=0),
    "TranslateXRel": Row("translate_x_fraction", sign=0),
    "TranslateYRel": Row("translate_y_fraction", sign=0),
}
for _name in ("Color", "Contrast", "Brightness", "Sharpness"):
    _operation = "saturation" if _name == "Color" else _name.lower()
    _ROWS[_name] = Row(_operation, 1.8, offset=0.1)
    _ROWS[f"{_name}Increasing"] = Row(_operation, 0.9, sign=0, offset=1, floor=0.1)


def _check_is_timms(op: Any) -> None:
    if not is_from(type(op), TIMM_POLICIES, "AugmentOp") or op.name not in _ROWS:
        raise Unsupported("one of its operations is not one that Feedline knows")
    check_unaltered(op)
    module = sys.modules[TIMM_POLICIES]
    for own, table in ((op.aug_fn, module.NAME_TO_OP), (op.level_fn, module.LEVEL_TO_ARG)):
        function = getattr(own, "func", own)
        is_timms = own is None or getattr(function, "__module__", "") == TIMM_POLICIES
        if own is not table.get(op.name) or not is_timms:
            raise Unsupported(f"its operation {op.name} has been replaced")


def _row(op: Any) -> Row:
    _check_is_timms(op)
    row = _ROWS[op.name]
    top = row.magnitude
    if row.operation.endswith("_fraction"):
        top = read.number("translate_pct", op.hparams.get("translate_pct", 0.45), 0)
    elif row.operation.startswith("translate"):
        top = read.number("translate_const", op.hparams.get("translate_const"), 0)

    def scaled(name: str, level: Any) -> float:
        return read.number(name, level, 0) / _TOP_LEVEL * top

    magnitude = scaled("magnitude", op.magnitude)
    is_uniform = op.magnitude_std == math.inf
    return dataclasses.replace(
        row,
        probability=read.probability(op.prob, "prob"),
        magnitude=0 if is_uniform else magnitude,
        max_magnitude=magnitude,
        deviation=0 if is_uniform else scaled("magnitude_std", op.magnitude_std),
        limit=min(row.limit, scaled("magnitude_max", op.magnitude_max or _TOP_LEVEL)),
    )


def _warp_style(op: Any, image: Image) -> dict[str, Any]:
    if op.kwargs.keys() != {"fillcolor", "resample"}:
        raise read.refuse("kwargs", op.kwargs)
    # Pillow takes a single number for an RGB image as three packed bytes.
    color = read.items("fillcolor", op.kwargs["fillcolor"], [image.channels or 3])
    supported = ("nearest", "bilinear", "bicubic")
    return {
        "interpolation": read.interpolations(op.kwargs["resample"], supported),
        "fill": [read.whole("fillcolor", level, 0, 255) for level in color],
    }


def _augment(image: Image, groups: Sequence[Sequence[Any]], **arguments: Any) -> Image:
    image.require(image.holder is Holder.PILLOW)
    rows = [[_row(op) for op in group] for group in groups]
    styles = [_warp_style(op, image) for group in groups for op in group if _ROWS[op.name].is_warp]
    if any(style != styles[0] for style in styles):
        raise Unsupported("its operations differ in their fill or interpolation")
    return augment(image, rows, **(styles[0] if styles else {}), **arguments)


@rule("AugmentOp", TIMM_POLICIES)
def _augment_op(transform: Any, image: Image) -> Image:
    return _augment(image, [[transform]])


@rule("AutoAugment", TIMM_POLICIES)
def _auto_augment(transform: Any, image: Image) -> Image:
    return _augment(image, transform.policy)


@rule("RandAugment", TIMM_POLICIES)
def _rand_augment(transform: Any, image: Image) -> Image:
    groups = [[op] for op in transform.ops]
    count = read.whole("num_layers", transform.num_layers, 0, MAX_DRAWS)
    if transform.choice_weights is None:
        return _augment(image, groups, count=count)
    given = read.items("choice_weights", transform.choice_weights, [len(groups)])
    weights = [read.number("choice_weights", weight, 0, MAX_VALUE) for weight in given]
    if sum(weight > 0 for weight in weights) < count:
        raise read.refuse("num_layers", count)
    return _augment(image, groups, count=count, weights=weights, replace=False)


def _blend(base: DataNode, other: DataNode, share: DataNode) -> DataNode:
    """Returns Pillow's blend of two images, as floats."""
    return floor(base + share * (other * 1.0 - base))


@rule("AugMixAugment", TIMM_POLICIES)
def _aug_mix(transform: Any, image: Image) -> Image:
    image = image.unmirrored()
    share, weights = mixing_weights(transform.alpha, transform.width)
    groups = [[op] for op in transform.ops]
    chains = [_augment(image, groups, count=chain_length(transform.depth)).node for _ in weights]
    if transform.blended:
        # Each blend dims those before it, so the earlier ones get a larger share to begin with.
        mixed, present = image.node, 1.0 - share
        for weight, chain in zip(weights, chains, strict=True):
            present = present + weight * share
            mixed = _blend(mixed, chain, weight * share / (present + 1e-30))
    else:
        first, *others = (chain * weight for weight, chain in zip(weights, chains, strict=True))
        mixed = _blend(image.node, floor(sum(others, first)), share)
    return image.but(node=fn.cast(mixed, dtype=types.UINT8))
