"""Blends each image of a folder with its own mirror image, and saves the first batch as a strip."""

import argparse

import numpy as np
from PIL import Image

from feedline import DataNode, fn, math, pipeline_def, types


@pipeline_def(batch_size=8)
def blend(root: str) -> DataNode:
    jpegs, _ = fn.readers.file(file_root=root)
    images = fn.resize(fn.decoders.image(jpegs), size=[224, 224])
    weight = fn.random.uniform(range=[0.5, 0.9])  # Each sample draws its own weight.
    mixed = images * weight + fn.flip(images) * (1 - weight)
    warmer = mixed * np.array([1.1, 1.0, 0.9])  # Each channel has its own factor.
    # The daemon fuses the arithmetic, the clamp and the cast into one pass over the pixels.
    return fn.cast(math.clamp(warmer, 16, 240), dtype=types.UINT8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("picture")
    options = parser.parse_args()
    (images,) = blend(options.root).run()
    Image.fromarray(np.hstack(list(images.as_cpu()))).save(options.picture)


if __name__ == "__main__":
    main()
