"""Makes a folder of synthetic JPEGs, about the size of ImageNet's, in a folder for each class."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw


def picture(random: np.random.Generator, corners: int) -> Image.Image:
    """Draws a polygon on a blurry background, with grain so that it compresses like a photo."""
    width, height = ((500, 375), (375, 500), (500, 333))[random.integers(3)]
    patches = Image.fromarray(random.integers(0, 256, (3, 4, 3), np.uint8))
    image = patches.resize((width, height), Image.Resampling.BICUBIC)
    circle = (width // 2, height // 2, int(random.integers(80, 160)))
    color = tuple(random.integers(0, 256, 3).tolist())
    ImageDraw.Draw(image).regular_polygon(circle, corners, int(random.integers(360)), color)
    grain = random.integers(-12, 13, (height, width, 3))
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=512)
    options = parser.parse_args()
    random = np.random.default_rng(0)
    for index in range(options.count):
        corners = 3 + index % 4
        path = options.folder / f"{corners}-corners" / f"{index:05}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(random, corners).save(path, quality=93, subsampling=2 if index % 5 == 0 else 0)


if __name__ == "__main__":
    main()
