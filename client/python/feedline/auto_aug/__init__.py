"""AutoAugment, RandAugment and TrivialAugment, with DALI's API. See docs/augmentation.md."""

from feedline.auto_aug import augmentations, auto_augment, core, rand_augment, trivial_augment

__all__ = ["augmentations", "auto_augment", "core", "rand_augment", "trivial_augment"]
