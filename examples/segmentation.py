"""Semantic segmentation: an image and its mask take the same scale, crop and flip."""

import argparse

from feedline import fn, pipeline_def, types
from feedline.data_node import DataNode

SIZE = 480
IGNORED = 255  # The loss leaves out pixels with this label.


@pipeline_def(batch_size=8, seed=1)
def pairs(root: str, masks: str, device: str = "cpu") -> tuple[DataNode, DataNode]:
    """Reads images and their masks. A mask is a grey or palette PNG, named as its image is."""
    # Two readers with the same number of files and the same seed shuffle in the same order.
    jpegs, _ = fn.readers.file(file_root=root, random_shuffle=True, seed=7, name="Reader")
    pngs, _ = fn.readers.file(file_root=masks, random_shuffle=True, seed=7)
    image = fn.decoders.image(jpegs, device=device)
    # The classes are a palette's indices, not its colours.
    mask = fn.decoders.image(pngs, device=device, palette_indices=True)

    shorter = fn.random.uniform(range=[SIZE * 0.5, SIZE * 2.0])
    image = fn.resize(image, resize_shorter=shorter)
    mask = fn.resize(mask, resize_shorter=shorter, interp_type=types.INTERP_NN, antialias=False)

    x, y = fn.random.uniform(range=[0, 1]), fn.random.uniform(range=[0, 1])
    mirror = fn.random.coin_flip()
    image = fn.crop_mirror_normalize(
        image,
        crop=[SIZE, SIZE],
        crop_pos_x=x,
        crop_pos_y=y,
        out_of_bounds_policy="pad",
        mirror=mirror,
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
    )
    mask = fn.crop(
        mask,
        crop=[SIZE, SIZE],
        crop_pos_x=x,
        crop_pos_y=y,
        out_of_bounds_policy="pad",
        fill_values=IGNORED,
    )
    return image, fn.squeeze(fn.flip(mask, horizontal=mirror), axis_names="C")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("masks")
    parser.add_argument("--device", choices=["cpu", "mixed"], default="cpu")
    for images, masks in pairs(**vars(parser.parse_args())):
        print(images.shape()[0], masks.shape()[0])


if __name__ == "__main__":
    main()
