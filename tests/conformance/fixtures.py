"""Writes the files that the cases read, from public data or from the small inputs in samples/."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image

sys.path.append(str(Path(__file__).parents[1] / "support"))
import containers

SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox")
SAMPLES = Path(__file__).parents[1] / "samples"
SMALL_INPUTS = SAMPLES / "conformance"
RATE = 16000


def write_public(folder: Path) -> None:
    """Uses the photographs in FEEDLINE_TEST_DATA, and Debian's LibriVox recordings."""
    data = Path(os.environ["FEEDLINE_TEST_DATA"])
    photos = sorted(data.glob("imagenet200/*/*"))[:6]
    write_pictures(folder, photos, sorted(data.glob("exif/*.jpg")))
    sounds = [soundfile.read(path)[0] for path in sorted(SPEECH.glob("*.wav"))]
    for i, kind in enumerate(["wav", "wav", "flac", "flac", "ogg", "ogg"]):
        write_sound(folder / f"sound{i}.{kind}", sounds[i % len(sounds)], i)


def write_small(folder: Path) -> None:
    """Uses the synthetic files that make_inputs.py has written, and needs no other data."""
    write_pictures(folder, *(sorted(SMALL_INPUTS.glob(f"{x}*.jpg")) for x in ("photo", "turned")))
    for i, kind in enumerate(["wav", "wav", "flac", "flac"]):
        write_sound(folder / f"sound{i}.{kind}", hum(i), i)
    for path in SMALL_INPUTS.glob("sound*.ogg"):
        shutil.copy(path, folder)


def hum(number: int) -> np.ndarray:
    """Returns about 1.4 seconds of a wavering tone with some noise.

    The tone fades out. After a loud end, the rounding errors in DALI's running sum of squares would
    make `nonsilent_region` take the silence that follows for sound.
    """
    time = np.arange(21000 + 777 * number) / RATE
    phase = 2 * np.pi * (110 + 23 * number) * (time + np.sin(3 * time) / 30)
    tone = np.sin(phase + 3 * np.sin(2 * phase)) * np.sin(9 * time) ** 2
    fade = np.minimum(time[::-1], 1) ** 2
    return 0.3 * fade * tone + np.random.default_rng(number).uniform(-0.002, 0.002, len(time))


def write_sound(path: Path, sound: np.ndarray, number: int) -> None:
    """Adds silence that grows with `number`, and a second channel if `number` is odd."""
    sound = np.pad(sound, 3000 * number)
    channels = np.stack([sound, np.roll(sound, 500) / 2], 1) if number % 2 else sound
    soundfile.write(path, channels, RATE)


def write_pictures(folder: Path, photos: list[Path], turned: list[Path]) -> None:
    """Writes six JPEGs in every container. `turned` are JPEGs with an EXIF orientation."""
    random = np.random.default_rng(0)
    shutil.copy(SAMPLES / "ramp.png", folder)
    for i, path in enumerate(turned):
        shutil.copy(path, folder / f"turned{i}.jpg")
    members = [
        (f"{i}.{e}", path.read_bytes() if e == "jpg" else b"%d" % i)
        for i, path in enumerate(photos)
        for e in ("jpg", "cls")
    ]
    containers.write_tar_index(folder / "tar.idx", containers.write_tar(folder / "tar", members), 2)
    examples = [{"image": (p.read_bytes(), "byte"), "n": (i, "int")} for i, p in enumerate(photos)]
    places = containers.write_records(folder / "records", examples)
    containers.write_record_index(folder / "records.idx", places)

    coco = {"images": [], "annotations": [], "categories": [{"id": i} for i in (1, 4, 9)]}
    for i, path in enumerate(photos):
        shutil.copy(path, folder / f"{i}.jpg")
        with Image.open(path) as image:
            width, height = size = image.size
            np.save(folder / f"{i}.npy", np.asarray(image.convert("RGB")))
        coco["images"].append({"id": i, "file_name": f"{i}.jpg", "width": width, "height": height})
        for k in range(2 * i + 1):
            extent = random.uniform(0.1, 0.7, 2) * size
            box = [*random.uniform(0, size - extent), *extent]
            coco["annotations"].append(
                {"image_id": i, "category_id": (k % 3 + 1) ** 2, "bbox": box}
            )
    (folder / "coco.json").write_text(json.dumps(coco))
