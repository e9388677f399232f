"""What the three schemes share: their draws, their checks, and ranges for the augmentations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from feedline import fn, types
from feedline._tracing import _seeds
from feedline.auto_aug import augmentations as a
from feedline.auto_aug.core import Augmentation
from feedline.data_node import DataNode
from feedline.errors import GraphError

# A Reach is the largest translation: one number for both axes, or a height and a width.
Reach: TypeAlias = float | Sequence[float] | None
Shape: TypeAlias = DataNode | Sequence[int] | None


def below(count: int, seed: int | None, purpose: str) -> DataNode:
    """Returns a node that draws an integer from 0 to `count - 1`."""
    if count < 1:
        raise GraphError(f"there is no {purpose} to choose from")
    seed = _seeds.derive(seed, purpose)
    return fn.random.uniform(values=list(range(count)), dtype=types.INT32, seed=seed)


def check_all_used(suite: Iterable[Augmentation], kwargs: Mapping[str, object]) -> None:
    if unused := set(kwargs).difference(*(op.keywords for op in suite)):
        raise GraphError(f"none of the augmentations takes the argument {min(unused)!r}")


def options_for(suite: Iterable[Augmentation], **options: object) -> dict[str, Any]:
    """Returns the options that some augmentation takes. The others were for excluded ones."""
    taken = set().union(*(op.keywords for op in suite))
    return {key: value for key, value in options.items() if key in taken}


def without(suite: Sequence[Augmentation], excluded: Iterable[str] | None) -> list[Augmentation]:
    names = [op.name for op in suite]
    dropped = {excluded} if isinstance(excluded, str) else set(excluded or ())
    if unknown := dropped.difference(names):
        raise GraphError(f"cannot exclude {min(unknown)!r}; the augmentations are {names}")
    return [op for op in suite if op.name not in dropped]


def translations(
    use_shape: bool, absolute: Reach, relative: Reach, usual: tuple[float, float]
) -> list[Augmentation]:
    """Returns the x and y translations. `usual` has defaults for `absolute` and `relative`."""
    if (absolute if use_shape else relative) is not None:
        raise GraphError("max_translate_rel goes with a shape, and max_translate_abs without one")
    reach = relative if use_shape else absolute
    reach = usual[use_shape] if reach is None else reach
    down, across = reach if isinstance(reach, Sequence) else (reach, reach)
    along_x = a.translate_x if use_shape else a.translate_x_no_shape
    along_y = a.translate_y if use_shape else a.translate_y_no_shape
    return [along_x.augmentation((0, across)), along_y.augmentation((0, down))]


def of_the_autoaugment_paper() -> list[Augmentation]:
    """Returns the AutoAugment paper's augmentations, without the translations.

    The strength of some does not rise with the bin: the colour changes are mildest in the middle.
    """
    factors = (0.1, 1.9)
    return [
        a.shear_x,
        a.shear_y,
        a.rotate,
        *(op.augmentation(factors, False, None) for op in (a.brightness, a.contrast, a.color)),
        a.sharpness.augmentation(factors, False, a.sharpness_kernel_shifted),
        a.posterize,
        a.solarize.augmentation((0, 256)),
        a.equalize,
        a.auto_contrast,
        a.identity,
    ]


def rising(
    shear: float, angle: float, change: tuple[float, float], bits: int
) -> list[Augmentation]:
    """Returns augmentations that grow stronger from bin to bin, up to the given limits."""
    return [
        a.shear_x.augmentation((0, shear)),
        a.shear_y.augmentation((0, shear)),
        a.rotate.augmentation((0, angle)),
        *(op.augmentation(change) for op in (a.brightness, a.contrast, a.color, a.sharpness)),
        a.posterize.augmentation((8, bits)),
        a.solarize,
        a.equalize,
        a.auto_contrast,
        a.identity,
    ]
