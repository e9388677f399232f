"""Prints the table of docs/torch/transforms.md: how far compiled steps are from torchvision's.

Usage: transform_errors.py FOLDER, where FOLDER has a folder of photos for each class.
"""

import sys
from pathlib import Path

from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from torch_transforms import v1, v2, worst_error

Mode = v1.InterpolationMode
PHOTOS = 20


def rows(tv):
    """Returns the steps of each row of the table."""
    jitter = {"brightness": 1.3125, "contrast": 0.6875, "saturation": 1.3125, "hue": 0.0625}
    return {
        "Bilinear resize": [tv.Resize(224)],
        "Bicubic resize": [tv.Resize(224, Mode.BICUBIC)],
        "Crops, padding and flips": [
            tv.CenterCrop(224),
            tv.Pad(9, padding_mode="reflect"),
            tv.RandomHorizontalFlip(1),
        ],
        "Gaussian blur": [tv.GaussianBlur(5, 1.1)],
        "Colour jitter and grey": [
            tv.Grayscale(),
            *(tv.ColorJitter(**{name: (value, value)}) for name, value in jitter.items()),
        ],
        "Autocontrast": [tv.RandomAutocontrast(1)],
        "Equalize, posterize, solarize and sharpness": [
            tv.RandomEqualize(1),
            tv.RandomPosterize(3, 1),
            tv.RandomSolarize(100, 1),
            tv.RandomAdjustSharpness(1.83, 1),
        ],
        "Nearest warp": [tv.RandomRotation((17, 17))],
        "Bilinear warp": [tv.RandomAffine((17, 17), shear=(9, 9), interpolation=Mode.BILINEAR)],
    }


def cell(start, steps, photos, unit=1):
    error = unit * max(worst_error(v1.Compose([*start, step]), photos) for step in steps)
    return "0" if error == 0 else "Under 0.01" if error < 0.01 else f"{error:.2f}"


def main():
    paths = sorted(Path(sys.argv[1]).glob("*/*"))
    photos = [Image.open(path).convert("RGB") for path in paths[:: len(paths) // PHOTOS]]
    print("| Step | Pillow | Bytes, v2 | Bytes, v1 | Floats |\n|---|---|---|---|---|")
    for (name, old), new in zip(rows(v1).items(), rows(v2).values(), strict=True):
        cells = [cell([], old, photos), *(cell([v1.PILToTensor()], x, photos) for x in (new, old))]
        takes_floats = name.startswith(("Bilinear resize", "Crops", "Gaussian"))
        cells.append(cell([v1.ToTensor()], old, photos, 255) if takes_floats else "")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
