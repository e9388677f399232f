"""Small forms of the main job."""

import numpy as np

from feedline import fn, pipeline_def, types


@pipeline_def(batch_size=4, seed=1)
def train(root, device="cpu", size=48, decoder=None, **reader):
    jpegs, labels = fn.readers.file(file_root=root, random_shuffle=True, name="Reader", **reader)
    images = fn.decoders.image_random_crop(jpegs, device=device, name="Decoder", **decoder or {})
    images = fn.resize(images, size=[size, size])
    images = fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=128, std=64)
    return images, labels


@pipeline_def(batch_size=4)
def decode(files, device="cpu", **arguments):
    encoded, _ = fn.readers.file(files=files)
    return fn.decoders.image(encoded, device=device, **arguments)


RAMP = np.arange(20_000, dtype=np.int32)


@pipeline_def(batch_size=2, seed=1)
def ramps(outputs=1):
    """Each sample is RAMP plus its last output, a random offset. A batch is too large to copy."""
    offset = fn.random.uniform(range=[1, 2**30], dtype=types.INT32)
    return *[types.Constant(RAMP) + offset] * outputs, offset


def expected_ramps(offsets):
    return RAMP + np.asarray(offsets).reshape(-1, 1)
