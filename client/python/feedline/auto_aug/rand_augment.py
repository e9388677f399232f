"""RandAugment (Cubuk et al., 2020): `n` random augmentations in a row, each at magnitude `m`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from feedline import types
from feedline._tracing import _seeds
from feedline.auto_aug import _suites, core
from feedline.auto_aug._suites import Reach, Shape
from feedline.data_node import DataNode
from feedline.errors import GraphError

_USUAL_REACH = (100, 100 / 224)


def rand_augment(
    data: DataNode,
    n: int,
    m: int,
    num_magnitude_bins: int = 31,
    shape: Shape = None,
    fill_value: int | None = 128,
    interp_type: types.DALIInterpType | None = None,
    max_translate_abs: Reach = None,
    max_translate_rel: Reach = None,
    seed: int | None = None,
    monotonic_mag: bool = True,
    excluded: Sequence[str] | None = None,
) -> DataNode:
    """Applies `n` randomly chosen augmentations to each image, one after another.

    data: The images, as uint8 RGB with the layout HWC or FHWC.
    m: The magnitude of every augmentation, from 0 to `num_magnitude_bins - 1`.
    shape, fill_value, interp_type, seed: These are as in `auto_augment`.
    max_translate_abs, max_translate_rel: These are as in `auto_augment`, but the defaults are 100
        pixels and 100/224 of the image.
    monotonic_mag: If true, every augmentation grows stronger with `m`. If false, they have the
        ranges of the AutoAugment paper.
    excluded: The names of augmentations to leave out, such as "rotate".
    """
    get_suite = get_rand_augment_suite if monotonic_mag else get_rand_augment_non_monotonic_suite
    suite = get_suite(shape is not None, max_translate_abs, max_translate_rel)
    suite = _suites.without(suite, excluded)
    options = _suites.options_for(
        suite, shape=shape, fill_value=fill_value, interp_type=interp_type
    )
    return apply_rand_augment(suite, data, n, m, num_magnitude_bins, seed, **options)


def apply_rand_augment(
    augmentations: Sequence[core.Augmentation],
    data: DataNode,
    n: int,
    m: int,
    num_magnitude_bins: int = 31,
    seed: int | None = None,
    **kwargs: Any,
) -> DataNode:
    """Does what `rand_augment` does, with your own list of augmentations.

    Each keyword argument goes to the augmentations that have a parameter of that name.
    """
    if not isinstance(n, int) or n < 0:
        raise GraphError(f"n must be a count of augmentations, got {n!r}")
    core.check_bin("m", m, num_magnitude_bins)
    _suites.check_all_used(augmentations, kwargs)
    for step in range(n):
        own_seed = _seeds.derive(seed, f"step {step}")
        data = core.select(
            augmentations,
            _suites.below(len(augmentations), own_seed, "augmentation"),
            data,
            magnitude_bin=core.signed_bin(m, seed=own_seed),
            num_magnitude_bins=num_magnitude_bins,
            **kwargs,
        )
    return data


def get_rand_augment_suite(
    use_shape: bool = False, max_translate_abs: Reach = None, max_translate_rel: Reach = None
) -> list[core.Augmentation]:
    """Returns the 14 augmentations that `rand_augment` chooses from by default.

    With `use_shape`, the translations are fractions of the `shape` that you give to
    `apply_rand_augment`. The other arguments are those of `rand_augment`.
    """
    moves = _suites.translations(use_shape, max_translate_abs, max_translate_rel, _USUAL_REACH)
    return moves + _suites.rising(shear=0.3, angle=30, change=(0, 0.9), bits=4)


def get_rand_augment_non_monotonic_suite(
    use_shape: bool = False, max_translate_abs: Reach = None, max_translate_rel: Reach = None
) -> list[core.Augmentation]:
    """Returns the augmentations that `rand_augment` chooses from with `monotonic_mag=False`."""
    moves = _suites.translations(use_shape, max_translate_abs, max_translate_rel, _USUAL_REACH)
    return moves + _suites.of_the_autoaugment_paper()
