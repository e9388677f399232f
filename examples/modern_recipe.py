"""A recent ImageNet recipe: TrivialAugment, random erasing, soft labels, and MixUp or CutMix."""

import argparse

from feedline import fn, pipeline_def, recipes
from feedline.auto_aug import trivial_augment
from feedline.data_node import DataNode

SMOOTHING = 0.1


@pipeline_def(batch_size=16, seed=1)
def mixed(root: str, classes: int, device: str = "cpu") -> tuple[DataNode, DataNode]:
    jpegs, labels = fn.readers.file(file_root=root, random_shuffle=True, name="Reader")
    image = fn.resize(fn.decoders.image_random_crop(jpegs, device=device), size=[176, 176])
    image = fn.crop_mirror_normalize(
        trivial_augment.trivial_augment_wide(image),
        mirror=fn.random.coin_flip(),
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
    )
    image = recipes.random_erasing(image, probability=0.1)
    others = SMOOTHING / classes
    target = fn.one_hot(
        labels, num_classes=classes, on_value=1 - SMOOTHING + others, off_value=others
    )
    return recipes.mixup_or_cutmix(image, target, mixup_alpha=0.2, cutmix_alpha=1.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--device", choices=["cpu", "mixed"], default="cpu")
    for images, targets in mixed(**vars(parser.parse_args())):
        print(images.shape()[0], targets.shape()[0])


if __name__ == "__main__":
    main()
