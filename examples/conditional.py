"""Gives each image of a folder one of three treatments, and saves the first batch as a strip."""

import argparse

import numpy as np
from PIL import Image

from feedline import DataNode, fn, pipeline_def, types


def augment(image: DataNode) -> DataNode:
    """Treats each sample by its own draw. The daemon computes only the branch that it takes."""
    choice = fn.random.uniform(range=[0, 1])
    if choice < 0.3:
        grey = image[..., 0:1] * 0.3 + image[..., 1:2] * 0.6 + image[..., 2:3] * 0.1
        return fn.cast(grey * np.ones(3), dtype=types.UINT8)
    if choice < 0.6:
        image = ~image
    return image[:, ::-1] if fn.random.coin_flip() else image


@pipeline_def(batch_size=8, enable_conditionals=True)
def pipeline(root: str) -> DataNode:
    jpegs, _ = fn.readers.file(file_root=root)
    return augment(fn.resize(fn.decoders.image(jpegs), size=[224, 224]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("picture")
    options = parser.parse_args()
    (images,) = pipeline(options.root).run()
    Image.fromarray(np.hstack(list(images.as_cpu()))).save(options.picture)


if __name__ == "__main__":
    main()
