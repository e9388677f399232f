"""Makes synthetic data for the examples: boxes and masks for a folder of JPEGs, scans, and speech.

It writes coco.json, masks/, scans/ and speech/ beside that folder.
"""

import argparse
import json
import wave
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

SCAN_SHAPE = (140, 172, 136)  # This is the size of a brain scan without the space around it.


def annotate(pictures: Path) -> None:
    """Writes boxes and masks with about seven objects for each picture, as COCO has."""
    random = np.random.default_rng(0)
    images: list[object] = []
    objects: list[object] = []
    for number, path in enumerate(sorted(pictures.rglob("*.[jJ][pP]*[gG]"))):
        name = path.relative_to(pictures)
        with Image.open(path) as picture:
            width, height = size = ImageOps.exif_transpose(picture).size
        images.append({"id": number, "file_name": str(name), "width": width, "height": height})
        mask = Image.new("L", size)
        for label in random.integers(1, 21, random.integers(1, 14)).tolist():
            extent = random.uniform(0.2, 0.9, 2) ** 2 * size
            corner = random.uniform(0, size - extent)
            ImageDraw.Draw(mask).ellipse([*corner, *(corner + extent)], label)
            box = [*corner, *extent]
            objects.append({"image_id": number, "category_id": label, "bbox": box})
        target = pictures.with_name("masks") / name.with_suffix(".png")
        target.parent.mkdir(parents=True, exist_ok=True)
        mask.save(target)
    categories = [{"id": label} for label in range(1, 21)]
    coco = {"images": images, "annotations": objects, "categories": categories}
    pictures.with_name("coco.json").write_text(json.dumps(coco))


def make_scans(folder: Path, count: int, shape: tuple[int, ...] = SCAN_SHAPE) -> None:
    """Writes scans with four channels of noise, which are brighter inside a few labelled balls."""
    random = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    grid = np.indices(shape, sparse=True)
    for number in range(count):
        labels = np.zeros((1, *shape), np.uint8)
        for label in (1, 2, 3, 1, 2):
            centre = random.uniform(0.2, 0.8, 3) * shape
            squares = sum((axis - at) ** 2 for axis, at in zip(grid, centre, strict=True))
            labels[0, squares < (random.uniform(0.05, 0.2) * min(shape)) ** 2] = label
        scan = random.standard_normal((4, *shape), np.float32) + labels
        np.save(folder / f"{number:04}_x.npy", scan)
        np.save(folder / f"{number:04}_y.npy", labels)


def make_speech(folder: Path, count: int) -> None:
    """Writes wavering hums of 8 to 16 seconds between silences, at LibriSpeech's 16 kHz."""
    random = np.random.default_rng(0)
    for number in range(count):
        time = np.arange(random.integers(8 * 16000, 16 * 16000)) / 16000
        phase = 2 * np.pi * random.uniform(90, 250) * (time + np.sin(3 * time) / 30)
        hum = np.sin(phase + 3 * np.sin(2 * phase)) * np.sin(9 * time) ** 2
        sound = np.pad(hum + random.normal(0, 0.02, len(time)), 5000)
        path = folder / f"speaker{number % 4}" / f"{number:05}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes((sound * 9000).astype("<i2").tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--scans", type=int, default=4, help="each takes 54 MiB")
    parser.add_argument("--sounds", type=int, default=64)
    options = parser.parse_args()
    pictures = options.pictures.resolve(strict=True)
    annotate(pictures)
    make_scans(pictures.with_name("scans"), options.scans)
    make_speech(pictures.with_name("speech"), options.sounds)


if __name__ == "__main__":
    main()
