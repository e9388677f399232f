"""TrivialAugment (Müller and Hutter, 2021): one random augmentation, at a random magnitude."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from feedline import types
from feedline.auto_aug import _suites, core
from feedline.auto_aug._suites import Reach, Shape
from feedline.data_node import DataNode


def trivial_augment_wide(
    data: DataNode,
    num_magnitude_bins: int = 31,
    shape: Shape = None,
    fill_value: int | None = 128,
    interp_type: types.DALIInterpType | None = None,
    max_translate_abs: Reach = None,
    max_translate_rel: Reach = None,
    seed: int | None = None,
    excluded: Sequence[str] | None = None,
) -> DataNode:
    """Applies one randomly chosen augmentation to each image, at a random magnitude.

    data: The images, as uint8 RGB with the layout HWC or FHWC.
    num_magnitude_bins: The number of evenly spaced magnitudes to draw from.
    shape, fill_value, interp_type, seed: These are as in `auto_augment`.
    max_translate_abs, max_translate_rel: These are as in `auto_augment`, but the default in pixels
        is 32.
    excluded: The names of augmentations to leave out, such as "rotate".
    """
    suite = get_trivial_augment_wide_suite(shape is not None, max_translate_abs, max_translate_rel)
    suite = _suites.without(suite, excluded)
    options = _suites.options_for(
        suite, shape=shape, fill_value=fill_value, interp_type=interp_type
    )
    return apply_trivial_augment(suite, data, num_magnitude_bins, seed, **options)


def apply_trivial_augment(
    augmentations: Sequence[core.Augmentation],
    data: DataNode,
    num_magnitude_bins: int = 31,
    seed: int | None = None,
    **kwargs: Any,
) -> DataNode:
    """Does what `trivial_augment_wide` does, with your own list of augmentations.

    Each keyword argument goes to the augmentations that have a parameter of that name.
    """
    core.check_bin("a bin", 0, num_magnitude_bins)
    _suites.check_all_used(augmentations, kwargs)
    result: DataNode = core.select(
        augmentations,
        _suites.below(len(augmentations), seed, "augmentation"),
        data,
        magnitude_bin=core.signed_bin(_suites.below(num_magnitude_bins, seed, "bin"), seed=seed),
        num_magnitude_bins=num_magnitude_bins,
        **kwargs,
    )
    return result


def get_trivial_augment_wide_suite(
    use_shape: bool = False, max_translate_abs: Reach = None, max_translate_rel: Reach = None
) -> list[core.Augmentation]:
    """Returns the 14 augmentations that `trivial_augment_wide` chooses from.

    With `use_shape`, the translations are fractions of the `shape` that you give to
    `apply_trivial_augment`. The other arguments are those of `trivial_augment_wide`.
    """
    moves = _suites.translations(use_shape, max_translate_abs, max_translate_rel, (32, 1))
    return moves + _suites.rising(shear=0.99, angle=135, change=(0.01, 0.99), bits=2)
