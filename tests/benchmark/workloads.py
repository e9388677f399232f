"""The data that the examples need beside the JPEGs."""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "examples"))
import make_datasets

DISTINCT_SCANS = 8
FILES_PER_SCAN = 16
FILES_PER_SOUND = 2


def prepare(work, root, options):
    """Returns the samples in an epoch, and the size of a batch."""
    samples, batch_size = options.files, options.batch_size
    if work in ("ssd", "segmentation") and not root.with_name("coco.json").exists():
        make_datasets.annotate(root)
    if work == "segmentation":
        batch_size = max(batch_size // 4, 1)
    elif work == "nnunet":
        samples, batch_size = max(samples // FILES_PER_SCAN // 2 * 2, DISTINCT_SCANS), 2
        scans = root.with_name("scans")
        make_datasets.make_scans(scans, DISTINCT_SCANS)
        for number in range(DISTINCT_SCANS, samples):
            for part in "xy":
                original = scans / f"{number % DISTINCT_SCANS:04}_{part}.npy"
                os.link(original, scans / f"{number:04}_{part}.npy")
    elif work == "speech":
        samples = max(samples // FILES_PER_SOUND // batch_size, 4) * batch_size
        make_datasets.make_speech(root.with_name("speech"), samples)
    os.sync()
    return samples, batch_size
