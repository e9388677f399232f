"""The benchmark's images in other formats, and as large photographs."""

import io
import itertools
import os
import struct
import tarfile
import zlib

import numpy as np
from PIL import Image

ORIGINALS = 200
PHOTO_ORIGINALS = 16
PHOTO_SIZE = (4000, 3000)
ENCODINGS = {
    "progressive": ("jpg", {"format": "JPEG", "progressive": True, "quality": 90}),
    "png": ("png", {"format": "PNG"}),
    "webp": ("webp", {"format": "WEBP", "quality": 90}),
    "photos": ("jpg", {"format": "JPEG", "quality": 90}),
}


def as_photograph(image):
    """Enlarges it, and adds the grain of a camera's sensor, which costs the decoder its time."""
    large = np.asarray(image.resize(PHOTO_SIZE, Image.Resampling.BICUBIC))
    grain = np.random.default_rng(0).integers(-6, 7, (*large.shape[:2], 1), np.int16)
    return Image.fromarray((large + grain).clip(0, 255).astype(np.uint8))


def encode(path, kind):
    with Image.open(path) as opened:
        image = opened.convert("RGB")
    image.info.clear()
    (as_photograph(image) if kind == "photos" else image).save(
        file := io.BytesIO(), **ENCODINGS[kind][1]
    )
    return file.getvalue()


def numbered(data, extension, number):
    """Makes a copy's bytes its own, or the cache would know it for a copy."""
    text = b"%07d" % number
    if extension == "jpg":
        return data[:2] + b"\xff\xfe\x00\x09" + text + data[2:]
    if extension == "webp":
        return data + text
    chunk = b"tEXtn\0" + text
    return (
        data[:33]
        + struct.pack(">I", len(chunk) - 4)
        + chunk
        + struct.pack(">I", zlib.crc32(chunk))
        + data[33:]
    )


def convert(root, kind, count):
    """Writes so many files in a folder beside `root`, and returns that folder."""
    sources = sorted(root.glob("*/*"), key=lambda path: path.name)
    encoded = [
        encode(path, kind) for path in sources[: PHOTO_ORIGINALS if kind == "photos" else ORIGINALS]
    ]
    extension = ENCODINGS[kind][0]
    for number, data in zip(range(count), itertools.cycle(encoded)):
        folder = root.with_name(kind) / f"{number % 100:02}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number:07}.{extension}").write_bytes(numbered(data, extension, number))
    os.sync()
    return root.with_name(kind)


def pack(root):
    """TurboLoader reads only a tar of JPEGs, which it finds beside the folder."""
    with tarfile.open(root.with_suffix(".tar"), "w", format=tarfile.USTAR_FORMAT) as archive:
        for path in sorted(root.glob("*/*")):
            archive.add(path, path.name)
    os.sync()
