"""Files that the cases read, made from the public photos and from Debian's LibriVox recordings."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import soundfile
from cases import photo_files
from PIL import Image

sys.path.append(str(Path(__file__).parents[1] / "support"))
import containers

SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox")


def write(folder):
    random = np.random.default_rng(0)
    photos = photo_files()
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

    sounds = [soundfile.read(path)[0] for path in sorted(SPEECH.glob("*.wav"))]
    for i, kind in enumerate(["wav", "wav", "flac", "flac", "ogg", "ogg"]):
        sound = np.pad(sounds[i % len(sounds)], 3000 * i)
        channels = np.stack([sound, np.roll(sound, 500) / 2], 1) if i % 2 else sound
        soundfile.write(folder / f"sound{i}.{kind}", channels, 16000)
