"""A dataset and a program whose results depend on the defaults that version 2 changed.

tests/samples/defaults-* were written from these.
"""

import unicodedata

import numpy as np
from PIL import Image

from feedline import fn, pipeline_def


def write_dataset(root):
    """Turned photographs and a GIF, in classes that sort differently in the two Unicode forms."""
    exif = Image.Exif()
    exif[0x112] = 6
    for number, name in enumerate(
        [unicodedata.normalize("NFD", "\u00e9t\u00e9"), "fall", "spring"]
    ):
        (root / name).mkdir(parents=True)
        for index in range(2):
            pixels = np.arange(6, dtype=np.uint8).reshape(2, 3) + 20 * number + 10 * index
            Image.fromarray(pixels).save(root / name / f"{index}.png", exif=exif)
    Image.new("L", (3, 2), 200).save(root / "fall/2.gif")


@pipeline_def(batch_size=4, seed=-1)
def program():
    encoded, labels = fn.readers.file(file_root="data", random_shuffle=True, pad_last_batch=True)
    return (
        fn.decoders.image(encoded)[:, :, 0],
        labels,
        fn.random.uniform(range=[0, 1000], dtype="int32"),
    )


def rest_of_epoch(pipe):
    return [[[sample.tolist() for sample in output] for output in batch] for batch in pipe]
