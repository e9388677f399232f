"""Writes the synthetic JPEG and Ogg files in tests/samples/conformance.

They are committed because lossy encoders give other bytes from release to release. After running
this, record DALI's results again with `scripts/conformance --record`.
"""

import fixtures
import numpy as np
from PIL import ExifTags, Image, ImageDraw


def picture(height: int, width: int, seed: int) -> Image.Image:
    """Returns blobs of colour with some grain, and a polygon that has sharp edges."""
    random = np.random.default_rng(seed)
    blobs = Image.fromarray(random.integers(0, 256, (5, 7, 3), np.uint8))
    image = blobs.resize((width, height), Image.Resampling.BICUBIC)
    colour = tuple(random.integers(0, 256, 3).tolist())
    circle = (width // 3, height // 3, height // 4)
    ImageDraw.Draw(image).regular_polygon(circle, 3 + seed, 17 * seed, colour)
    grain = random.integers(-12, 13, (height, width, 1))
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))


def main() -> None:
    folder = fixtures.SMALL_INPUTS
    folder.mkdir(exist_ok=True)
    sizes = [(120, 160), (161, 127), (117, 175), (144, 144), (150, 125), (131, 158)]
    for i, size in enumerate(sizes):
        options = {"quality": 85, "subsampling": i % 3, "progressive": i == 4}
        picture(*size, i).save(folder / f"photo{i}.jpg", **options)
    for orientation in (2, 3, 5, 6, 7, 8):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        picture(32, 48, orientation).save(folder / f"turned{orientation}.jpg", exif=exif)
    for i in (4, 5):
        fixtures.write_sound(folder / f"sound{i}.ogg", fixtures.hum(i), i)


if __name__ == "__main__":
    main()
