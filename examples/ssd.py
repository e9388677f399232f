"""Prepares COCO for SSD300: crops around some objects, and matches their boxes to 8732 anchors."""

import argparse
import itertools

import numpy as np

from feedline import fn, pipeline_def, types
from feedline.data_node import DataNode

SIZE = 300
# This maps the stride of each feature map to its aspect ratios other than 1.
MAPS = {8: [2], 16: [2, 3], 32: [2, 3], 64: [2, 3], 100: [2], 300: [2]}
SCALES = [21, 45, 99, 153, 207, 261, 315]


def anchors() -> list[float]:
    """Returns each anchor's left, top, right and bottom as fractions of the image, in one list."""
    rows = []
    for (stride, ratios), own, next_up in zip(MAPS.items(), SCALES, SCALES[1:], strict=False):
        cells = -(-SIZE // stride)
        sizes = [(own, own), ((own * next_up) ** 0.5,) * 2]
        sizes += [(own * r**power, own / r**power) for r in ratios for power in (0.5, -0.5)]
        for (width, height), row, column in itertools.product(sizes, range(cells), range(cells)):
            x, y = (column + 0.5) * stride, (row + 0.5) * stride
            rows.append([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
    return [float(value) for value in (np.array(rows) / SIZE).clip(0, 1).flat]


@pipeline_def(batch_size=16, seed=1)
def detection(root: str, annotations: str, device: str = "cpu") -> tuple[DataNode, ...]:
    jpegs, boxes, labels = fn.readers.coco(
        file_root=root,
        annotations_file=annotations,
        skip_empty=True,
        ratio=True,
        ltrb=True,
        shuffle_after_epoch=True,
        name="Reader",
    )
    anchor, shape, boxes, labels = fn.random_bbox_crop(
        boxes,
        labels,
        aspect_ratio=[0.5, 2.0],
        thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
        scaling=[0.3, 1.0],
        bbox_layout="xyXY",
        allow_no_crop=True,
        num_attempts=50,
    )
    image = fn.decoders.image_slice(jpegs, anchor, shape, device=device)
    image = fn.resize(image, resize_x=SIZE, resize_y=SIZE, min_filter=types.INTERP_TRIANGULAR)
    image = fn.hsv(
        image,
        dtype=types.FLOAT,
        hue=fn.random.uniform(range=[-0.5, 0.5]),
        saturation=fn.random.uniform(range=[0.5, 1.5]),
    )
    image = fn.brightness_contrast(
        image,
        contrast_center=128,
        dtype=types.UINT8,
        brightness=fn.random.uniform(range=[0.875, 1.125]),
        contrast=fn.random.uniform(range=[0.5, 1.5]),
    )
    mirror = fn.random.coin_flip()
    image = fn.crop_mirror_normalize(
        image, mirror=mirror, mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    )
    boxes = fn.bb_flip(boxes, ltrb=True, horizontal=mirror)
    return image, *fn.box_encoder(boxes, labels, criteria=0.5, anchors=anchors())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("annotations")
    parser.add_argument("--device", choices=["cpu", "mixed"], default="cpu")
    for batch in detection(**vars(parser.parse_args())):
        print(*(output.shape()[0] for output in batch))


if __name__ == "__main__":
    main()
