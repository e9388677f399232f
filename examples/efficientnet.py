"""EfficientNet's training input: a random crop, and then one of three automatic augmentations."""

import argparse

from feedline import fn, types
from feedline.auto_aug import auto_augment, rand_augment, trivial_augment
from feedline.data_node import DataNode
from feedline.pipeline.experimental import pipeline_def

SIZE = 224


@pipeline_def(batch_size=16, seed=1, enable_conditionals=True)
def augmented(root: str, device: str = "cpu", scheme: str = "auto") -> tuple[DataNode, DataNode]:
    jpegs, labels = fn.readers.file(file_root=root, random_shuffle=True, name="Reader")
    image = fn.decoders.image_random_crop(
        jpegs, device=device, random_aspect_ratio=[0.75, 4 / 3], random_area=[0.08, 1.0]
    )
    image = fn.resize(image, size=[SIZE, SIZE], interp_type=types.INTERP_LINEAR, antialias=False)
    image = fn.flip(image, horizontal=fn.random.coin_flip())
    if scheme == "auto":
        image = auto_augment.auto_augment_image_net(image, shape=[SIZE, SIZE])
    elif scheme == "rand":
        image = rand_augment.rand_augment(image, n=2, m=9, shape=[SIZE, SIZE])
    else:
        image = trivial_augment.trivial_augment_wide(image, shape=[SIZE, SIZE])
    image = fn.crop_mirror_normalize(
        image, mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    )
    return image, labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("--device", choices=["cpu", "mixed"], default="cpu")
    parser.add_argument("--scheme", choices=["auto", "rand", "trivial"], default="auto")
    for images, labels in augmented(**vars(parser.parse_args())):
        print(images.shape()[0], labels.shape()[0])


if __name__ == "__main__":
    main()
