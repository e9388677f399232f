"""The rules for torchvision's AutoAugment, RandAugment, TrivialAugmentWide and AugMix.

The magnitudes and the policies come from the transform's own tables.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from feedline import fn, types
from feedline.math import floor
from feedline.torch._transforms import _arguments as read
from feedline.torch._transforms._form import Holder
from feedline.torch._transforms._image import Image, Unsupported
from feedline.torch._transforms._policies import (
    MAX_DRAWS,
    Row,
    augment,
    chain_length,
    mixing_weights,
)
from feedline.torch._transforms._rules import is_v2, rule

_OPERATIONS = {
    "AutoContrast": "autocontrast",
    "Brightness": "brightness",
    "Color": "saturation",
    "Contrast": "contrast",
    "Equalize": "equalize",
    "Identity": "identity",
    "Invert": "invert",
    "Posterize": "posterize",
    "Rotate": "rotate",
    "Sharpness": "sharpness",
    "ShearX": "shear_x",
    "ShearY": "shear_y",
    "Solarize": "solarize",
    "TranslateX": "translate_x",
    "TranslateY": "translate_y",
}
_FACTORS = ("brightness", "saturation", "contrast", "sharpness")
_AUTO_AUGMENT_BINS = 10


def _space(transform: Any, bins: int, side: int) -> dict[str, tuple[list[float], bool]]:
    """Returns each operation's magnitudes for a square image, and whether they get a sign."""
    if is_v2(transform):
        has_all = getattr(transform, "all_ops", True)
        space = transform._AUGMENTATION_SPACE if has_all else transform._PARTIAL_AUGMENTATION_SPACE
        space = {name: (make(bins, side, side), signed) for name, (make, signed) in space.items()}
    elif type(transform).__name__ == "TrivialAugmentWide":
        space = transform._augmentation_space(bins)
    else:
        space = transform._augmentation_space(bins, (side, side))
    return {
        name: ([0.0] * bins if values is None or values.ndim == 0 else values.tolist(), signed)
        for name, (values, signed) in space.items()
    }


def _rows(transform: Any, bins: int) -> dict[str, list[Row]]:
    """Returns a row for each magnitude of each operation."""
    doubled = _space(transform, bins, 2)
    rows = {}
    for name, (magnitudes, signed) in _space(transform, bins, 1).items():
        operation = _OPERATIONS.get(name, "")
        is_shift = operation.startswith("translate")
        if is_shift and doubled[name][0] == [2 * magnitude for magnitude in magnitudes]:
            operation += "_fraction"
            # A fraction that was rounded down must not cost a whole shift its last pixel.
            magnitudes = [magnitude * (1 + 1e-6) for magnitude in magnitudes]
        elif not operation or doubled[name][0] != magnitudes or len(magnitudes) != bins:
            raise Unsupported(f"its operation {name!r:.60} is not one that Feedline knows")
        if operation == "solarize":
            magnitudes = [math.ceil(m * (255 if is_v2(transform) else 1)) for m in magnitudes]
        sign = 0 if signed else -1 if is_shift else 1
        offset = 1 if operation in _FACTORS else 0
        rows[name] = [Row(operation, m, sign=sign, offset=offset) for m in magnitudes]
    return rows


def _bins(transform: Any) -> int:
    return read.whole("num_magnitude_bins", transform.num_magnitude_bins, 2, 1000)


def _augment(
    transform: Any, image: Image, groups: list[list[Row]], count: int | list[int] = 1
) -> Image:
    style = read.warp_style(transform, image)
    return augment(image, groups, count=count, whole_pixels=True, **style)


@rule("RandAugment")
def _rand_augment(transform: Any, image: Image) -> Image:
    bins = _bins(transform)
    magnitude = read.whole("magnitude", transform.magnitude, 0, bins - 1)
    groups = [[rows[magnitude]] for rows in _rows(transform, bins).values()]
    return _augment(
        transform, image, groups, read.whole("num_ops", transform.num_ops, 0, MAX_DRAWS)
    )


@rule("TrivialAugmentWide")
def _trivial_augment(transform: Any, image: Image) -> Image:
    groups = [[row] for rows in _rows(transform, _bins(transform)).values() for row in rows]
    return _augment(transform, image, groups)


@rule("AutoAugment")
def _auto_augment(transform: Any, image: Image) -> Image:
    rows = _rows(transform, _AUTO_AUGMENT_BINS)

    def row(name: str, chance: Any, magnitude: Any) -> Row:
        if name not in rows:
            raise read.refuse("operation", name)
        chosen = rows[name][read.whole("magnitude", magnitude or 0, 0, _AUTO_AUGMENT_BINS - 1)]
        return dataclasses.replace(chosen, probability=read.probability(chance))

    policies = transform._policies if is_v2(transform) else transform.policies
    return _augment(transform, image, [[row(*step) for step in policy] for policy in policies])


@rule("AugMix")
def _aug_mix(transform: Any, image: Image) -> Image:
    image = image.unmirrored()
    bins = read.whole("_PARAMETER_MAX", transform._PARAMETER_MAX, 2, 1000)
    severity = read.whole("severity", transform.severity, 1, bins)
    groups = [[row] for rows in _rows(transform, bins).values() for row in rows[:severity]]
    share, weights = mixing_weights(transform.alpha, transform.mixture_width)
    tensor = image.but(holder=Holder.TENSOR)  # It turns a Pillow image into a tensor and back.
    mixed = image.node * (1.0 - share)
    for weight in weights:
        chain = _augment(transform, tensor, groups, chain_length(transform.chain_depth))
        mixed += chain.node * (weight * share)
    return image.but(node=fn.cast(floor(mixed), dtype=types.UINT8))
